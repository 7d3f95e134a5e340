"""Buying cheaper nodes to retire dearer ones."""

import pytest

from nodeherd.model.actions import Action, Grow, Outcome
from nodeherd.model.cycling_actions import Annotate
from nodeherd.model.disrupt_memory import DisruptMemory, StandingOffer
from nodeherd.model.disruptions import disruption_mark
from nodeherd.model.node_verdicts import NodeReason as Reason
from nodeherd.model.plans import Memory
from nodeherd.model.retirement import Cause, Retire
from nodeherd.model.scaling_lease import ScalingLease
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import annotated, disrupt, intents, pdb, preview, removed, verdict

ON = {"replace_with_cheaper": True}
BIG, SMALL = group("big", 16, "64Gi", price=0.8), group("small", price=0.2)


def big_node(name, *cpus):
    pods = [pod(f"{name}-{n}", cpu, on=name, labels={"app": "web"}) for n, cpu in enumerate(cpus)]
    return [node(name, "big", 16, "64Gi"), pods]


def bought(made):
    return {grow.group: grow.add for grow in intents(made, Grow)}


SPLIT = [BIG, SMALL, big_node("n1", 3, 3)]


def test_a_large_node_is_split_only_when_asked():
    assert preview(SPLIT).intents == ()
    made = preview(SPLIT, **ON)
    assert (bought(made), removed(made)) == ({"small": 2}, ["n1"])
    assert (made.cost.added_per_hour, made.cost.saved_per_hour) == (0.4, 0.8)
    assert len(set(verdict(made, "n1").moves.values())) == 2


def test_busy_nodes_are_merged():
    small = [[node(f"n{n}", "small"), pod(f"p{n}", "2500m", on=f"n{n}")] for n in range(6)]
    made = preview(BIG, SMALL, small, **ON)
    assert (bought(made), len(removed(made))) == ({"big": 1}, 6)


def test_a_node_that_would_take_in_anothers_pods_is_replaced_with_them():
    made = preview(BIG, SMALL, big_node("n1", 1), big_node("n2", 1), **ON)
    assert (bought(made), removed(made)) == ({"small": 1}, ["n1", "n2"])
    assert {to for v in made.nodes for to in v.moves.values()} == {"small-new-1"}


def test_a_node_that_would_only_be_swapped_for_its_like_stays():
    pinned = pod("pinned", 2, on="n0", node_selector={"pool": "licensed"})
    licensed = [group("licensed", price=1.1), node("n0", "licensed"), pinned]
    assert removed(preview(SPLIT, licensed, **ON)) == ["n1"]


def test_a_spare_node_is_used_rather_than_removed_and_bought_again():
    made = preview(SPLIT, node("spare", "small"), **ON)
    assert (bought(made), removed(made)) == ({"small": 1}, ["n1"])


def test_replacements_are_added_to_what_pending_pods_buy():
    made = preview(SPLIT, pod("new", 3, node_selector={"pool": "small"}), **ON)
    assert intents(made, Grow) == [Grow("small", 3, 3)]


@pytest.mark.parametrize(
    ("parts", "flags"),
    [
        pytest.param([group("small", price=0.37)], {}, id="saves too little"),
        pytest.param([], {"replace_min_saving": 0.6}, id="threshold"),
        pytest.param([], {"replace_cost_per_pod": 0.2}, id="disturbs too much"),
        pytest.param([group("small", price=None)], {}, id="no price"),
        pytest.param([group("small", max_size=1)], {}, id="maximum"),
        pytest.param([], {"max_nodes_total": 2}, id="total"),
        pytest.param([group("big", 16, "64Gi", price=0.8, min_size=1)], {}, id="minimum"),
        pytest.param([pdb("web", 0)], {}, id="pod budget"),
        pytest.param([], {"disruption_budget": ["0"]}, id="disruption budget"),
        pytest.param([pod("bare", "1m", on="n1", owner=None)], {}, id="bare pod"),
    ],
)
def test_nothing_is_replaced(parts, flags):
    assert preview(SPLIT, parts, **ON, **flags).intents == ()


def stored(made, old):
    [write] = intents(made, Annotate)
    return annotated(old, write)


def buy_live():
    """Returns the old node, whose mark says that the new ones are bought."""
    flags = ON | {"scale_down_unneeded_time": "10m"}
    found = disrupt(SPLIT, now=NOW - 600, **flags)
    assert (found.intents, verdict(found, "n1").until) == ((), NOW)
    noted = disrupt(SPLIT, memory=found.memory, **flags)
    assert not bought(noted), "nothing is bought before it is written down"
    assert disrupt(SPLIT, memory=noted.memory, now=NOW + 29, **ON).intents == ()
    old = stored(noted, SPLIT[2][0])
    [grow] = disrupt(SPLIT, old, memory=noted.memory, **flags).intents
    assert (grow.group, grow.add, grow.target) == ("small", 2, 2)
    done = Action("a", grow, "", NOW, outcome=Outcome.DONE)
    return stored(
        disrupt(SPLIT, old, group("small", target_size=2), ledger={"ended": (done,)}), old
    )


def test_the_old_node_is_drained_only_when_all_new_ones_are_ready():
    """No plan here has a memory or a ledger, as if Redis were wiped before each."""
    first, second = (node(n, "small", created_at=NOW + 30, provider_id=n) for n in ("s1", "s2"))
    cluster = [SPLIT, old := buy_live(), group("small", target_size=2), first]
    waiting = disrupt(cluster, now=NOW + 60, **ON)
    assert waiting.intents == ()
    assert [v.reason for v in waiting.nodes] == [Reason.AWAITING_REPLACEMENT, Reason.SPARED]

    ready = stored(disrupt(cluster, second, now=NOW + 90, **ON), old)
    [retire] = disrupt(cluster, second, ready, now=NOW + 90, **ON).intents
    assert isinstance(retire, Retire)
    assert (retire.node, retire.cause) == ("n1", Cause.REPLACED)


def test_a_replacement_that_does_not_launch_is_given_up_for_an_hour():
    flags = ON | {"scale_down_unneeded_time": "10m"}
    failed = disrupt(SPLIT, buy_live(), now=NOW + 60, **flags)
    [write] = failed.intents
    assert write.marks == {"n1": None}
    assert "no replacement could be launched in small" in write.message
    assert disrupt(SPLIT, memory=failed.memory, now=NOW + 3659, **ON).intents == ()
    again = disrupt(SPLIT, memory=failed.memory, now=NOW + 3660, **ON)
    assert "2 of small" in disruption_mark(stored(again, SPLIT[2][0])).message


def test_a_purchase_of_the_first_release_is_taken_over_once_the_lease_is_ours():
    offer = StandingOffer(("n1",), {"small": 2}, "cheaper", NOW - 9, bought_at=NOW - 5)
    cluster = [SPLIT, group("small", target_size=2)]
    lease = ScalingLease("the last watcher still holds the Lease")
    waiting = disrupt(cluster, lease, memory=Memory(disrupt=DisruptMemory(offer=offer)), **ON)
    assert waiting.intents == ()
    old = stored(disrupt(cluster, memory=waiting.memory, **ON), SPLIT[2][0])
    taken_over = disrupt(cluster, old, **ON)
    assert not bought(taken_over)
    assert verdict(taken_over, "n1").reason is Reason.AWAITING_REPLACEMENT
