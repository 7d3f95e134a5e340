"""Which nodes can go together."""

import pytest

from nodeherd.model.groups import CloudPoll, GroupOptions
from nodeherd.model.node_verdicts import NodeReason as Reason
from nodeherd.model.plans import Memory, Scope
from nodeherd.model.pods import PodTerm
from nodeherd.model.quantities import GPU
from nodeherd.model.records import Change
from nodeherd.model.selectors import Requirement, Taint
from nodeherd_planner.decide.disruption import candidates
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.methods import unneeded as search
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.cycling import pool
from tests.support.records import NOW, group, node, pod, records_of, resources
from tests.support.shrinking import disrupt, policy_of, preview, removed, verdict

SPARE = node("spare", pool="other", cpu=64, memory="256Gi")
PAIR = [group(), node("n1"), node("n2"), pod("a", on="n1"), pod("b", on="n2")]


def test_ten_nodes_with_900m_each_shrink_to_three():
    made = preview(
        group(), [[node(f"n{n}"), pod(f"web-{n}", "900m", on=f"n{n}")] for n in range(10)]
    )
    assert len(removed(made)) == 7
    assert made.cost.saved_per_hour == pytest.approx(1.4)
    assert {v.reason for v in made.nodes} == {Reason.UNDERUSED, Reason.RECEIVES_PODS}


@pytest.mark.parametrize(
    ("pods", "flags", "goes"),
    [
        ([pod("a", 2, on="n1")], {}, True),
        ([pod("a", "2001m", on="n1")], {}, False),
        ([pod("a", 1, "9Gi", on="n1")], {}, False),
        ([pod("a", 3, on="n1")], {"scale_down_utilization_threshold": 0.75}, True),
        ([pod("a", on="n1"), pod("ds", 2, on="n1", daemon=True)], {}, False),
        (
            [pod("a", on="n1"), pod("ds", 2, on="n1", daemon=True)],
            {"ignore_daemonsets_utilization": True},
            True,
        ),
        (
            [pod("a", "1100m", on="n1"), pod("ds", 2, on="n1", daemon=True)],
            {"ignore_daemonsets_utilization": True},
            False,
        ),
        (
            [pod("a", on="n1"), pod("s", 2, on="n1", static=True)],
            {"ignore_daemonsets_utilization": True},
            False,
        ),
        (
            [pod("a", on="n1"), pod("s", 2, on="n1", static=True)],
            {"ignore_mirror_pods_utilization": True},
            True,
        ),
    ],
)
def test_utilization(pods, flags, goes):
    found = verdict(preview(group(), node("n1"), SPARE, pods, **flags), "n1")
    assert found.reason is (Reason.UNDERUSED if goes else Reason.BUSY)


def test_a_gpu_node_is_judged_by_its_gpus_alone():
    room = resources(cpu=4, memory="16Gi", pods=110) | {GPU: 1}
    gpu_node = node("n1", labels={"k8s.amazonaws.com/accelerator": "l4"}, allocatable=room)
    assert removed(preview(group(), gpu_node, SPARE, pod("a", 4, on="n1"))) == ["n1"]
    made = preview(group(), gpu_node, SPARE, pod("a", on="n1", requests={GPU: 1}))
    assert verdict(made, "n1").reason is Reason.BUSY


def test_a_groups_own_threshold_applies():
    lax = group(options=GroupOptions(scale_down_utilization_threshold=0.8))
    assert removed(preview(lax, node("n1"), SPARE, pod("a", 3, on="n1"))) == ["n1"]


def test_a_pod_with_nowhere_to_go_is_named_with_the_nearest_miss():
    made = preview(group(), node("n1"), node("n2"), pod("a", 2, on="n1"), pod("b", 3, on="n2"))
    assert verdict(made, "n1").message == (
        "pod default/a fits on no other node (on n2: needs 2 CPU, has 1 free)"
    )


@pytest.mark.parametrize(
    "other",
    [
        node("n2", pool="other", cordoned=True),
        node("n2", pool="other", ready=False),
        node("n2", ready=False, created_at=NOW - 10),
        node("n2", taints=(Taint("aws-node-termination-handler/spot-itn", "PreferNoSchedule"),)),
        group("coming", target_size=1),
    ],
)
def test_pods_move_only_to_nodes_that_are_ready_for_them(other):
    assert removed(preview(group(), node("n1"), pod("a", on="n1"), other)) == []


def test_a_pending_pod_keeps_its_room():
    assert removed(preview(group(), node("n1"), pod("pending"))) == []
    assert removed(preview(PAIR, pod("pending", 3))) == []


def test_a_moved_pod_may_take_the_room_of_an_expendable_one():
    filler = pod("filler", 64, on="spare", priority=-100)
    assert removed(preview(group(), node("n1"), pod("a", on="n1"), SPARE, filler)) == ["n1"]


def test_pods_are_sent_on_when_their_first_host_can_go_too():
    pinned = pod("pinned", "1500m", on="n2", node_selector={"disk": "ssd"})
    nodes = [node("n1"), node("n2", labels={"disk": "ssd"}), node("n3")]
    made = preview(group(), nodes, pod("a", "500m", on="n1"), pinned, pod("c", 2, on="n3"))
    assert removed(made) == ["n1", "n3"]
    assert verdict(made, "n1").moves == {"default/a": "n2"}


