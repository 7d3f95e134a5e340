import pytest

from nodeherd.model.actions import Report
from nodeherd.model.groups import Group
from nodeherd.model.keys import AUTOSCALER, HOSTNAME, PRIORITIES_CONFIG, RETIRING_TAINT, ZONE
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.model.pods import PodTerm, Spread
from nodeherd.model.policy.scale_up import Bounds, GpuBounds
from nodeherd.model.quantities import GPU
from nodeherd.model.records import Config
from nodeherd.model.selectors import Requirement, Taint
from nodeherd.model.workloads import DaemonSet
from tests.support.growing import Cluster, added, grow, intents, pods, reasons
from tests.support.records import NOW, group, node, pod, resources


def app(name):
    return (Requirement("app", "In", (name,)),)


def term(name, key=HOSTNAME):
    return (PodTerm(key, app(name), ("default",)),)


def zones(**fields):
    return [group(zone, labels={ZONE: zone}, **fields) for zone in "abc"]


def gpu_group(price=0.9):
    labels = {"pool": "gpu", "k8s.amazonaws.com/accelerator": "l4"}
    template = NodeTemplate(resources(cpu=8, memory="32Gi", pods=110) | {GPU: 1}, labels)
    return group("gpu", price=price, template=template)


SMALL, BIG = group("small", cpu=2, price=0.1), group("big", cpu=16, price=0.7)
TRAINING = {"requests": {"cpu": 1000, GPU: 1}}


@pytest.mark.parametrize(
    ("parts", "flags", "expected"),
    [
        ([group(), pods("web", 40)], {}, {"general": 10}),
        ([group(), node("n1"), pods("web", 4)], {}, {}),
        ([group(target_size=3), node("n1"), pods("web", 13)], {}, {"general": 1}),
        ([group(max_size=3), pods("web", 40)], {}, {"general": 3}),
        ([SMALL, BIG, pods("web", 18)], {}, {"big": 1, "small": 1}),
        ([group("dear", price=1), group(max_size=1), pods("w", 8)], {}, {"dear": 1, "general": 1}),
        ([group(price=None), group("big", cpu=16, price=None), pod("web")], {}, {"general": 1}),
        ([group(template=None), node("n1", cordoned=True), pods("web", 5)], {}, {"general": 2}),
        ([group(), gpu_group(), pod("train", **TRAINING), pods("web", 7)], {}, {"gpu": 1}),
        (
            [group(target_size=1), node("x", "none", cpu=0), pods("w", 40)],
            {"max_nodes_total": 4},
            {"general": 2},
        ),
        ([group(), pods("web", 40)], {"max_nodes_per_scaleup": 3}, {"general": 3}),
        ([group(), pods("web", 40)], {"cores_total": Bounds(0, 9)}, {"general": 2}),
        ([group(), pods("web", 40)], {"memory_total": Bounds(0, 48)}, {"general": 3}),
        (
            [gpu_group(), pods("t", 5, **TRAINING)],
            {"gpu_total": (GpuBounds("l4", Bounds(0, 2)),)},
            {"gpu": 2},
        ),
        ([group(min_size=2)], {}, {}),
        ([group(min_size=2), pods("w", 8)], {"enforce_node_group_min_size": True}, {"general": 2}),
        ([group(), group("spot", price=0.1, spot=True), pod("web")], {}, {"general": 1}),
        (
            [group(), group("spot", price=0.1, spot=True), pod("w")],
            {"prefer_spot": True},
            {"spot": 1},
        ),
        ([group(max_size=0), group("spot", spot=True), pod("web")], {}, {"spot": 1}),
        ([group(price=0.1, updating=True), group("other"), pod("web")], {}, {"other": 1}),
        ([SMALL, BIG, pods("web", 6)], {"expander": "least-nodes"}, {"big": 1}),
        (
            [SMALL, group("big", cpu=16, price=0.1), pods("w", 4)],
            {"expander": "least-waste"},
            {"small": 2},
        ),
        ([group(max_size=1), BIG, pods("web", 8)], {"expander": "most-pods"}, {"big": 1}),
        (
            [zones(), pods("web", 24)],
            {"balance_similar_node_groups": True},
            dict.fromkeys("abc", 2),
        ),
    ],
)
def test_what_is_bought(parts, flags, expected):
    assert added(grow(parts, **flags)) == expected


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([SMALL, BIG, pods("db", 3, anti_affinity=term("db"))], {"small": 3}),
        ([zones(), pods("db", 3, anti_affinity=term("db", ZONE))], dict.fromkeys("abc", 1)),
        ([group(), pod("a", anti_affinity=term("b")), pods("b", 1)], {"general": 2}),
        ([zones(), pods("w", 6, spread=(Spread(ZONE, 1, app("w"), 3),))], dict.fromkeys("abc", 1)),
        ([SMALL, BIG, pods("w", 3, spread=(Spread(HOSTNAME, 1, app("w"), 3),))], {"small": 3}),
        (
            [group(), node("full", cpu=0), pods("w", 3, spread=(Spread(HOSTNAME, 1, app("w")),))],
            {"general": 3},
        ),
        ([group(), pod("a", cpu=2, affinity=term("b")), pods("b", 1)], {"general": 1}),
        ([group(), pod("a", affinity=term("b")), pods("b", 1, cpu=2)], {"general": 1}),
        ([SMALL, BIG, pod("a", cpu=2, affinity=term("b")), pods("b", 1, cpu=2)], {"big": 1}),
        ([group(), pods("a", 4, affinity=term("b")), pods("b", 4)], {"general": 2}),
        (
            [zones(), pod("a", affinity=term("b", ZONE), node_selector={ZONE: "c"}), pods("b", 1)],
            {"c": 1},
        ),
    ],
)
def test_rules_hold_between_the_pods_of_one_plan(parts, expected):
    made = grow(parts)
    assert added(made) == expected
    assert reasons(made) == {PodReason.NEEDS_NEW_NODE}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"gated": True}, PodReason.GATED),
        ({"priority": -11}, PodReason.EXPENDABLE),
        ({"unsupported": "it has DRA claims"}, PodReason.UNSUPPORTED),
        ({"daemon": True}, PodReason.DAEMON),
        ({"deleted_at": NOW}, PodReason.TERMINATING),
        ({"unschedulable": None}, PodReason.AWAITING_SCHEDULER),
        ({"claims": ("missing",)}, PodReason.VOLUME_UNAVAILABLE),
        ({"nominated_node": "full"}, PodReason.PREEMPTING),
        (
            {"created_at": NOW, "annotations": {AUTOSCALER + "pod-scale-up-delay": "1m"}},
            PodReason.DELAYED,
        ),
    ],
)
def test_a_pod_that_buys_nothing_has_its_reason(fields, reason):
    made = grow(group(), node("full", cpu=0), pod("web", **fields))
    assert (added(made), reasons(made)) == ({}, {reason})


