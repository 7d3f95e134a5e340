"""Initialised: picks the next nodes, and notes how each will get its replacement."""

from collections import Counter

from msgspec.structs import replace

from nodeherd.model.actions import RemoveUnregistered
from nodeherd.model.cycling import OldNode, Raise, Stage, Swap
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.cycle.admission import not_its_turn
from nodeherd_planner.decide.cycle.course import Course, Failure
from nodeherd_planner.decide.cycle.purchases import size_without
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.scale_up.allowance import Allowance

# Keeps a request's progress well inside the 256 KiB that annotations may take.
MOST_AT_ONCE = 200


def has_room_for_batch(course: Course) -> bool:
    """Batches overlap once half is done, so that one slow node does not hold up the rest."""
    retirements = course.oversight.retirements
    return len(course.swaps) <= min(course.concurrency, MOST_AT_ONCE) // 2 and all(
        swap.old.name in retirements and not retirements[swap.old.name].terminating
        for swap in course.swaps
    )


def note_batch(course: Course) -> str:
    """Returns why there is none, or nothing if one was noted."""
    if obstacle := course.hold or not_its_turn(course):
        return obstacle
    picker = _Picker(course)
    room = min(course.concurrency, MOST_AT_ONCE) - len(course.swaps)
    refusals = []
    for old in sorted(course.waiting, key=picker.order):
        if len(picker.swaps) < room:
            refusals.append(picker.pick(old))
    if not picker.swaps:
        return refusals[0]
    progress = course.progress
    course.progress = replace(
        progress,
        batch=progress.batch + 1,
        swaps=(*progress.swaps, *picker.swaps),
        raises={name: _raise(course, name, add) for name, add in sorted(picker.growth.items())},
    )
    return ""


class _Picker:
    def __init__(self, course: Course) -> None:
        self._course = course
        self._fleet = course.situation.fleet
        self._allowance = Allowance.of(course.situation, None)
        self._members_waiting = any(self._fleet.group_of(old.name) for old in course.waiting)
        self.swaps: list[Swap] = []
        self.growth: Counter[str] = Counter()

    def order(self, old: OldNode) -> tuple[bool, bool, str]:
        """Unready nodes first, since they serve no one."""
        ready = self._fleet.state_of(old.name) is NodeState.READY
        return self._fleet.group_of(old.name) is None, ready, old.name

    def pick(self, old: OldNode) -> str:
        """Returns why the node must wait, if it must."""
        course = self._course
        state = course.group(old.node_group_name)
        if self._fleet.state_of(old.name) in (NodeState.LEAVING, NodeState.INTERRUPTED):
            return f"waiting for {old.name}, which is leaving already"
        if keep := course.oversight.node_budget.refuses([state.name]):
            course.wake_at(keep.until or course.now)
            return keep.message
        if self._fleet.group_of(old.name) is None:
            if not course.was_detached(old):
                raise Failure(f"{old.name} has left group {state.name}, so it is left alone")
            # An earlier request left it detached, so its group has a node for it already.
            if self._members_waiting:
                return f"{old.name} is detached already, and goes last"
            swap = Swap(old, Stage.BOUGHT, course.now, 0.0, detach=True)
        else:
            swap = Swap(old, Stage.NOTED, course.now, self._newest(state), self._detaches(old))
            if refusal := self._buy(swap, state):
                return refusal
        course.oversight.node_budget.take(state.name)
        self.swaps.append(swap)
        return ""

    def _detaches(self, old: OldNode) -> bool:
        """Detaching drops a node from its load balancers, so growing comes first."""
        course = self._course
        state = course.group(old.node_group_name)
        lent = sum(swap.group == state.name and not swap.detach for swap in course.swaps)
        full = state.target - lent >= state.group.max_size
        if old.provider_id.startswith("aws:"):
            return full or not course.situation.policy.up.scaling
        if full:
            raise Failure(
                f"group {state.name} is at its maximum of {state.group.max_size}, and its cloud "
                "cannot take a detached machine back: raise the maximum, and retry"
            )
        return False

    def _buy(self, swap: Swap, state: GroupState) -> str:
        course = self._course
        # Creation times are cut to the second, so a replacement must come in a later one.
        if course.now < swap.newer_than + 1:
            course.wake_at(swap.newer_than + 1)
            return f"waiting for {state.name}, which has just gained a node"
        if swap.detach and not state.backoff:
            self._allowance.rooms[state.name] = 1
        if refusal := self._allowance.why_not(state.name):
            return f"no replacement can be bought in {state.name}: {refusal}"
        self._allowance.spend(state.name)
        if not swap.detach:
            self.growth[state.name] += 1
        return ""

    def _newest(self, state: GroupState) -> float:
        newest = self._course.census.members[state.name].newest[0]
        return self._course.situation.snapshot.records[Node][newest].created_at


def _raise(course: Course, group: str, add: int) -> Raise:
    ledger = course.situation.snapshot.ledger
    retiring = [retirement.intent for retirement in course.oversight.retirements.values()]
    unregistered = [a.intent for a in ledger.actions if isinstance(a.intent, RemoveUnregistered)]
    leaving = [one.provider_id for one in retiring if one.group == group]
    leaving += [one.provider_id for one in unregistered if one.group == group]
    size = size_without(course, group, leaving) + add
    return Raise(size, tuple(leaving), ledger.epoch_started_at)
