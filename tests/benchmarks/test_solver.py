"""CPU time of plans over a grid of bursts, and of cheaper replacement in ever larger clusters."""

import csv
import gzip
import os
import random
import resource
import subprocess
import time
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

from nodeherd.groups_file import read_groups
from nodeherd.model.keys import HOSTNAME
from nodeherd.model.pods import PodTerm
from nodeherd.model.quantities import CPU, GPU, MEMORY, parse_quantity
from nodeherd.model.selectors import Requirement
from nodeherd_cli.supervisor import NODEHERD
from tests.support import manifests
from tests.support.growing import grow, pods
from tests.support.records import group, node, pod
from tests.support.shrinking import preview

pytestmark = pytest.mark.bench

TRACES = os.environ.get("TRACES", "")
GRID = [
    (count, sizes, groups, apart)
    for count, sizes in [(240, 1), (240, 18), (1000, 100), (2000, 30), (2000, 200)]
    for groups, apart in product((1, 6, 100), (False, True))
]


def machines(count):
    """Cores, GiB and a price for each."""
    dice = random.Random(count)
    for _ in range(count):
        cores, ratio = dice.choice((4, 8, 16, 32, 48, 64)), dice.choice((2, 4, 8))
        yield (
            cores,
            cores * ratio,
            round(cores * (0.032 + 0.004 * ratio) * dice.uniform(0.9, 1.2), 3),
        )


def requests(sizes):
    """Millicores and MiB."""
    dice = random.Random(sizes)
    every = [(cpu, cpu * ratio) for cpu in range(100, 1800, 25) for ratio in (1, 2, 4)]
    return dice.sample(every, sizes)


def live_seconds(count, sizes, groups, apart):
    parts = [
        group(f"g{number}", cores, f"{gib}Gi", price, max_size=5000)
        for number, (cores, gib, price) in enumerate(machines(groups))
    ]
    for number, (cpu, memory) in enumerate(requests(sizes)):
        own = PodTerm(HOSTNAME, (Requirement("app", "In", (f"app{number}",)),), ("default",))
        fields = {"cpu": f"{cpu}m", "memory": f"{memory}Mi", "anti_affinity": (own,) * apart}
        parts.append(pods(f"app{number}", count // sizes, **fields))
    began = time.process_time()
    assert grow(parts, max_nodes_per_scaleup=0).cost.added_per_hour
    return time.process_time() - began


def command_seconds(folder, count, sizes, groups, apart):
    offered = []
    for number, (cores, gib, price) in enumerate(machines(groups)):
        offered.append(manifests.group(f"g{number}", str(cores), price, maxSize=5000))
        offered[-1]["template"]["allocatable"]["memory"] = f"{gib}Gi"
    workloads = []
    for number, (cpu, memory) in enumerate(requests(sizes)):
        own = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": f"app{number}"}}}
        rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own]}}
        template = manifests.template(f"app{number}", affinity=rule if apart else {})
        size = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
        template["spec"]["containers"][0]["resources"] = {"requests": size}
        replicas = count // sizes
        workloads.append(
            manifests.workload("Deployment", f"app{number}", template, replicas=replicas)
        )
    flags = manifests.file_flags(folder, [], offered, workloads)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*NODEHERD, "plan", *map(str, flags)], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def worst_of(seconds):
    count, sizes, groups, apart = worst = max(seconds, key=seconds.get)
    rule = ", one to a node" * apart
    return seconds[worst], f"{count} pods, {sizes} sizes, {groups} groups{rule}"


def test_the_live_planner_on_a_grid_of_bursts(figure):
    seconds, where = worst_of({burst: live_seconds(*burst) for burst in GRID})
    figure(f"The worst of {len(GRID)} bursts, live", f"{seconds:.2f} s of CPU", "1 s", where)


def test_the_command_on_a_grid_of_bursts(figure, tmp_path):
    lone = command_seconds(tmp_path, 1, 1, 1, False)
    seconds, where = worst_of({burst: command_seconds(tmp_path, *burst) for burst in GRID})
    measured = f"{seconds:.1f} s of CPU: {seconds / lone:.1f} times one pod's"
    figure(f"The worst of {len(GRID)} bursts, in `plan`", measured, "5 times", where)


def test_a_thousand_groups(figure, tmp_path):
    seconds = command_seconds(tmp_path, 1000, 20, 1000, False)
    figure("1,000 pods and 1,000 groups, in `plan`", f"{seconds:.1f} s of CPU", "3 s")


def test_overpriced_busy_nodes(figure):
    groups = [group("dear", price=1.5, max_size=9999), group("fair", price=0.768, max_size=9999)]
    cells = []
    for count in (8, 80, 800, 5000):
        nodes = [node(f"n{n}", "dear") for n in range(count)]
        busy = [pod(f"web-{n}", "250m", on=f"n{n % count}") for n in range(12 * count)]
        began = time.process_time()
        cost = preview(groups, nodes, busy, replace_with_cheaper=True, max_nodes_per_scaleup=0).cost
        share = (cost.saved_per_hour - cost.added_per_hour) / (1.5 * count)
        cells.append(f"{share:.0%} in {time.process_time() - began:.2f} s")
    figure("Saved on 8, 80, 800 and 5,000 overpriced nodes", "; ".join(cells), "the same share")


@pytest.mark.skipif(not TRACES, reason="needs TRACES")
@pytest.mark.parametrize("day", [1, 10, 25])
def test_a_moment_of_a_real_workload(day, figure):
    parts = [replace(one, max_size=9999) for one in read_groups(Path(TRACES, "groups.yaml"))]
    with gzip.open(Path(TRACES, "serving-month.csv.gz"), "rt") as file:
        for row in csv.DictReader(file):
            if float(row["start"]) <= day * 86400 < float(row["end"] or "inf"):
                asked = {CPU: row["cpu"], MEMORY: row["memory"], GPU: row["gpu"]}
                amounts = {name: parse_quantity(name, text) for name, text in asked.items()}
                parts.append(pod(row["pod"], requests={k: n for k, n in amounts.items() if n}))
    cost = preview(parts, max_nodes_per_scaleup=0, cores_total="0:999999").cost
    figure(
        f"The pods of `serving-month` at day {day}, all pending",
        f"${cost.added_per_hour:,.0f} an hour, over a bound of ${cost.lower_bound_per_hour:,.0f}",
        "0.3%",
    )
