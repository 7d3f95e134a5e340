"""The spare room that CapacityBuffers ask for."""

import msgspec
import pytest
from msgspec.structs import replace

from nodeherd.kube.convert import Converter
from nodeherd.model.actions import Grow, Report
from nodeherd.model.buffers import BufferReason, PodTemplate, WriteBufferStatus
from nodeherd.model.deployments import Deployment
from nodeherd.model.groups import CloudPoll
from nodeherd.model.grow_memory import Backoff, GrowMemory, Launches
from nodeherd.model.keys import CANDIDATE_TAINT, HOSTNAME, ZONE
from nodeherd.model.ledger import LedgerView
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Memory, Scope
from nodeherd.model.pods import Owner, PodTerm
from nodeherd.model.retirement import Retire
from nodeherd.model.selectors import Requirement
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.records import LONG_AGO, NOW, group, node, pod, records_of
from tests.support.shrinking import World, disrupt, intents, policy_of, preview, removed, verdict

ON = {"capacity_buffer_pod_injection_enabled": True, "capacity_buffer_controller_enabled": True}
# NOW is a Thursday, at 20:26:40 UTC.
WEB = {"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}}


def buffer(name="spare", cpu=3, memory="128Mi", window=None, **spec):
    spec = spec if "scalableRef" in spec else {"podTemplateRef": {"name": name}} | spec
    meta = {"name": name, "uid": "uid", "annotations": {"nodeherd/window": window}}
    raw = msgspec.json.encode({"metadata": meta, "spec": spec})
    (record,) = Converter().convert("CapacityBuffer", raw).records
    return [record, PodTemplate(f"default/{name}", pod("any", cpu, memory)[0])]


def grow(*parts, now=NOW, memory=None, **flags):
    snapshot = Snapshot(records_of(CloudPoll(now), *parts), LedgerView(LONG_AGO, now))
    return plan(snapshot, memory or Memory(), policy_of(**ON | flags), now, Scope.GROW)


def added(made):
    return {one.group: one.add for one in intents(made, Grow)}


def web(replicas, cpu=1):
    pods = [
        pod(f"web-{n}", cpu, on="big", owner=Owner("ReplicaSet", "web-1a")) for n in range(replicas)
    ]
    return [node("big", "unmanaged", cpu=replicas * cpu), pods]


@pytest.mark.parametrize(
    ("spec", "replicas"),
    [
        ({"replicas": 2}, 2),
        ({"limits": {"cpu": "10"}}, 3),
        ({"replicas": 9, "limits": {"cpu": "7", "memory": "1Ti"}}, 2),
        (WEB | {"percentage": 25}, 3),
        (WEB | {"percentage": 1}, 1),
        (WEB | {"percentage": 25, "replicas": 5}, 5),
        (WEB | {"percentage": 200, "limits": {"cpu": 4}}, 4),
    ],
)
def test_its_size_is_the_larger_count_within_its_limits(spec, replicas):
    (found,) = grow(group(), web(10), buffer(**spec)).buffers
    assert (found.reason, found.replicas) == (BufferReason.ROOM_KEPT, replicas)


def test_a_deployment_with_no_pods_lends_its_template():
    idle = Deployment("default/web", pod("any", 3)[0], replicas=0)
    assert added(grow(group(), idle, buffer(**WEB, replicas=2))) == {"general": 2}


def test_live_it_needs_its_flag_and_a_preview_does_not():
    cluster = group(), buffer(replicas=2)
    assert added(grow(*cluster, capacity_buffer_pod_injection_enabled=False)) == {}
    assert added(grow(*cluster)) == added(preview(*cluster)) == {"general": 2}


@pytest.mark.parametrize(("ended_ago", "bought"), [(60, "dear"), (1200, "cheap")])
def test_it_returns_to_a_group_whose_launch_failed_a_while_ago(ended_ago, bought):
    until = NOW - ended_ago
    failed = Launches(backoff=Backoff(until - 300, until, 300, "no capacity"))
    memory = Memory(grow=GrowMemory(launches={"cheap": failed}))
    groups = group("cheap", price=1), group("dear", price=2)
    assert added(grow(*groups, buffer(replicas=1), memory=memory)) == {bought: 1}


def test_a_real_pod_takes_the_room_which_is_then_refilled():
    made = grow(group(), node("n"), buffer(replicas=1), pod("real", 3))
    assert [(one.pod, one.node) for one in made.pods] == [("default/real", "n")]
    assert added(made) == {"general": 1}


def test_nothing_is_bought_again_for_buffers_that_were_packed_together():
    buffers = buffer("a", 1.5, replicas=4), buffer("b", 1, replicas=6), buffer("c", 2.5, replicas=2)
    count = added(grow(group(), *buffers))["general"]
    assert count == 5
    assert added(grow(group(target_size=count), *buffers)) == {}
    nodes = [node(f"n{n}") for n in range(count)]
    assert added(grow(group(), nodes, *buffers)) == {}
    assert removed(disrupt(group(), nodes, *buffers, **ON)) == []


def test_under_a_limit_it_gives_way_to_pods_that_need_another_group():
    gpu = pod("real", node_selector={"pool": "gpu"})
    cluster = group(), group("gpu"), node("n"), buffer(replicas=1)
    assert removed(disrupt(*cluster, **ON)) == []
    held = grow(*cluster, gpu, max_nodes_total=1)
    assert removed(disrupt(*cluster, gpu, memory=held.memory, **ON)) == ["n"]
    freed = grow(*cluster[:2], cluster[3], gpu, memory=held.memory, max_nodes_total=1)
    assert added(freed) == {"gpu": 1}


def test_it_gives_no_way_to_a_pod_that_the_limit_could_never_serve():
    huge = group("huge", cpu=64), pod("real", 60)
    made = grow(group(), node("n"), buffer(replicas=1), *huge, cores_total="0:32")
    assert not made.memory.grow.spare_room_yields


def test_buying_backs_off_when_new_nodes_give_no_room():
    class Elsewhere(World):
        def _grow(self, grow):
            super()._grow(grow)
            nodes = self.records[Node]
            nodes |= {k: replace(n, labels=n.labels | {ZONE: "a"}) for k, n in nodes.items()}

    wanted = PodTemplate("default/spare", pod("any", 3, node_selector={ZONE: "b"})[0])
    # This world plans a purchase only while a pod is pending.
    parts = group(zones=("a", "b")), buffer(replicas=1)[0], wanted, pod("hopeless", 99)
    world = Elsewhere(*parts, node("k", labels={ZONE: "a"}), pod("keep", 4, on="k"), **ON)
    world.run(3 * 3600, step=60)
    bought = sum(one.add for one in world.did(Grow))
    assert 2 <= bought <= len(world.did(Retire)) + 2 < 12


def test_a_stand_in_is_not_the_pod_that_an_affinity_names():
    like_web = PodTemplate("default/spare", pod("any", 2.5, labels={"app": "web"})[0])
    beside = (PodTerm(HOSTNAME, (Requirement("app", "In", ("web",)),), ("default",)),)
    full = node("w"), pod("web-1", 4, on="w", labels={"app": "web"})
    light = node("a", cpu=3), pod("side-1", on="a", affinity=beside)
    cluster = group(), *full, *light, node("z"), pod("bare", 0.1, on="z", owner=None)
    assert removed(preview(*cluster, buffer(replicas=1)[0], like_web)) == []


def test_it_moves_off_a_dear_node():
    cluster = group(), group("dear", price=1), node("a", "dear"), node("b"), buffer(replicas=1)
    for made in (preview(*cluster), disrupt(*cluster, **ON)):
        assert removed(made) == ["a"]
        kept = verdict(made, "b")
        assert (kept.reason, kept.blocker) == (
            NodeReason.SPARE_ROOM,
            "CapacityBuffer default/spare",
        )


def test_a_dear_node_that_holds_only_spare_room_is_replaced():
    cluster = group(), group("dear", price=1), node("a", "dear"), buffer(replicas=1)
    made = preview(*cluster, replace_with_cheaper=True)
    assert (removed(made), added(made)) == (["a"], {"general": 1})


def test_it_makes_way_for_a_pod_that_fits_only_in_its_place():
    ssd = {"labels": {"disk": "ssd"}}
    nodes = node("a", **ssd), node("b", **ssd), node("c", cpu=5)
    pods = pod("x-1", 2, on="a", node_selector={"disk": "ssd"}), pod("y", 2, on="b", owner=None)
    cluster = group(), *nodes, *pods, pod("z", 1, on="c", owner=None), buffer(cpu=2, replicas=2)
    assert removed(preview(*cluster)) == ["a"]


def test_evicted_pods_are_steered_away_from_it():
    nodes = node("a"), node("b"), node("c")
    cluster = group(), *nodes, pod("x-1", 2, on="b"), pod("y-1", 2, on="c"), buffer(replicas=1)
    made = disrupt(*cluster, scale_down_unneeded_time="10m", max_bulk_soft_taint_count=9, **ON)
    (taint,) = (one for one in made.intents if getattr(one, "taint", None))
    assert (taint.taint.key, sorted(taint.on)) == (CANDIDATE_TAINT, ["a", "b"])


@pytest.mark.parametrize(
    ("hours", "bought", "wake_in"),
    [("21:00-22:00", 0, 2000 - 900), ("20:40-22:00", 1, 800), ("20:00-20:30", 1, 200)],
)
def test_its_nodes_are_bought_a_provision_time_before_its_window(hours, bought, wake_in):
    made = grow(group(), buffer(replicas=1, window=f"days=mon-fri,hours={hours}"))
    assert (sum(added(made).values()), made.wake_at) == (bought, NOW + wake_in)


@pytest.mark.parametrize(
    ("faulty", "words"),
    [
        (buffer("odd", replicas=1)[:1], "no PodTemplate default/odd"),
        (buffer("odd", cpu=99, replicas=1), "1 of 1 have no room: general: "),
        (buffer("odd"), "needs replicas"),
        (buffer("odd", replicas=4999), "limited to 5,000"),
        (buffer("odd", limits={"nvidia.com/gpu": 1}), "request none of these"),
        (buffer("odd", limits={"cpu": "lots"}), "spec.limits.cpu"),
        (buffer("odd", replicas=1, window="9 to 5"), "nodeherd/window"),
        (buffer("odd", replicas=1, provisioningStrategy="standby"), "provisioningStrategy"),
        (buffer("odd", replicas=1, **WEB), "Deployment default/web does not exist"),
    ],
)
def test_a_faulty_one_gets_a_condition_and_an_event_and_affects_nothing_else(faulty, words):
    cluster = group(), faulty, buffer(replicas=2)
    made = grow(*cluster)
    assert added(made) == {"general": 2}
    (event,) = (one for report in intents(made, Report) for one in report.notices)
    assert event.key == "default/odd"
    assert words in event.message
    (condition,) = (
        c for c in intents(made, WriteBufferStatus)[0].status.conditions if c.type == "Provisioning"
    )
    assert (condition.holds, condition.message) == (False, event.message)
    again = grow(group(target_size=2), *cluster[1:], memory=made.memory)
    assert intents(again, Report) == intents(again, WriteBufferStatus) == []
