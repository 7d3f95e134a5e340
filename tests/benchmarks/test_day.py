"""A day of rises and falls, in which an hour lasts twenty seconds."""

import math
import re
import time

import pytest

from nodeherd_lab.workloads import scale
from tests.support.bursts import apply, daemon_sets, priced_groups, running_pods, seeded_deployments
from tests.support.contenders import FASTEST_PEER, Nodeherd, running, with_peers

pytestmark = pytest.mark.bench

HOUR, HOURS, STEP = 20, 24, 0.25
BOOT_TIME = 6 * HOUR / 60
_EVICTIONS = re.compile(r'^apiserver_request_total\{code="201".*"eviction".* (\d+)$', re.MULTILINE)


def shortened(**seconds):
    """Flags for waits that shrink as the hour does."""
    return tuple(
        f"--{name.replace('_', '-')}={round(1000 * wait * HOUR / 3600)}ms"
        for name, wait in seconds.items()
    )


# The defaults of both. A scan that shrank as much would take all of the CPU.
SHORT_WAITS = (
    "--scan-interval=1s",
    *shortened(
        scale_down_unneeded_time=600,
        scale_down_delay_after_add=600,
        scale_down_delay_after_failure=180,
        unremovable_node_recheck_timeout=300,
        node_delete_delay_after_taint=5,
    ),
)
REPLACING = Nodeherd(flags=("--replace-with-cheaper", "--cloud-read-lag=300ms"))


def replicas(deployment, number, hour):
    """From a fifth of its peak to all of it. The peaks lie between 10:00 and 16:00."""
    wave = (1 + math.cos(2 * math.pi * (hour - 10 - number % 7) / HOURS)) / 2
    return round(deployment["spec"]["replicas"] * (0.2 + 0.8 * wave))


@pytest.mark.parametrize(**with_peers(REPLACING, peers=[FASTEST_PEER]))
def test_a_day(contender, start_lab, figure):
    groups, deployments = priced_groups(), seeded_deployments("day")
    prices = {group.key: group.price.per_hour for group in groups}
    lab = start_lab(groups, BOOT_TIME)
    for workload in daemon_sets():
        apply(lab, workload)
    for deployment in deployments:
        apply(lab, deployment | {"spec": deployment["spec"] | {"replicas": 0}})
    missing = []
    with running(contender, lab, *SHORT_WAITS):
        began = time.time()
        for hour in range(HOURS):
            wanted = [replicas(one, number, hour) for number, one in enumerate(deployments)]
            for deployment, count in zip(deployments, wanted, strict=True):
                scale(lab.api, deployment["metadata"]["name"], count)
            while time.time() < began + (hour + 1) * HOUR:
                missing.append(max(sum(wanted) - running_pods(lab), 0))
                time.sleep(STEP)
        ended = time.time()
    hours = {
        machine: (min(machine.terminated_at, ended) - machine.launched_at) / HOUR
        for machine in lab.datacenter.machines(terminated=True)
    }
    bill = sum(prices[machine.group] * spent for machine, spent in hours.items())
    evictions = sum(map(int, _EVICTIONS.findall(lab.api.request("GET", "/metrics").decode())))
    figure(
        f"A compressed day: {contender.name}",
        f"{sum(hours.values()):.0f} node-hours, ${bill:.0f}",
        "15% below the peer" if contender is REPLACING else "",
        f"{evictions} evictions; pods waited {sum(missing) / len(missing) * HOURS:.0f} pod-hours",
    )
