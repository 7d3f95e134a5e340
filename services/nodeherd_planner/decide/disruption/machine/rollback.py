"""Undoes a disruption: old nodes return to their groups, and unused replacements go.

The actuator undoes a request's drains by itself, once the request says that it has stopped.
"""

from msgspec.structs import replace

from nodeherd.model.actions import Action, CancelUnmet, Outcome, RemoveUnregistered
from nodeherd.model.cycling import Replacement, Stage
from nodeherd.model.cycling_actions import Attach
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Retire
from nodeherd_planner.decide.disruption.blockers import node_protection, pod_blocker
from nodeherd_planner.decide.disruption.drains import (
    DrainPolicy,
    blocking_pod,
    drain_rules,
    unmanaged_group,
)
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.machine.drain import (
    drop_finished,
    has_failed,
    last_drain,
    patient_drain_rules,
)
from nodeherd_planner.decide.disruption.machine.launch import settle_launches
from nodeherd_planner.decide.disruption.machine.readiness import is_serving, newcomers
from nodeherd_planner.decide.disruption.machine.run import Run
from nodeherd_planner.decide.disruption.pods import reschedulable_pods
from nodeherd_planner.decide.disruption.stops import backed_off, ended_at, is_blind
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation

_NOTES_KEPT = 10


class _Stuck(Exception):
    """Why a replacement stays as it is."""


def _protection(situation: Situation, node: Node) -> Keep | None:
    """With scaling off, the annotation is our own, set to keep another autoscaler away."""
    return node_protection(node) if situation.policy.up.scaling else None


# Scale-down's checks, except that a rollback goes on while scale-down is off.
UNUSED_REPLACEMENT = DrainPolicy(
    (unmanaged_group, lambda situation, _, drain: _protection(situation, drain.node), blocking_pod)
)


def roll_back(run: Run) -> None:
    groups = run.situation.fleet.groups
    for new in run.replacements:
        if new.group not in groups:
            _leave(run, new, f"group {new.group} is no longer managed")
    launches = {name: note for name, note in run.progress.launches.items() if name in groups}
    run.progress = replace(run.progress, launches=launches)
    drop_finished(run)
    bought = [new for new in run.replacements if new.stage is not Stage.NOTED]
    settle_launches(run, may_buy=False)
    waits = [wait for new in bought if (wait := _roll_back_one(run, new))]
    run.waits_for = "".join(waits[:1])
    run.undoing = bool(run.replacements) or _unmark_members(run)


def _unmark_members(run: Run) -> bool:
    """Attaching a member only takes its mark off. Returns whether any is still to be done."""
    under_way = False
    for old in run.marked_members():
        attach = Attach(old.name, old.node_group_name, old.provider_id)
        last = run.action_for(attach)
        tried = last if last and last.outcome and ended_at(last) >= run.progress.failed_at else None
        if tried and tried.outcome is Outcome.DONE:
            continue
        under_way = True
        if wait := _retry_later(run, tried):
            run.waits_for = f"waiting to take its annotation off {old.name}: {wait}"
        elif run.polled_after(last):
            run.intents.append(attach)
    return under_way


def _blocked(run: Run) -> str:
    """Unready nodes do not stop a rollback: they may be the very replacements that are to go."""
    context = run.context
    excused = context.blocked is context.unsafe and not is_blind(run.situation)
    return run.pause or run.situation.fleet.not_leader if excused else run.blocked


def _roll_back_one(run: Run, new: Replacement) -> str:
    """Returns what it waits for."""
    drains = run.context.drains
    # If its Node is gone, its machine is being terminated, and the replacement will stay.
    if new.old.name in drains or run.context.node_of(new.old) is None:
        return f"waiting for the retirement of {new.old.name} to be undone, or to end"
    if (node := run.node_with(new.provider_id)) and node.key in drains:
        return f"removing the unused replacement {node.key}"
    deadline = _last_progress(run, new) + run.policy.timeout(run.situation)[1]
    run.wake_times.append(deadline)
    try:
        waits_for = _blocked(run) or _put_back(run, replace(new, report=None))
        patient = run.pause or _returning(run, new) or _awaits_permission(run, new)
        if waits_for and run.now >= deadline and not patient:
            raise _Stuck(f"gave up {waits_for}")
    except _Stuck as why:
        _leave(run, new, str(why))
        return ""
    return waits_for


def _last_progress(run: Run, new: Replacement) -> float:
    """Replacements may have to take turns, so each step that succeeds earns them all more time."""
    steps = (
        ended_at(action)
        for action in run.situation.snapshot.ledger.ended
        if isinstance(action.intent, Attach | Retire | RemoveUnregistered)
        and (action.intent.group, action.outcome) == (new.group, Outcome.DONE)
    )
    return max([run.progress.failed_at, *steps])


def _put_back(run: Run, new: Replacement) -> str:
    old, state = new.old, run.group(new.group)
    attach = Attach(old.name, new.group, old.provider_id)
    last = run.action_for(attach)
    if not run.polled_after(last):
        return f"attaching {old.name}"
    if new.detach and run.counts(new.group, old.provider_id):
        run.change(new, replace(new, detach=False))
    elif new.detach and state.target + _returning(run, new) < state.group.max_size:
        failed = last and last.outcome is Outcome.FAILED and last.created_at > new.since
        if last and failed and not _awaits_permission(run, new):
            raise _Stuck(last.message)
        if failed and (wait := _retry_later(run, last)):
            return f"waiting to attach {old.name}: {wait}"
        run.intents.append(attach)
        return f"attaching {old.name}"
    elif not new.given_back:
        # Attaching fails at the maximum, so there this comes first.
        return _give_back(run, new)
    elif new.detach:
        unfinished = any(not other.given_back for other in _beside(run, new))
        if unfinished or _returning(run, new) or _departing(run, new):
            return f"waiting for room in {new.group}"
        raise _Stuck(f"{new.group} is at its maximum")
    else:
        run.change(new, None)
    return ""


