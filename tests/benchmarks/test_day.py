"""A day of rises and falls, in which an hour lasts twenty seconds."""

import math
import time

import pytest

from nodeherd_lab.workloads import scale
from tests.support.bursts import (
    CASES,
    burst_of,
    deploy_idle,
    priced_groups,
    seeded_deployments,
)
from tests.support.contenders import (
    DEFAULT_WAIT,
    FASTEST_AUTOSCALER,
    OURS,
    RECOMMENDED,
    for_each,
    running,
)
from tests.support.meter import metering
from tests.support.traces import Simulated, recording

pytestmark = pytest.mark.bench

HOUR, HOURS = 20, 24
BOOT_TIME = 6 * HOUR / 60
WAIT = DEFAULT_WAIT * HOUR / 3600
# A scan that shrank as much as the hour would take all of the CPU. Karpenter has no such flags.
SHORT_SCAN, SHORT_TAINT = "--scan-interval=1s", "--node-delete-delay-after-taint=28ms"
SHORT_LAG = "--cloud-read-lag=300ms"


def replicas(deployment, number, hour):
    """From a fifth of its peak to all of it. The peaks lie between 10:00 and 16:00."""
    wave = (1 + math.cos(2 * math.pi * (hour - 10 - number % 7) / HOURS)) / 2
    return round(deployment["spec"]["replicas"] * (0.2 + 0.8 * wave))


def play_a_day(lab, deployments, seconds_an_hour):
    """Returns when it began."""
    began = time.time()
    for hour in range(HOURS):
        for number, one in enumerate(deployments):
            scale(lab.api, one["metadata"]["name"], replicas(one, number, hour))
        time.sleep(max(began + (hour + 1) * seconds_an_hour - time.time(), 0))
    return began


@for_each(RECOMMENDED, FASTEST_AUTOSCALER)
def test_a_day(contender, start_lab, figure):
    groups, deployments = priced_groups(), seeded_deployments("day")
    lab = start_lab(groups, BOOT_TIME)
    deploy_idle(lab, deployments)
    is_ours = contender is RECOMMENDED
    flags = [SHORT_SCAN, SHORT_TAINT, *([SHORT_LAG] if is_ours else [])]
    with running(contender, lab, *flags, wait=WAIT), metering(lab, groups) as meter:
        began = play_a_day(lab, deployments, HOUR)
        figure(
            f"A compressed day: {contender.name}",
            target="15% below the peer" if is_ours else "",
            **meter.describe(began, HOUR),
        )


def test_a_recorded_day(start_lab, tmp_path, figure):
    """Sets what the lab's meter counts beside a simulation of the same day."""
    groups, deployments = priced_groups(), burst_of("small", tmp_path).deployments
    lab, trace = start_lab(groups, BOOT_TIME), tmp_path / "day.jsonl"
    deploy_idle(lab, deployments)
    flags, hour, wait = [SHORT_TAINT, SHORT_LAG], 8, 2
    with (
        running(OURS, lab, SHORT_SCAN, *flags, wait=wait),
        metering(lab, groups) as meter,
        recording(lab, trace),
    ):
        began = play_a_day(lab, deployments, hour)
        figure("A recorded day: the lab's meter", **meter.describe(began, hour))
    with OURS.prepared(lab, wait) as timers:
        files = ["--trace", trace, "--groups", CASES / "small" / "groups.yaml"]
        answer = Simulated(tmp_path, *files, f"--boot-time={BOOT_TIME}s", *timers, *flags).answer
    speed = 3600 / hour

    def bill(cost):
        return f"${cost['bill'] * speed:,.2f} in {cost['nodeHours'] * speed:,.0f} node-hours"

    figure("A recorded day: its recorded nodes", bill(answer["recorded"]))
    figure(
        "A recorded day: simulated",
        bill(answer),
        beside=f"{answer['evictions']} evictions; "
        f"pods waited {answer['pendingPodHours'] * speed:.1f} pod-hours",
    )
