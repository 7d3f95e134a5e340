import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from nodeherd.model.groups import Group
from nodeherd.model.keys import HOSTNAME, ZONE
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Memory
from nodeherd.model.pod_verdicts import PodOutcome, PodReason
from nodeherd.model.pods import HostPort, Pod, PodTerm, Shape, Spread
from nodeherd.model.records import Change
from nodeherd.model.selectors import Requirement
from nodeherd_planner.decide.situation import Situation
from tests.support.growing import Cluster, added, grow, pods, reasons
from tests.support.records import NOW, group, node, pod

SEEDS = [*range(30), 130, 211, 552]


def random_app(rng, name):
    own = (Requirement("app", "In", (name,)),)
    rules = [
        {"anti_affinity": (PodTerm(HOSTNAME, own, ("default",)),)},
        {"spread": (Spread(rng.choice([ZONE, HOSTNAME]), 1, own, rng.choice([1, 2])),)},
        {"host_ports": (HostPort(80),)},
        {"node_selector": {ZONE: "a"}},
        {"priority": 5},
    ]
    size = {"cpu": f"{rng.choice([300, 700, 1500, 3000])}m", "memory": f"{rng.choice([1, 3, 7])}Gi"}
    return pods(name, rng.randint(1, 8), **size, **rng.choice(rules + [{}] * 6))


def random_cluster(seed):
    rng = random.Random(seed)
    parts = []
    for name in ("g0", "g1", "g2"):
        cpu, labels = rng.choice([2, 4, 8]), {ZONE: rng.choice("ab")}
        price = round(cpu * rng.uniform(0.04, 0.06), 3)
        parts.append(group(name, cpu, "16Gi", price, labels, max_size=rng.choice([2, 5, 50])))
        if rng.random() < 0.5:
            parts += [node(f"{name}-old", name, cpu, labels=labels), pod(name, on=f"{name}-old")]
    parts += [one for number in range(4) for one in random_app(rng, f"app{number}")]
    return parts, {"max_nodes_total": rng.choice([0, 0, 6])}


def come_true(cluster, made):
    for verdict in made.pods:
        if verdict.outcome is PodOutcome.NEW_NODE:
            cluster.join(verdict.node, verdict.group)
    bind(cluster, made)


def bind(cluster, made):
    for verdict in made.pods:
        if verdict.node:
            cluster.change(Pod, verdict.pod, node=verdict.node)


def buys_nothing(cluster):
    """Twice, since the first plan may only start a batch."""
    return not added(cluster.plan(after=5)) and not added(cluster.plan(after=20))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_keeps_every_limit_and_is_enough(seed):
    parts, flags = random_cluster(seed)
    cluster = Cluster(parts, **flags)
    made = cluster.plan()
    if PodReason.BATCHING in reasons(made):
        # The scheduler is quicker than the wait.
        bind(cluster, made)
        made = cluster.plan(after=20)
    assert made.cost.lower_bound_per_hour <= made.cost.added_per_hour
    assert buys_nothing(cluster)
    cluster.memory = Memory()
    assert buys_nothing(cluster)

    come_true(cluster, made)
    assert buys_nothing(cluster)
    records = cluster.snapshot.records
    assert len(records[Node]) <= (flags["max_nodes_total"] or 1000)
    sizes = Counter(one.labels["pool"] for one in records[Node].values())
    assert all(sizes[name] <= one.max_size for name, one in records[Group].items())
    for name, one in records[Node].items():
        shapes = [records[Shape][there.shape] for there in cluster.snapshot.pods_on(name)]
        for resource in ("cpu", "memory"):
            assert sum(shape.requests[resource] for shape in shapes) <= one.allocatable[resource]
        assert sum(bool(shape.host_ports) for shape in shapes) <= 1
        assert all(shapes.count(shape) == 1 for shape in shapes if shape.anti_affinity)


@pytest.mark.parametrize("seed", SEEDS[:15])
def test_a_mirror_kept_by_events_in_any_order_plans_as_a_rebuilt_one(seed):
    parts, flags = random_cluster(seed)
    kept = Cluster(node("gone", "g0"), node("g1-old", "g2", ready=False), **flags)
    kept.plan()
    kept.snapshot.apply(Change(deletes=(("Node", "gone"), ("Node", "g1-old"))))
    for part in random.Random(seed).sample(parts, len(parts)):
        kept.put(part)
        if isinstance(part, Node | Group):
            Situation(kept.snapshot, Memory(), kept.policy, NOW).fleet.simulation()
    kept.memory = Memory()
    assert kept.plan() == grow(parts, **flags)


def some_plans():
    made = [grow(parts, **flags) for parts, flags in map(random_cluster, SEEDS[:10])]
    return msgspec.json.encode(made).decode()


def test_the_hash_seed_does_not_matter():
    script = "from tests.planner.scale_up.test_properties import *; print(some_plans(), end='')"
    other = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
        check=True,
    )
    assert other.stdout == some_plans()