def test_pods_that_need_each_other_move_together():
    beside = PodTerm(
        "kubernetes.io/hostname", (Requirement("app", "In", ("cache",)),), ("default",)
    )
    pods = [
        pod("web", on="n1", affinity=(beside,)),
        pod("cache", "100m", on="n1", labels={"app": "cache"}),
    ]
    assert removed(preview(group(), node("n1"), SPARE, pods)) == ["n1"]


def test_the_dearer_node_goes_and_then_the_one_with_fewer_pods():
    dear = [group("dear", price=1), node("n2", "dear")]
    assert removed(preview(PAIR, dear)) == ["n2"]
    assert removed(preview(PAIR, pod("c", "1m", on="n1"))) == ["n2"]


def test_a_node_that_is_mid_job_is_passed_over():
    assert removed(disrupt(PAIR)) == ["n1"]
    assert removed(disrupt(PAIR, ledger={"jobs_started_at": {"default/a": NOW}})) == ["n2"]


def test_a_spared_node_stays(monkeypatch):
    spared = {"n1": Keep(Reason.SPARED, "fresh")}
    monkeypatch.setattr(candidates, "spared_nodes", lambda *_: spared)
    assert removed(preview(PAIR)) == ["n2"]


def test_an_out_of_date_node_goes_first():
    nodes = pool(versions=(2, 1), latest=2)
    pods = [pod("a", on="general-1"), pod("b", on="general-2")]
    assert removed(preview(nodes, pods)) == ["general-2"]


def test_a_pod_is_sent_where_it_was_to_go_before():
    hosts = [node(name, pool="other") for name in ("x", "y")]
    cluster = [group(), node("n1"), pod("a", on="n1"), hosts]
    first = disrupt(cluster)
    fuller = pod("b", 2, on="y")
    assert verdict(first, "n1").moves == {"default/a": "x"}
    assert verdict(disrupt(cluster, fuller), "n1").moves == {"default/a": "y"}
    assert verdict(disrupt(cluster, fuller, memory=first.memory), "n1").moves == {"default/a": "x"}


@pytest.mark.parametrize(
    ("parts", "flags", "count", "reason"),
    [
        ([group(min_size=2)], {}, 1, Reason.GROUP_MINIMUM),
        ([group(min_size=2, target_size=5)], {}, 1, Reason.GROUP_MINIMUM),
        ([group(min_size=2), node("n9", deleting=True)], {}, 1, Reason.GROUP_MINIMUM),
        ([group()], {"cores_total": "5:100"}, 1, Reason.CLUSTER_MINIMUM),
        ([group()], {"memory_total": "16:100"}, 2, Reason.CLUSTER_MINIMUM),
        ([group(cannot_shrink="weighted")], {}, 0, Reason.GROUP_CANNOT_SHRINK),
        ([group()], {"scale_down_enabled": False}, 0, Reason.DISABLED),
        ([group()], {"scaling": False}, 0, Reason.DISABLED),
        ([], {}, 0, Reason.UNMANAGED),
    ],
)
def test_what_keeps_empty_nodes(parts, flags, count, reason):
    made = preview(parts, node("n1"), node("n2"), node("n3"), **flags)
    assert len(removed(made)) == count
    assert verdict(made, "n3").reason is reason


def test_a_node_that_is_newer_than_the_poll_is_not_said_to_lack_a_group():
    old, new = node("old", pool="other"), node("new", pool="other", created_at=NOW - 1)
    made = disrupt(group(), CloudPoll(NOW - 5), old, new)
    assert removed(made) == []
    assert "belongs to no group" in verdict(made, "old").message
    assert "not known yet" in verdict(made, "new").message


def test_karpenters_nodes_are_left_alone():
    assert removed(preview(group(), node("n1", labels={"karpenter.sh/nodepool": "x"}))) == []


def test_with_little_work_allowed_every_node_still_gets_its_turn(monkeypatch):
    monkeypatch.setattr(search, "LIVE_WORK", 2)
    stuck = [[node(f"n{n}"), pod(f"p{n}", on=f"n{n}", node_selector={"x": "y"})] for n in range(5)]
    cluster = [group(), stuck, node("z"), pod("free", on="z")]
    made = disrupt(cluster)
    assert verdict(made, "z").reason is Reason.NOT_EXAMINED
    assert made.wake_at == NOW + 2
    for _ in range(2):
        made = disrupt(cluster, memory=made.memory)
    assert removed(made) == ["z"]
    assert verdict(made, "n0").reason is Reason.NO_PLACE_TO_MOVE_PODS


def test_a_node_is_measured_again_when_its_pods_its_size_the_settings_or_the_time_change():
    snapshot = Snapshot(records_of(group(), node("n1"), node("n2"), pod("a", 3, on="n1")))

    def is_busy(now=NOW, **flags):
        made = plan(snapshot, Memory(), policy_of(**flags), now, Scope.PREVIEW)
        return verdict(made, "n1").reason is Reason.BUSY

    assert is_busy()
    assert not is_busy(scale_down_utilization_threshold=0.8)
    assert is_busy()
    snapshot.apply(Change((node("n1", cpu=8),)))
    assert not is_busy()
    snapshot.apply(Change(tuple(pod("b", 3, on="n1", deleted_at=NOW))))
    assert is_busy()
    assert not is_busy(NOW + 60)
