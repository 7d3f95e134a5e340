"""`nodeherd advise` on a real workload, and its groups in a race against the whole catalog."""

import csv
import gzip
import json
import os
import re
import resource
import subprocess
import time
from functools import cache
from pathlib import Path

import pytest

from nodeherd.catalog_file import read_catalog
from nodeherd.groups_file import read_groups
from nodeherd.model.groups import Group, Price
from nodeherd.model.nodes import NodeTemplate
from nodeherd_cli.supervisor import NODEHERD
from tests.support import manifests
from tests.support.bursts import (
    CASES,
    KNOWN,
    apply,
    burst_of,
    chosen,
    daemon_sets,
    priced_groups,
    running_pods,
)
from tests.support.commands import Commands
from tests.support.contenders import KARPENTER, RECOMMENDED, Karpenter, for_each, running
from tests.support.meter import metering
from tests.support.waiting import wait_for

TRACES = os.environ.get("TRACES", "")
CATALOG = Path(TRACES, "ec2-us-east-1.csv")
pytestmark = [pytest.mark.bench, pytest.mark.skipif(not TRACES, reason="needs TRACES")]

BOOT_TIME = 20
WAIT = 3
DRAINS = 4
# The time that a contender has to consolidate, once every pod runs.
CONSOLIDATE_FOR = int(os.environ.get("CONSOLIDATE_FOR", "120"))
# Karpenter fills the largest node that it may, so most NodePools keep to the families c, m and r.
KARPENTER_ON_USUAL_TYPES = Karpenter("karpenter-cmr")
NO_LIMITS = ("--max-nodes-per-scaleup=0", "--cores-total=0:9999999", "--memory-total=0:99999999")


def pods_at(seconds):
    with gzip.open(Path(TRACES, "serving-month.csv.gz"), "rt") as file:
        for row in csv.DictReader(file):
            if float(row["start"]) <= seconds < float(row["end"] or "inf"):
                asks = {"cpu": row["cpu"], "memory": row["memory"], "nvidia.com/gpu": row["gpu"]}
                container = manifests.container(resources={"requests": asks})
                yield manifests.pod(row["pod"], containers=[container])


@pytest.mark.parametrize("day", [1, 10, 25])
def test_advice_for_a_moment_of_a_real_workload(day, tmp_path, figure):
    today = Path(TRACES, "groups.yaml")
    trace = ["--trace", Path(TRACES, "serving-month.csv.gz"), f"--at={24 * day}h"]
    command = [*NODEHERD, "advise", *trace, "--groups", today, "--catalog", CATALOG, "-o", "json"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    advice = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    added = advised_groups(advice, tmp_path)
    (advised := tmp_path / "advised.yaml").write_text(
        f"{today.read_text()}---\n{added.read_text()}"
    )
    cluster = manifests.save(tmp_path / "pods.json", manifests.listed(pods_at(day * 86400)))
    old, new = (
        manifests.plan_of("-f", cluster, "--groups", groups, *NO_LIMITS)["cost"]["addedPerHour"]
        for groups in (today, advised)
    )
    figure(
        f"Advice for `serving-month` at day {day}, {advice['pods']:,} pods",
        f"{advice['savedPerHour'] / old:.1%} of ${old:,.0f} saved, in {seconds:.1f} s of CPU",
        "10%, 30 s",
        f"{', '.join(one['instanceType'] for one in advice['groups'])}; "
        f"`plan` saves {1 - new / old:.1%}; "
        f"the whole catalog at most {1 - advice['lowerBoundPerHour'] / old:.1%}",
    )


def catalog_groups(families):
    """Today's, and those that `advise` may choose from: x86, with no GPU, and not burstable."""
    return priced_groups() + [
        Group(
            name := f"any-{kind.name.replace('.', '-')}",
            0,
            500,
            node_selector={"pool": name},
            template=NodeTemplate(kind.allocatable, {"pool": name}),
            price=Price(kind.price_per_hour),
        )
        for kind in read_catalog(CATALOG).types.values()
        if kind.architecture == "amd64" and not (kind.gpu_model or kind.burstable)
        if re.match(families, kind.name)
    ]


@cache
def advice_for(case):
    folder = CASES / case
    inputs = ["-f", folder / "cluster.yaml", "--groups", folder / "groups.yaml"]
    return Commands({}).json(
        "advise", *inputs, "--add", folder / "workload.yaml", "--catalog", CATALOG
    )


def advised_groups(advice, scratch):
    entries = {"groups": [one["entry"] for one in advice["groups"]]}
    return manifests.save(scratch / "added.yaml", entries)


@for_each(RECOMMENDED, KARPENTER, KARPENTER_ON_USUAL_TYPES)
@pytest.mark.parametrize("case", chosen(KNOWN))
def test_advised_groups_against_the_whole_catalog(case, contender, start_lab, tmp_path, figure):
    burst, advice = burst_of(case, tmp_path), advice_for(case)
    bound = advice["lowerBoundPerHour"]
    if contender is RECOMMENDED:
        groups = priced_groups() + read_groups(advised_groups(advice, tmp_path))
    else:
        groups = catalog_groups(r"[cmr]\d" if contender is KARPENTER_ON_USUAL_TYPES else "")
    lab = start_lab(groups, BOOT_TIME)
    for workload in daemon_sets() + burst.deployments:
        apply(lab, workload)

    with metering(lab, groups) as meter, running(contender, lab, wait=WAIT, drains=DRAINS) as child:
        wait_for(lambda: running_pods(lab) == burst.pods, "every pod to run", timeout=600)
        began, first = time.time(), meter.cost_per_hour()
        # Only moments at which every pod runs count, and the best of them stands.
        least, pause = first, 2 * WAIT + contender.longest_pause
        while time.time() < min(began + CONSOLIDATE_FOR, max(meter.last_change(), began) + pause):
            child.check()
            if running_pods(lab) >= burst.pods:
                least = min(least, meter.cost_per_hour())
            time.sleep(0.5)
        seconds, machines = time.time() - began, lab.cloud.machines()
    figure(
        f"`{case}`, {burst.pods} pods, with {len(groups)} instance types: {contender.name}",
        f"${first:.3f} an hour at first, and ${least:.3f} at best in the next {seconds:.0f} s",
        "no more than Karpenter" * (contender is RECOMMENDED),
        f"{least / bound:.3f} times the catalog's bound; {len(machines)} nodes of "
        f"{len({one.group for one in machines})} types; {meter.evictions(began)} evictions",
    )
