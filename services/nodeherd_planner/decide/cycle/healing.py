"""Healing: old nodes return to service and to their groups, and unused replacements go.

The actuator undoes the request's retirements by itself, once the request says that it has stopped.
"""

from functools import partial
from operator import eq

from msgspec.structs import replace

from nodeherd.model.actions import CancelUnmet, Outcome, RemoveUnregistered
from nodeherd.model.cycling import OldNode, Phase, Stage, Swap
from nodeherd.model.cycling_actions import Attach
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Retire
from nodeherd_planner.decide.cycle.course import Course
from nodeherd_planner.decide.cycle.purchases import settle_purchases
from nodeherd_planner.decide.cycle.replacements import is_serving, newcomers
from nodeherd_planner.decide.cycle.retiring import (
    drop_finished,
    has_failed,
    last_retirement,
    pods_fit_elsewhere,
    retire,
)
from nodeherd_planner.decide.disruption.blockers import node_protection, pod_blocker
from nodeherd_planner.decide.disruption.drained_pods import tenants
from nodeherd_planner.decide.disruption.retirements import ended_at
from nodeherd_planner.decide.fleet import NodeState

_NOTES_KEPT = 10


class _Stuck(Exception):
    """Why a swap stays as it is."""


def begin_healing(course: Course, why: str) -> None:
    course.progress = replace(course.progress, failure=(why,), healing_since=course.now)
    course.enter(Phase.HEALING if course.swaps or _marked_members(course) else Phase.FAILED, why)


def heal(course: Course) -> None:
    groups = course.situation.fleet.groups
    for swap in course.swaps:
        if swap.group not in groups:
            _leave(course, swap, f"group {swap.group} is no longer managed")
    raises = {name: note for name, note in course.progress.raises.items() if name in groups}
    course.progress = replace(course.progress, raises=raises)
    drop_finished(course)
    bought = [swap for swap in course.swaps if swap.stage is not Stage.NOTED]
    settle_purchases(course, may_buy=False)
    waits = [wait for swap in bought if (wait := _heal_swap(course, swap))]
    unmarking = not course.swaps and _unmark_members(course)
    message = "; ".join((*course.progress.failure, *waits[:1]))
    course.enter(Phase.HEALING if course.swaps or unmarking else Phase.FAILED, message)


def _marked_members(course: Course) -> list[OldNode]:
    """Marked as detached, and in their groups: the ledger was lost between the two writes."""
    return [
        old
        for old in course.old_nodes
        if course.was_detached(old)
        and old.node_group_name in course.situation.fleet.groups
        and course.counts(old.node_group_name, old.provider_id)
    ]


def _unmark_members(course: Course) -> bool:
    """Attaching a member only takes its mark off. Returns whether any is still to be tried."""
    under_way = False
    for old in _marked_members(course):
        attach = Attach(old.name, old.node_group_name, old.provider_id)
        last = course.action(partial(eq, attach))
        tried = last and last.outcome and ended_at(last) >= course.progress.healing_since
        if not tried and course.polled_after(last):
            course.do(attach)
        under_way |= not tried
    return under_way


def _heal_swap(course: Course, swap: Swap) -> str:
    """Returns what it waits for."""
    retirements = course.oversight.retirements
    if swap.old.name in retirements:
        return f"waiting for the retirement of {swap.old.name} to be undone, or to end"
    if (node := course.node_with(swap.replacement)) and node.key in retirements:
        return f"removing the unused replacement {node.key}"
    deadline = _last_progress(course, swap) + course.policy.cnr_scale_up_limit
    course.wake_at(deadline)
    try:
        waits_for = course.hold_on_healing or _put_back(course, replace(swap, report=None))
        if waits_for and course.now >= deadline and not (course.pause or _returning(course, swap)):
            raise _Stuck(f"gave up {waits_for}")
    except _Stuck as why:
        _leave(course, swap, str(why))
        return ""
    return waits_for


def _last_progress(course: Course, swap: Swap) -> float:
    """Swaps may have to take turns, so each step that succeeds earns them all more time."""
    steps = (
        ended_at(action)
        for action in course.situation.snapshot.ledger.ended
        if isinstance(action.intent, Attach | Retire | RemoveUnregistered)
        and (action.intent.group, action.outcome) == (swap.group, Outcome.DONE)
    )
    return max([course.progress.healing_since, *steps])


