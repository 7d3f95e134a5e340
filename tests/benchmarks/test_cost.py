"""What every node bought for a burst costs, once the real scheduler has placed every pod."""

import os
import statistics
import time

import pytest

from nodeherd_lab.lab import Lab
from tests.support.bursts import (
    KNOWN,
    SEEDS,
    apply,
    burst_of,
    daemon_sets,
    priced_groups,
    running_pods,
)
from tests.support.contenders import OURS, Nodeherd, running, with_peers
from tests.support.waiting import wait_for

pytestmark = pytest.mark.bench

BOOT_TIME = 20.0
BURSTS = os.environ.get("BURSTS", "").split() or KNOWN + SEEDS
UNSTEERED = Nodeherd("no-nominations", ("--nominate-pods=false",))


def cost_of(burst, contender, directory, *, arriving):
    """The bill as a multiple of the bound."""
    groups = priced_groups()
    with Lab(directory, groups, BOOT_TIME) as lab:
        for workload in daemon_sets() + ([] if arriving else burst.deployments):
            apply(lab, workload)
        if not arriving:
            wait_for(lambda: _refused(lab) == burst.pods, "the scheduler's verdicts")
        with running(contender, lab):
            for workload in burst.deployments if arriving else ():
                apply(lab, workload)
            wait_for(lambda: running_pods(lab) == burst.pods, "every pod to run", timeout=900)
        bill = sum(group.price.per_hour * lab.cloud.desired(group.key) for group in groups)
    return bill / burst.bound


def _refused(lab):
    time.sleep(0.5)
    return lab.api.request("GET", "/api/v1/pods").count(b'"reason":"Unschedulable"')


@pytest.mark.parametrize(**with_peers(OURS, UNSTEERED))
@pytest.mark.parametrize("when", ["waiting", "arriving"])
def test_bursts(when, contender, tmp_path, figure):
    ratios = {}
    for name in BURSTS:
        burst = burst_of(name, tmp_path)
        ratios[name] = cost_of(burst, contender, tmp_path / name, arriving=when == "arriving")
        print(f"{name}: {burst.pods} pods, {ratios[name]:.3f}")
    figure(
        f"Cost of a burst over its lower bound, pods {when}: {contender.name}",
        f"mean {statistics.mean(ratios.values()):.3f}, most {max(ratios.values()):.3f}",
        "mean 1.05, most 1.10" if when == "waiting" else "mean 1.10",
        ", ".join(f"{name} {ratio:.3f}" for name, ratio in ratios.items()),
    )