def _awaits_permission(run: Run, new: Replacement) -> bool:
    """Its group has no other machine for it, so a later request would drain it unreplaced."""
    last = run.action_for(Attach(new.old.name, new.group, new.old.provider_id))
    return bool(new.detach and last and last.denied and (new.given_back or _is_gone(run, new)))


def _is_gone(run: Run, new: Replacement) -> bool:
    return bool(new.provider_id) and not run.counts(new.group, new.provider_id)


def _retry_later(run: Run, failed: Action | None) -> str:
    """Returns how the last attempt ended, while it is too soon for the next."""
    wait = backed_off(run.situation, failed, "attempt")
    run.wake_times += [wait.until] if wait and wait.until else []
    return wait.message if wait else ""


def _beside(run: Run, new: Replacement) -> list[Replacement]:
    return [
        other for other in run.replacements if other.group == new.group and other.old != new.old
    ]


def _returning(run: Run, new: Replacement) -> int:
    """Attachments to its group that the target may not show yet."""
    return sum(isinstance(one, Attach) and one.group == new.group for one in run.under_way())


def _departing(run: Run, new: Replacement) -> int:
    """Removals from its group that the target does not show yet."""
    return sum(
        isinstance(one, Retire | RemoveUnregistered) and run.counts(new.group, one.provider_id)
        for one in run.under_way()
    )


def _give_back(run: Run, new: Replacement) -> str:
    state = run.group(new.group)
    if _is_gone(run, new):
        run.change(new, replace(new, given_back=True))
        return ""
    if not new.provider_id:
        return _find_unused(run, new)
    if state.target - (departing := _departing(run, new)) <= state.group.min_size:
        has_room = state.target < state.group.max_size
        if departing or (has_room and any(other.detach for other in _beside(run, new))):
            return f"waiting for {new.group} to be above its minimum"
        raise _Stuck(f"{new.group} is at its minimum, so its replacement cannot go")
    if node := run.node_with(new.provider_id):
        return _retire_unused(run, new, node)
    removal = RemoveUnregistered(new.group, new.provider_id)
    last = run.action_for(removal)
    if last and last.outcome is Outcome.FAILED:
        raise _Stuck(last.message)
    if run.polled_after(last):
        run.intents.append(removal)
    return f"terminating the unused replacement {new.provider_id}"


def _find_unused(run: Run, new: Replacement) -> str:
    """Its name is written down before it is removed, so that no second machine ever is."""
    state, situation = run.group(new.group), run.situation
    taken = {other.provider_id for other in run.replacements}
    nodes = sorted(
        newcomers(run, new),
        key=lambda node: (is_serving(run, node), len(reschedulable_pods(situation, node.key))),
    )
    unregistered = [one for one in state.unregistered if one not in taken]
    unused = [*unregistered, *(node.provider_id for node in nodes)]
    if state.shortfall and state.target > state.group.min_size:
        cancel = CancelUnmet(new.group)
        last = run.action_for(cancel)
        untried = last is None or (last.outcome and ended_at(last) < new.since)
        if state.launches.unmet and untried and cancel not in run.under_way():
            run.intents.append(cancel)
        return f"waiting for {new.group} to launch or cancel a machine"
    run.change(new, replace(new, provider_id="".join(unused[:1]), given_back=not unused))
    return ""


def _retire_unused(run: Run, new: Replacement, node: Node) -> str:
    """It is nothing but spare capacity now, so scale-down's rules protect its pods."""
    situation, budgets = run.situation, run.context.budgets.pods
    last = last_drain(run, node)
    if last and has_failed(last):
        raise _Stuck(f"{node.key} could not be retired: {last.message}")
    if situation.fleet.state_of(node.key) is NodeState.LEAVING:
        return f"waiting for {node.key} to go"
    pods = reschedulable_pods(situation, node.key)
    if pods and (unsafe := run.context.unsafe):
        return f"waiting while {unsafe.message}"
    blockers = filter(None, (pod_blocker(situation, budgets, pod) for pod in pods))
    protection = _protection(situation, node)
    if keep := protection or next(blockers, None) or budgets.exhausted(pods):
        raise _Stuck(f"{node.key} is in use: {keep.message}")
    if run.context.mover.vacate([node.key], under_way=True):
        raise _Stuck(f"{node.key} is in use: its pods fit on no other node")
    # It takes the place in the budgets that admission gave to the old node.
    request, usual = run.disruption.request, drain_rules(situation, empty=False)
    why = f"request {request.key if request else run.disruption.id} did not use it"
    where, rules = (
        (node.key, node.uid, node.provider_id),
        patient_drain_rules(situation, usual.timeout),
    )
    run.intents.append(Retire(*where, new.group, run.disruption.cause, why, rules))
    return f"removing the unused replacement {node.key}"


def _leave(run: Run, new: Replacement, why: str) -> None:
    name = new.old.name
    left = f"{name} goes on serving outside {new.group}"
    note = f"{left if new.detach else f'the replacement of {name} stays'}: {why}"
    run.change(new, None)
    failure = (*run.progress.failure, note)[:_NOTES_KEPT]
    run.progress = replace(run.progress, failure=failure)
