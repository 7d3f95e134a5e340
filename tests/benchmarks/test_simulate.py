"""How fast `nodeherd simulate` is. TRACES names a folder with `groups.yaml` and the traces."""

import json
import os
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from nodeherd_cli.supervisor import NODEHERD
from tests.benchmarks.test_day import HOURS, replicas
from tests.support.bursts import CASES, burst_of
from tests.support.contenders import RECOMMENDED
from tests.support.traces import csv_of, rows_following

pytestmark = pytest.mark.bench

TRACES = os.environ.get("TRACES", "")
# The serving trace needs more than the 320,000 cores that are the default limit.
TWO_DAYS = ["--for=48h", "--cores-total=0:999999"]


def measured(*flags):
    """The answer, and the CPU seconds and MB of the command together with its Redis."""
    seconds, most = {}, 0
    with subprocess.Popen(
        [*NODEHERD, "simulate", *flags, "-o", "json"], stdout=subprocess.PIPE
    ) as run:
        command = psutil.Process(run.pid)
        while run.poll() is None:
            try:
                processes = [command, *command.children(recursive=True)]
                seconds |= {one.pid: sum(one.cpu_times()[:2]) for one in processes}
                most = max(most, sum(one.memory_info().rss for one in processes))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
        assert run.returncode == 0
        return json.loads(run.stdout.read()), sum(seconds.values()), most / 1e6


@pytest.fixture
def measure(figure):
    def run(work, target, *flags):
        answer, seconds, megabytes = measured(*flags)
        figure(
            f"Simulating {work}",
            f"{seconds:.0f} s of CPU, {megabytes:.0f} MB",
            target,
            f"${answer['bill']:,.0f} over a bound of ${answer['lowerBound']:,.0f}; "
            f"{answer['evictions']} evictions; {answer['pendingPodHours']:.0f} pod-hours pending",
        )

    return run


def test_a_simulated_day(measure, tmp_path):
    case = CASES / "large"
    deployments = burst_of("large", tmp_path).deployments
    levels = [
        (hour * 3600, [replicas(one, number, hour) for number, one in enumerate(deployments)])
        for hour in range(HOURS)
    ]
    (tmp_path / "day.csv").write_text(csv_of(rows_following(deployments, levels)))
    peak = max(sum(counts) for _, counts in levels)
    files = ["--groups", case / "groups.yaml", "-f", case / "cluster.yaml"]
    measure(
        f"a day of up to {peak} pods", "30 s", "--trace", tmp_path / "day.csv", *files, "--for=24h"
    )


@pytest.mark.skipif(not TRACES, reason="needs TRACES")
@pytest.mark.parametrize(
    ("name", "work", "target", "flags"),
    [
        ("serving-month", "two days of", "300 s, 2,000 MB", TWO_DAYS),
        (
            "serving-month",
            "as recommended, two days of",
            "600 s; 1.04; 800 evictions",
            [*TWO_DAYS, *RECOMMENDED.flags],
        ),
        ("batch-month", "all of", "900 s", []),
    ],
    ids=["serving", "recommended", "batch"],
)
def test_a_public_trace(measure, name, work, target, flags):
    files = ["--trace", Path(TRACES, f"{name}.csv.gz"), "--groups", Path(TRACES, "groups.yaml")]
    measure(f"{work} `{name}`", target, *files, *flags)
