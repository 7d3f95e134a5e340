"""What a node really costs, and what a replacement really saves."""

from collections import Counter

import pytest

from nodeherd.model.actions import Action, Grow, Outcome
from nodeherd.model.keys import HOSTNAME, ZONE
from nodeherd.model.node_verdicts import NodeReason as Reason
from nodeherd.model.pods import PodTerm, Spread
from nodeherd.model.selectors import Requirement
from nodeherd_planner.decide.disruption import search
from tests.support.growing import added
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import disrupt, preview, removed, verdict

ON = {"replace_with_cheaper": True}
DEAR, FAIR = group("dear", price=1.5, max_size=999), group("fair", price=0.768, max_size=999)


def busy(count, pool="dear", cpus=(1, 1, 1)):
    return [
        [
            node(f"{pool}{n}", pool),
            [pod(f"w-{pool}{n}-{i}", cpu, on=f"{pool}{n}") for i, cpu in enumerate(cpus)],
        ]
        for n in range(count)
    ]


@pytest.mark.parametrize("nodes", [8, 80, 400])
def test_overpriced_busy_nodes_save_the_same_share_in_a_cluster_of_any_size(nodes):
    made = preview(DEAR, FAIR, busy(nodes), **ON)
    assert (added(made), len(removed(made))) == ({"fair": nodes * 3 // 4}, nodes)


def test_a_preview_that_stops_searching_says_so(monkeypatch):
    """Every node looks wasteful, but the cheap group is too small to replace even one."""
    cluster = [DEAR, group("tiny", 1, price=0.01, max_size=3), busy(5, cpus=(1, 1, 1, 1))]
    assert {one.reason for one in preview(cluster, **ON).nodes} == {Reason.BUSY}
    monkeypatch.setattr(search, "_PREVIEW_WORK", 0)
    reasons = [one.reason for one in preview(cluster, **ON).nodes]
    assert reasons == [Reason.BUSY, *[Reason.NOT_EXAMINED] * 4]


def test_a_cluster_at_rest_is_searched_again_when_it_changes_or_after_a_minute():
    first = disrupt(DEAR, busy(1), **ON)
    cluster, more = [DEAR, FAIR, busy(1)], pod("w-more", "1m", on="dear0")
    assert not disrupt(cluster, memory=first.memory, now=NOW + 59, **ON).intents
    assert disrupt(cluster, more, memory=first.memory, now=NOW + 1, **ON).intents
    assert disrupt(cluster, memory=first.memory, now=NOW + 60, **ON).intents


def test_the_room_of_an_empty_node_is_not_free():
    """With the empty node, one small node could replace the busy one, but would save far less."""
    groups = [group("x", 12, price=0.4), group("b", 8, price=0.384), group("c", 2, price=0.1)]
    pods = [pod(f"w-{n}", 2, on="x0") for n in range(5)]
    made = preview(groups, node("x0", "x", 12), pods, node("empty", "b", 8), **ON)
    assert (added(made), removed(made)) == ({}, ["empty"])


def test_an_offer_that_has_changed_waits_afresh():
    flags, cluster = ON | {"scale_down_unneeded_time": "10m"}, [DEAR, FAIR, busy(1)]
    found = disrupt(cluster, now=NOW - 600, **flags)
    assert disrupt(cluster, memory=found.memory, **flags).intents
    changed = disrupt(cluster, group("cheap", price=0.1), memory=found.memory, **flags)
    assert (changed.intents, verdict(changed, "dear0").until) == ((), NOW + 600)
    assert "1 of cheap" in verdict(changed, "dear0").message


def pending(count, **fields):
    return [pod(f"web-{n}", 4, labels={"app": "web"}, **fields) for n in range(count)]


@pytest.mark.parametrize(
    "flags", [{}, {"balance_similar_node_groups": True}, {"expander": "least-waste"}]
)
@pytest.mark.parametrize("running", [0, 1, 2])
def test_prepaid_nodes_are_bought_first_and_add_nothing_to_the_bill(running, flags):
    reserved = group("reserved", memory="16300Mi", price=0.3, prepaid=2)
    made = preview(
        reserved, group(), busy(running, "reserved", (4,)), pending(2 - running), **flags
    )
    assert added(made) == ({"reserved": 2 - running} if running < 2 else {})
    assert made.cost.added_per_hour == 0


def test_pods_that_are_placed_one_by_one_take_prepaid_nodes_first_too():
    spread = (Spread(HOSTNAME, 1, (Requirement("app", "In", ("web",)),)),)
    made = preview(group("reserved", price=0.3, prepaid=2), group(), pending(3, spread=spread))
    assert (added(made), made.cost.added_per_hour) == ({"reserved": 2, "general": 1}, 0.2)


def test_a_prepaid_node_goes_last():
    cluster = [
        group("reserved", price=0.3, prepaid=1),
        group(),
        busy(2, "reserved", (1,)),
        busy(1, "general", (1,)),
    ]
    made = preview(cluster)
    assert removed(made) == ["general0", "reserved0"]
    assert made.cost.saved_per_hour == 0.5


def test_load_moves_onto_unused_prepaid_nodes_and_never_off_them():
    reserved, cheap = group("reserved", price=0.3, prepaid=2), group("cheap", price=0.1)
    made = preview(reserved, cheap, busy(1, "reserved", (3,)), busy(2, "cheap", (3,)), **ON)
    assert (added(made), removed(made)) == ({"reserved": 1}, ["cheap0"])
    assert (made.cost.added_per_hour, made.cost.saved_per_hour) == (0, 0.1)


@pytest.mark.parametrize(("minimum", "left"), [(6, [1, 2, 3]), (5, [1, 2, 2]), (3, [1, 1, 1])])
def test_removals_even_a_groups_zones_out(minimum, left):
    zones = "abbcccc"
    nodes = [node(f"n{n}", labels={ZONE: zone}) for n, zone in enumerate(zones)]
    gone = removed(preview(group(min_size=minimum), nodes))
    assert sorted(Counter(z for n, z in enumerate(zones) if f"n{n}" not in gone).values()) == left


def test_a_preview_of_many_replacements_leaves_the_prepaid_nodes():
    reserved = group("reserved", price=1.0, prepaid=10)
    made = preview(reserved, group(price=0.3), busy(30, "reserved", (3,)), **ON)
    assert (added(made), len(removed(made))) == ({"general": 20}, 20)


def test_a_pod_that_keeps_its_like_out_of_its_zone_can_move_to_a_cheaper_node_there():
    def zonal(name, zone, cpu, price):
        return group(name, cpu, price=price, labels={ZONE: zone})

    groups = [
        zonal("big-a", "a", 16, 0.8),
        zonal("big-b", "b", 16, 0.8),
        zonal("small", "a", 4, 0.2),
    ]
    apart = PodTerm(ZONE, (Requirement("app", "In", ("db",)),), ("default",))
    lone = pod("db-1", 3, on="n1", labels={"app": "db"}, anti_affinity=(apart,))
    made = preview(groups, node("n1", "big-a", 16, labels={ZONE: "a"}), lone, **ON)
    assert (added(made), removed(made)) == ({"small": 1}, ["n1"])


def test_a_replacement_leaves_no_zone_of_a_group_two_nodes_short():
    """Zone b's pods cannot move, and AWS would end one of them if both of zone a's went."""
    zonal = group("dear", price=1.5, zones=("a", "b"))
    pinned = {"a": {}, "b": {"owner": None}}
    nodes = [
        [
            node(f"{zone}{n}", "dear", labels={ZONE: zone}),
            pod(f"w-{zone}{n}", 4, on=f"{zone}{n}", **pinned[zone]),
        ]
        for zone in "ab"
        for n in range(2)
    ]
    assert removed(preview(zonal, FAIR, nodes, **ON)) in (["a0"], ["a1"])


def test_the_limit_for_one_plan_does_not_make_large_nodes_the_better_buy():
    groups = [group("small", price=0.2), group("large", 16, "64Gi", price=1.6)]
    assert added(preview(groups, pending(8), max_nodes_per_scaleup=2)) == {"small": 2}


def test_the_room_of_a_node_that_would_go_anyway_is_not_free():
    """The busy node's pod fits only on the dear one, whose own pod fits beside it."""
    cluster = [group("dear", 16, price=1), group(), node("a", "dear", 16), node("b")]
    made = preview(cluster, pod("light", "100m", on="a"), pod("heavy", 3, on="b"), **ON)
    assert (removed(made), verdict(made, "a").reason) == (["a"], Reason.UNDERUSED)


def test_an_offer_that_scale_ups_keep_waiting_is_sought_anew():
    flags = ON | {"scale_down_unneeded_time": "10m"}
    found = disrupt(DEAR, FAIR, busy(1), now=NOW - 1800, **flags)
    grown = Action("a", Grow("fair", 1, 1), "", NOW - 5, outcome=Outcome.DONE)
    for now, stands in ((NOW - 1, True), (NOW, False)):
        later = {"now": now, "memory": found.memory, "ledger": {"ended": (grown,)}}
        assert bool(disrupt(DEAR, FAIR, busy(1), **later, **flags).memory.disrupt.offer) == stands


def test_an_offer_gives_way_to_a_far_better_one_that_has_come_up():
    flags = ON | {"scale_down_unneeded_time": "10m"}
    found = disrupt(DEAR, FAIR, busy(1), now=NOW - 600, **flags)
    later = disrupt(DEAR, FAIR, busy(4), memory=found.memory, **flags)
    assert (later.intents, {one.until for one in later.nodes}) == ((), {NOW + 600})
