"""A day of rises and falls, in which an hour lasts twenty seconds."""

import math
import time

import pytest

from nodeherd_lab.workloads import scale
from tests.support.bursts import apply, daemon_sets, priced_groups, resized, seeded_deployments
from tests.support.contenders import (
    DEFAULT_WAIT,
    FASTEST_AUTOSCALER,
    RECOMMENDED,
    for_each,
    running,
)
from tests.support.meter import metering

pytestmark = pytest.mark.bench

HOUR, HOURS = 20, 24
BOOT_TIME = 6 * HOUR / 60
WAIT = DEFAULT_WAIT * HOUR / 3600
# A scan that shrank as much as the hour would take all of the CPU. Karpenter has no such flags.
SHORT_TIMERS = ("--scan-interval=1s", "--node-delete-delay-after-taint=28ms")


def replicas(deployment, number, hour):
    """From a fifth of its peak to all of it. The peaks lie between 10:00 and 16:00."""
    wave = (1 + math.cos(2 * math.pi * (hour - 10 - number % 7) / HOURS)) / 2
    return round(deployment["spec"]["replicas"] * (0.2 + 0.8 * wave))


@for_each(RECOMMENDED, FASTEST_AUTOSCALER)
def test_a_day(contender, start_lab, figure):
    groups, deployments = priced_groups(), seeded_deployments("day")
    lab = start_lab(groups, BOOT_TIME)
    for workload in daemon_sets() + [resized(one, 0) for one in deployments]:
        apply(lab, workload)
    is_ours = contender is RECOMMENDED
    flags = [*SHORT_TIMERS, *(["--cloud-read-lag=300ms"] if is_ours else [])]
    with running(contender, lab, *flags, wait=WAIT), metering(lab, groups) as meter:
        began = time.time()
        for hour in range(HOURS):
            for number, one in enumerate(deployments):
                scale(lab.api, one["metadata"]["name"], replicas(one, number, hour))
            time.sleep(max(began + (hour + 1) * HOUR - time.time(), 0))
        figure(
            f"A compressed day: {contender.name}",
            target="15% below the peer" if is_ours else "",
            **meter.describe(began, HOUR),
        )
