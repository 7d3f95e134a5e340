"""Pods that must share a node get one that holds them all."""

from collections import defaultdict

import pytest

from nodeherd.model.grow_memory import GrowMemory
from nodeherd.model.keys import HOSTNAME
from nodeherd.model.plans import Memory
from nodeherd.model.pod_verdicts import PodOutcome, PodReason
from nodeherd.model.pods import PodTerm
from nodeherd.model.selectors import Requirement
from tests.support.growing import Cluster, added, pods
from tests.support.records import group, node, pod
from tests.support.shrinking import preview


def beside(app):
    return (PodTerm(HOSTNAME, (Requirement("app", "In", (app,)),), ("default",)),)


def gang(app, count, cpu):
    return pods(app, count, cpu=cpu, affinity=beside(app))


def assert_whole(made):
    nodes = defaultdict(set)
    for verdict in made.pods:
        assert verdict.outcome is not PodOutcome.UNPLACEABLE, verdict
        nodes[verdict.pod.partition("-")[0]].add(verdict.node)
    assert {len(names) for names in nodes.values()} == {1}


@pytest.mark.parametrize(("size", "cpu", "nodes"), [(3, 1, 6), (2, 1, 3), (3, "400m", 2)])
def test_no_gang_starts_in_the_room_that_another_has_left(size, cpu, nodes):
    made = preview(group(), [gang(f"g{number}", size, cpu) for number in range(6)])
    assert added(made) == {"general": nodes}
    assert_whole(made)


def test_each_gang_gets_the_cheapest_node_that_holds_all_of_it():
    groups = [group("small", cpu=2, price=0.05), group("large", cpu=6, price=0.4)]
    made = preview(groups, gang("pair", 2, 1), gang("six", 6, 1))
    assert added(made) == {"small": 1, "large": 1}
    assert_whole(made)


def test_followers_go_with_their_one_leader():
    teams = [
        [pod(f"{app}-leader", labels={"app": app}), pods(f"{app}-of", 2, affinity=beside(app))]
        for app in "abcd"
    ]
    made = preview(group(), teams)
    assert added(made) == {"general": 4}
    assert_whole(made)


@pytest.mark.parametrize(("other_cpu", "bought"), [(1, {}), (2, {"general": 1})])
def test_a_node_with_room_for_part_of_a_gang_is_passed_over(other_cpu, bought):
    nodes = [node("n1"), node("n2"), pod("a", 3, on="n1"), pod("b", other_cpu, on="n2")]
    made = preview(group(), nodes, gang("trio", 3, 1))
    assert added(made) == bought
    assert_whole(made)


def test_a_new_gang_leaves_the_room_that_a_running_one_needs():
    running = [node("n1"), pod("old-first", on="n1", labels={"app": "old"})]
    made = preview(group(), running, gang("old", 2, "900m"), gang("new", 3, 1))
    assert added(made) == {"general": 1}
    assert_whole(made)


def test_a_gang_that_no_node_holds_fills_one_and_leaves_the_others_whole():
    made = preview(group(), gang("five", 5, 1), gang("trio", 3, 1))
    assert added(made) == {"general": 2}
    assert [one.pod for one in made.pods if not one.node] == ["default/five-4"]


def test_gangs_find_their_nodes_again_after_a_loss_of_memory():
    cluster = Cluster(group(), [gang(f"g{number}", 3, 1) for number in range(4)])
    assert added(cluster.plan()) == {"general": 4}
    cluster.memory = Memory(GrowMemory())
    made = cluster.plan(after=30)
    assert added(made) == {}
    assert_whole(made)


@pytest.mark.parametrize(
    ("sizes", "flags", "reason"),
    [
        ((3, 3), {"max_price_per_hour": 0.2}, PodReason.PRICE_CAP_REACHED),
        ((3, 3), {"max_nodes_total": 1}, PodReason.GROUPS_HELD_BACK),
        ((5,), {"max_price_per_hour": 0.2}, PodReason.NO_GROUP_FITS),
    ],
)
def test_the_rest_of_a_gang_names_the_limit_unless_no_node_would_hold_it(sizes, flags, reason):
    made = preview(group(), [gang(f"g{n}", size, 1) for n, size in enumerate(sizes)], **flags)
    left = [one for one in made.pods if one.outcome is PodOutcome.UNPLACEABLE]
    assert [one.reason for one in left] == [reason] * (sum(sizes) - 4)
