"""`--max-price-per-hour`."""

import random
from itertools import combinations_with_replacement

import pytest
from msgspec.structs import replace

from nodeherd.model.cycling import OldNode, Phase, Progress, Replacement, RequestStatus, Stage
from nodeherd.model.errors import BadInput
from nodeherd.model.pod_verdicts import PodOutcome, PodReason
from tests.support.cycling import pool, request
from tests.support.growing import Cluster, added, grow, pods
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import policy_of, preview, removed, retiring


def served(made):
    return sorted(one.pod.partition("/")[2] for one in made.pods if one.node)


def test_the_pods_that_it_leaves_out_say_so():
    made = grow(group(), pods("web", 5, cpu=3), pod("huge", 9), max_price_per_hour=0.6)

    assert added(made) == {"general": 3}
    left_out = {one.pod: one for one in made.pods if one.outcome is PodOutcome.UNPLACEABLE}
    assert left_out.pop("default/huge").reason is PodReason.NO_GROUP_FITS
    assert [(one.reason, one.message) for one in left_out.values()] == 2 * [
        (PodReason.PRICE_CAP_REACHED, "general: another node would pass --max-price-per-hour=0.6")
    ]


def test_it_is_not_blamed_for_another_limit():
    for parts, flags in [(group(max_size=1), {}), (group(), {"max_nodes_total": 1})]:
        made = grow(parts, pods("web", 2, cpu=3), max_price_per_hour=0.2, **flags)
        assert made.pods[1].reason is PodReason.GROUPS_HELD_BACK


def test_a_cap_on_estimated_prices_says_so():
    made = grow(group(price=None), pod("web"), max_price_per_hour=0.1)
    assert made.pods[0].message.endswith("at estimated prices")


def test_nodes_and_machines_on_their_way_count():
    busy = [node("n1"), pod("old", 3, on="n1")]
    cluster = Cluster(group(), busy, pods("web", 2, cpu=3), max_price_per_hour=0.9)
    assert added(cluster.plan()) == {"general": 2}
    cluster.put(pods("api", 3, cpu=3))
    assert added(cluster.plan(after=20)) == {"general": 1}
    assert added(cluster.plan(after=20)) == {}


@pytest.mark.parametrize(("cap", "nodes"), [(0, 2), (0.4, 2), (0.6, 3)])
def test_prepaid_nodes_count_whether_they_run_or_not_and_are_always_used(cap, nodes):
    made = grow(group(prepaid=2), pods("web", 9, cpu=3), max_price_per_hour=cap)
    assert added(made) == {"general": nodes}


def test_two_of_the_second_best_are_bought_where_one_of_the_best_would_serve_fewer():
    groups = group("best", 4, price=0.3), group("second", 3, price=0.25)
    assert added(grow(*groups, pods("web", 700), max_price_per_hour=0.5)) == {"second": 2}


def test_a_higher_priority_comes_first_and_shares_its_node():
    groups = group("small", 4, price=0.2), group("large", 8, price=0.3)
    made = grow(*groups, pod("vip", 4, priority=9), pods("web", 30), max_price_per_hour=0.3)
    assert (added(made), len(served(made)), "vip" in served(made)) == ({"large": 1}, 5, True)


@pytest.mark.parametrize("seed", range(25))
def test_no_choice_of_nodes_within_the_cap_serves_more_pods(seed):
    dice = random.Random(seed)
    sizes = [
        (cpu, round(cpu * dice.uniform(0.04, 0.07), 2)) for cpu in dice.sample(range(3, 12), 3)
    ]
    cap, wanted = round(dice.uniform(0.3, 1.1), 2), {1: dice.randint(1, 9), 3: dice.randint(3, 30)}
    made = grow(
        [group(f"g{cpu}", cpu, price=price) for cpu, price in sizes],
        [pods(f"app{cpu}", count, cpu=cpu) for cpu, count in wanted.items()],
        max_price_per_hour=cap,
    )

    def most_pods(nodes):
        room = sum(cpu for cpu, _ in nodes)
        small = min(wanted[1], room)
        return small + min(wanted[3], sum(cpu // 3 for cpu, _ in nodes), (room - small) // 3)

    choices = (one for count in range(10) for one in combinations_with_replacement(sizes, count))
    affordable = (one for one in choices if round(sum(price for _, price in one), 6) <= cap)
    assert made.cost.added_per_hour <= cap
    assert len(served(made)) == max(map(most_pods, affordable))


def test_it_removes_nothing_and_lets_a_cheaper_replacement_pass_it():
    groups = [group("big", 16, "64Gi", price=0.8), group("small", price=0.2)]
    busy = [node("n1", "big", 16, "64Gi"), pod("a", 4, on="n1"), pod("b", 4, on="n1")]
    assert preview(groups, busy, max_price_per_hour=0.1).intents == ()
    made = preview(groups, busy, max_price_per_hour=0.1, replace_with_cheaper=True)
    assert (added(made), removed(made)) == ({"small": 2}, ["n1"])


def test_a_node_that_is_being_retired_frees_its_price_once():
    leaving, _ = retiring("n1")
    cluster = Cluster(group(), leaving, pods("web", 3, cpu=3), max_price_per_hour=0.2)
    assert added(cluster.plan()) == {"general": 1}
    assert added(cluster.plan(after=20)) == {}


@pytest.mark.parametrize(
    ("cap", "bought"), [(0.2, {}), (0.4, {"general": 1}), (0.6, {"general": 2})]
)
def test_a_repair_may_pass_it_by_the_node_that_it_retires(cap, bought):
    dead = node("dead", ready=False, ready_changed_at=NOW - 400)
    busy = [node("n1"), pod("a", 4, on="n1"), dead, pod("b", 4, on="dead"), pod("pending", 4)]
    made = preview(group(), busy, repair_after="5m", max_price_per_hour=cap)
    assert (added(made), removed(made)) == (bought, ["dead"])


@pytest.mark.parametrize(("stage", "target"), [(Stage.NOTED, 1), (Stage.BOUGHT, 2)])
def test_a_cycle_neither_takes_the_money_of_pending_pods_nor_adds_to_it(stage, target):
    old = OldNode("general-1", "aws:///a/general-1", "general")
    progress = Progress(1, replacements=(Replacement(old, stage, NOW, NOW),))
    cycle = replace(request(), standing=RequestStatus(Phase.INITIALISED, progress=progress))
    nodes = [pool(versions=(1,), target_size=target), pod("old", 3, on="general-1")]
    made = grow(nodes, cycle, pods("web", 4, cpu=3), max_price_per_hour=0.4)
    assert added(made) == {"general": 1}


@pytest.mark.parametrize("text", ["-1", "nan", "inf", "1,5", "$5", ""])
def test_a_cap_is_a_plain_amount(text):
    with pytest.raises(BadInput, match=r"--max-price-per-hour.*is not an amount"):
        policy_of(max_price_per_hour=text)