def _put_back(course: Course, swap: Swap) -> str:
    old, state = swap.old, course.group(swap.group)
    attach = Attach(old.name, swap.group, old.provider_id)
    last = course.action(lambda intent: intent == attach)
    if not course.polled_after(last):
        return f"attaching {old.name}"
    if swap.detach and course.counts(swap.group, old.provider_id):
        course.change(swap, replace(swap, detach=False))
    elif swap.detach and state.target + _returning(course, swap) < state.group.max_size:
        if last and last.outcome is Outcome.FAILED and last.created_at > swap.since:
            raise _Stuck(last.message)
        course.do(attach)
        return f"attaching {old.name}"
    elif not swap.given_back:
        # Attaching fails at the maximum, so there this comes first.
        return _give_back(course, swap)
    elif swap.detach:
        unfinished = any(not other.given_back for other in _beside(course, swap))
        if unfinished or _returning(course, swap) or _departing(course, swap):
            return f"waiting for room in {swap.group}"
        raise _Stuck(f"{swap.group} is at its maximum")
    else:
        course.change(swap, None)
    return ""


def _beside(course: Course, swap: Swap) -> list[Swap]:
    return [other for other in course.swaps if other.group == swap.group and other.old != swap.old]


def _returning(course: Course, swap: Swap) -> int:
    """Attachments to its group that the target may not show yet."""
    return sum(isinstance(one, Attach) and one.group == swap.group for one in course.under_way())


def _departing(course: Course, swap: Swap) -> int:
    """Removals from its group that the target does not show yet."""
    return sum(
        isinstance(one, Retire | RemoveUnregistered) and course.counts(swap.group, one.provider_id)
        for one in course.under_way()
    )


def _give_back(course: Course, swap: Swap) -> str:
    state = course.group(swap.group)
    if swap.replacement and not course.counts(swap.group, swap.replacement):
        course.change(swap, replace(swap, given_back=True))
        return ""
    if not swap.replacement:
        return _find_unused(course, swap)
    if state.target - (departing := _departing(course, swap)) <= state.group.min_size:
        has_room = state.target < state.group.max_size
        if departing or (has_room and any(other.detach for other in _beside(course, swap))):
            return f"waiting for {swap.group} to be above its minimum"
        raise _Stuck(f"{swap.group} is at its minimum, so its replacement cannot go")
    if node := course.node_with(swap.replacement):
        return _retire_unused(course, swap, node)
    removal = RemoveUnregistered(swap.group, swap.replacement)
    last = course.action(lambda intent: intent == removal)
    if last and last.outcome is Outcome.FAILED:
        raise _Stuck(last.message)
    if course.polled_after(last):
        course.do(removal)
    return f"terminating the unused replacement {swap.replacement}"


def _find_unused(course: Course, swap: Swap) -> str:
    """Its name is written down before it is removed, so that no second machine ever is."""
    state, situation = course.group(swap.group), course.situation
    taken = {other.replacement for other in course.swaps}
    nodes = sorted(
        newcomers(course, swap),
        key=lambda node: (is_serving(course, node), len(tenants(situation, node.key))),
    )
    unregistered = [one for one in state.unregistered if one not in taken]
    unused = [*unregistered, *(node.provider_id for node in nodes)]
    if state.shortfall and state.target > state.group.min_size:
        cancel = CancelUnmet(swap.group)
        last = course.action(lambda intent: intent == cancel)
        untried = last is None or (last.outcome and ended_at(last) < swap.since)
        if state.launches.unmet and untried and cancel not in course.oversight.intents:
            course.do(cancel)
        return f"waiting for {swap.group} to launch or cancel a machine"
    course.change(swap, replace(swap, replacement="".join(unused[:1]), given_back=not unused))
    return ""


def _retire_unused(course: Course, swap: Swap, node: Node) -> str:
    """It is nothing but spare capacity now, so scale-down's rules protect its pods."""
    situation, budgets = course.situation, course.oversight.pod_budgets
    last = last_retirement(course, node)
    if last and has_failed(last):
        raise _Stuck(f"{node.key} could not be retired: {last.message}")
    if situation.fleet.state_of(node.key) is NodeState.LEAVING:
        return f"waiting for {node.key} to go"
    pods = tenants(situation, node.key)
    if pods and (doubt := course.oversight.doubt):
        return f"waiting while {doubt.message}"
    blockers = filter(None, (pod_blocker(situation, budgets, pod) for pod in pods))
    protection = node_protection(node) if situation.policy.up.scaling else None
    if keep := protection or next(blockers, None) or budgets.exhausted(pods):
        raise _Stuck(f"{node.key} is in use: {keep.message}")
    if not pods_fit_elsewhere(course, node):
        raise _Stuck(f"{node.key} is in use: its pods fit on no other node")
    mover = course.oversight.mover
    mover.commit(mover.attempt([node.key]), under_way=True)
    retire(course, node, swap.group, f"request {course.request.key} did not use it", None)
    return f"removing the unused replacement {node.key}"


def _leave(course: Course, swap: Swap, why: str) -> None:
    name = swap.old.name
    left = f"{name} goes on serving outside {swap.group}"
    note = f"{left if swap.detach else f'the replacement of {name} stays'}: {why}"
    course.change(swap, None)
    failure = (*course.progress.failure, note)[:_NOTES_KEPT]
    course.progress = replace(course.progress, failure=failure)
