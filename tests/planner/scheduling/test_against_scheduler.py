"""On seeded random clusters, we accept exactly the nodes that the real kube-scheduler accepts."""

from collections import Counter

import pytest

from nodeherd.model.keys import HOSTNAME
from nodeherd.model.nodes import LocalResources, Node, NodeTemplate
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Records
from nodeherd.model.storage import Attachment, Claim, CsiNode
from nodeherd_planner.decide.scheduling import Cause, Simulation, simulation
from nodeherd_planner.decide.scheduling.rules import resource_claims
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.random_cluster import THEMES, RandomCluster
from tests.support.real_scheduler import real_scheduler


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with real_scheduler(tmp_path_factory.mktemp("scheduler")) as scheduler:
        yield scheduler


@pytest.fixture(scope="module")
def asked(scheduler):
    """One cluster of each theme."""
    clusters = drawn(scheduler, range(len(THEMES)), asked=60)
    return [scheduler.ask(cluster.objects) for cluster in clusters]


def drawn(scheduler, seeds, asked=100):
    clusters = (RandomCluster(seed, asked) for seed in seeds)
    return [one for one in clusters if scheduler.has_devices or not one.devices]


def as_found(records):
    return Simulation(Snapshot(records))


def as_planned(records):
    """The same cluster, with new nodes added and pods placed as a plan does it."""
    nodes = [n for n in records[Node].values() if HOSTNAME in n.labels and not n.cordoned][::2]
    pods = [pod for pod in records[Pod].values() if can_be_planned(records, pod)]
    added = {node.key for node in nodes}
    # A new node has no pods and no attachments of its own.
    added -= {attachment.node for attachment in records[Attachment].values()}
    added -= {pod.node for pod in records[Pod].values() if pod not in pods}
    left_out = {(Node, name) for name in added} | {(Pod, pod.key) for pod in pods}
    planned = as_found(Records(r for r in records if (type(r), r.key) not in left_out))
    for node in nodes:
        if node.key in added:
            limits = records[CsiNode].get(node.key, CsiNode(node.key)).attach_limits
            template = NodeTemplate(
                node.allocatable, node.labels, node.taints, brings=LocalResources()
            )
            planned.add_node(node.key, template, attach_limits=limits)
    for pod in pods:
        planned.place(records[Shape][pod.shape], planned.row_of(pod.node))
    return planned


def can_be_planned(records, pod):
    # Placing a pod would bind its waiting claims, which nothing does in this cluster.
    claims = [records[Claim].get(f"{pod.namespace}/{n}") for n in records[Shape][pod.shape].claims]
    waits = any(claim and not claim.volume for claim in claims)
    return pod.node in records[Node] and pod.deleted_at is None and not waits


def verdicts(records, answers, prepare):
    """For each pod and node: our refusal, and what the scheduler said if it disagrees."""
    ours = prepare(records)
    for pod in records[Pod].values():
        ours.hold(pod)
    for key, answer in answers.items():
        if key.startswith("held/"):
            continue
        shape = records[Shape][records[Pod][key].shape]
        for row, accepted in enumerate(ours.accepts(shape)):
            node, refusal = ours.node(row).key, ours.refusal(shape, row)
            assert accepted == (refusal is None)
            agrees = accepted == (node in answer.nodes)
            yield refusal, None if agrees else f"{key} on {node}: {refusal}, but {answer}"


def disagreements(clusters, prepare=as_found):
    return [found for cluster in clusters for _, found in verdicts(*cluster, prepare) if found]


def causes(clusters):
    refusals = (refusal for cluster in clusters for refusal, _ in verdicts(*cluster, as_found))
    return Counter(refusal and refusal.cause for refusal in refusals)


@pytest.mark.parametrize("prepare", [as_found, as_planned])
def test_we_accept_the_nodes_that_the_scheduler_accepts(asked, prepare):
    assert disagreements(asked, prepare) == []


def test_the_clusters_reach_every_cause_and_leave_room(asked, scheduler):
    seen = causes(asked)
    of_devices = set() if scheduler.has_devices else {Cause.DEVICES, Cause.RESOURCE_CLAIM}
    assert set(Cause) - set(seen) == {Cause.CLOSED, Cause.UNSUPPORTED} | of_devices
    assert 0.2 < seen[None] / seen.total() < 0.8


@pytest.mark.parametrize(
    "broken", simulation._RULES, ids=lambda rule: rule.__module__.split(".")[-1]
)
def test_the_comparison_notices_a_missing_rule(asked, scheduler, monkeypatch, broken):
    if broken is resource_claims.check and not scheduler.has_devices:
        pytest.skip("this version of Kubernetes has no DRA")
    monkeypatch.setattr(
        simulation, "_RULES", [rule for rule in simulation._RULES if rule != broken]
    )
    assert disagreements(asked)


# Ten for each theme. docs/scheduling.md has the figures of exactly these.
SEEDS = [range(first, 160, 6) for first in (102, 103, 104, 105, 100, 101)]
SEEDS += [range(first, 240, 8) for first in (166, 167)]


@pytest.mark.soak
@pytest.mark.parametrize("theme", range(len(THEMES)), ids=lambda n: "-".join(sorted(THEMES[n])))
def test_many_clusters(scheduler, theme):
    if "devices" in THEMES[theme] and not scheduler.has_devices:
        pytest.skip("this version of Kubernetes has no DRA")
    clusters = []
    for seed in SEEDS[theme]:
        clusters.append(scheduler.ask(RandomCluster(seed, theme=THEMES[theme]).objects))
        for prepare in (as_found, as_planned):
            found = disagreements(clusters[-1:], prepare)
            assert not found, "\n".join([f"seed {seed}", *found])
    seen = causes(clusters)
    pods = sum(key.partition("/")[0] != "held" for _, answers in clusters for key in answers)
    print(f"\n{pods} pods, {seen.total()} verdicts, {seen.pop(None)} accepted")
    print(", ".join(f"{cause} {count}" for cause, count in seen.most_common()))