def test_the_schedulers_word_on_one_pod_holds_for_its_shape():
    unjudged = [pod(f"web-{number}", unschedulable=None) for number in range(7)]
    assert added(grow(group(), pod("web"), unjudged)) == {"general": 2}


def test_each_group_gives_its_cause_in_numbers_and_only_once():
    agent = DaemonSet("default/agent", pod("agent", cpu="230m")[0])
    cluster = Cluster(group(), group("big", cpu=8, max_size=0), agent, pod("web", cpu=6))
    made = cluster.plan()
    assert made.pods[0].causes == {
        "big": "at its maximum size of 0",
        "general": "needs 6 CPU, a new node has 3.77 after DaemonSets",
    }
    assert [notice.reason for notice in intents(made, Report)[0].notices] == ["NotTriggerScaleUp"]
    assert cluster.plan().intents == ()
    cluster.change(Group, "big", max_size=1)
    (notice,) = intents(cluster.plan(), Report)[0].notices
    assert (notice.reason, notice.message) == (
        "TriggeredScaleUp",
        "pod triggered scale-up: big 0->1",
    )


def test_the_example_in_the_manual():
    agent = DaemonSet("default/agent", pod("agent", cpu="230m")[0])
    busy = [node("n1"), pod("db", cpu=2, on="n1")]
    made = grow(group(), group("big", 16, "64Gi", 0.7), agent, busy, pods("web", 22))
    assert added(made) == {"big": 1, "general": 2}
    assert made.cost.added_per_hour == 1.1
    assert made.cost.lower_bound_per_hour == 1.1, "so few pods are packed exactly"


def test_at_a_limit_the_higher_priority_is_served():
    made = grow(group(max_size=1), pods("low", 4), pod("high", cpu=4, priority=9))
    assert [verdict.pod for verdict in made.pods if verdict.node] == ["default/high"]


@pytest.mark.parametrize(
    ("priorities", "expected", "saving"),
    [("10: ['.*']\n50:\n- ^b", {"big": 1}, 0.6), ("10: ['(']", {"small": 1}, 0)],
)
def test_the_priority_expander_reports_what_it_costs(priorities, expected, saving):
    config = Config(PRIORITIES_CONFIG, {"priorities": priorities})
    made = grow(SMALL, BIG, config, pod("web"), expander="priority")
    assert added(made) == expected
    assert made.cost.added_per_hour - made.cost.cheapest_mix_per_hour == pytest.approx(saving)


def test_no_saving_is_claimed_for_serving_other_pods():
    config = Config(PRIORITIES_CONFIG, {"priorities": "10: [small]"})
    made = grow(SMALL, BIG, config, pods("web", 20), expander="priority", max_nodes_total=1)
    assert (added(made), made.cost.cheapest_mix_per_hour) == ({"small": 1}, None)


def test_the_pods_of_an_interrupted_node_are_bought_for_once():
    notice = Taint("aws-node-termination-handler/spot-itn", "NoSchedule")
    cluster = Cluster(group(), node("n1", taints=(notice,)), pods("web", 3, on="n1"))
    assert added(cluster.plan()) == {"general": 1}
    assert added(cluster.plan()) == {}


def test_an_evicted_pod_does_not_make_its_successor_buy_a_node():
    apart = {"labels": {"app": "db"}, "anti_affinity": term("db", ZONE)}
    retiring = node("n1", labels={ZONE: "a"}, taints=(Taint(RETIRING_TAINT, "NoSchedule"),))
    evicted = pod("db-0", on="n1", deleted_at=NOW + 30, **apart)
    made = grow(zones(), retiring, node("n2", labels={ZONE: "a"}), evicted, pod("db-1", **apart))
    assert (added(made), made.pods[0].node) == ({}, "n2")
