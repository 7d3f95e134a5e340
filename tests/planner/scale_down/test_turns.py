"""Evicting a replacement's pods in turns. A large pod is meant for n1, and small ones for n2."""

from msgspec.structs import replace

from nodeherd.model.actions import SoftTaint
from nodeherd.model.disrupt_memory import DisruptMemory, PlannedMoves
from nodeherd.model.keys import CANDIDATE_TAINT
from nodeherd.model.node_verdicts import NodeReason as Reason
from nodeherd.model.plans import Memory
from nodeherd.model.retirement import Cause
from nodeherd.model.selectors import Taint
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import disrupt, intents, retiring, verdict

OLD, ACTION = retiring("old", Cause.REPLACED)
LARGE, SMALL = pod("large-1", 3, on="old"), [pod(f"small-{n}", "500m", on="old") for n in (1, 2)]
FILLERS = [pod("filler-1", 1, on="n1"), pod("filler-2", 3, on="n2")]
SOFT = (Taint(CANDIDATE_TAINT, "PreferNoSchedule"),)
OPEN, STEERED = [node("n1"), node("n2")], [node("n1", taints=SOFT), node("n2")]
MOVES = PlannedMoves(("old",), {"n1": {LARGE[0].key: 1}, "n2": {SMALL[0][0].key: 2}})
PLANNED = Memory(disrupt=DisruptMemory(moves=MOVES))


def plan(*parts, after=None, **flags):
    ledger = {"actions": (ACTION,), "approvals": after.approvals if after else {}}
    flags = {"max_bulk_soft_taint_count": 10, "replace_with_cheaper": True} | flags
    memory = after.memory if after else PLANNED
    return disrupt(group(), OLD, FILLERS, *parts, memory=memory, ledger=ledger, **flags)


def approved(made):
    return sorted(uid.removeprefix("uid-") for uid in made.approvals["old"].approved)


def test_no_pod_goes_until_the_room_that_it_could_take_from_another_is_tainted():
    first = plan(OPEN, LARGE, SMALL)
    assert (approved(first), [one.on for one in intents(first, SoftTaint)]) == ([], [("n1",)])
    assert approved(plan(STEERED, LARGE, SMALL, after=first)) == ["small-1", "small-2"]


def test_the_next_turn_waits_until_the_last_has_landed():
    going = plan(STEERED, LARGE, SMALL)
    landed = [pod(f"small-{n}", "500m", on="n2") for n in (3, 4)]
    unbound = pod("small-4", "500m", unschedulable=None)
    for on_their_way in ([landed[0]], [landed[0], unbound]):
        waiting = plan(STEERED, LARGE, on_their_way, after=going)
        assert (approved(waiting), intents(waiting, SoftTaint)) == ([], [])
    opening = plan(STEERED, LARGE, landed, after=going)
    assert [one.off for one in intents(opening, SoftTaint)] == [("n1",)]
    assert approved(plan(OPEN, LARGE, landed, after=opening)) == ["large-1"]


def test_a_taint_that_never_shows_delays_a_turn_but_not_the_drain():
    first = plan(OPEN, LARGE, SMALL)
    assert approved(plan(OPEN, LARGE, SMALL, after=first, now=NOW + 15)) == ["small-1", "small-2"]
    assert len(approved(plan(OPEN, LARGE, SMALL, after=first, now=NOW + 55))) == 3


def test_without_soft_taints_all_pods_go_at_once():
    assert len(approved(plan(OPEN, LARGE, SMALL, max_bulk_soft_taint_count=0))) == 3


def test_a_node_that_is_to_take_pods_is_not_removed_while_the_replacement_boots():
    booting = replace(
        PLANNED, disrupt=replace(PLANNED.disrupt, moves=replace(MOVES, loads={"n3": {}}))
    )
    made = disrupt(group(), OLD, node("n3"), memory=booting, ledger={"actions": (ACTION,)})
    assert verdict(made, "n3").reason is Reason.RECEIVES_PODS
