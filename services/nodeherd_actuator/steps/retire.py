"""Taints a node, has it drained, and terminates its machine; or puts it back as it was."""

from collections.abc import Collection

from msgspec.structs import replace

from nodeherd.clouds.cloud import LiveGroup
from nodeherd.kube.cluster import LiveNode, unmark
from nodeherd.model.actions import TERMINATED, TERMINATION_REFUSED, KubeEvent, Outcome
from nodeherd.model.cycling import TERMINATE_LABEL
from nodeherd.model.durations import format_duration
from nodeherd.model.errors import Forbidden, Refused
from nodeherd.model.keys import DELAY_DELETION, RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.retirement import (
    MARK_VERSION,
    Cause,
    NewerMark,
    Retire,
    RetirementMark,
    retirement_mark,
)
from nodeherd.model.selectors import Taint
from nodeherd.operations.node_steps import TerminationRefused, marking, note_attempt
from nodeherd_actuator.steps.cycle import require_going_on
from nodeherd_actuator.steps.deleted_node import finish_without_node, release_pods
from nodeherd_actuator.steps.drain import check_group, drain
from nodeherd_actuator.steps.inform import tell
from nodeherd_actuator.steps.prepare import prepare
from nodeherd_actuator.steps.surge import restart_rollouts
from nodeherd_actuator.steps.terminate import is_terminated, terminate
from nodeherd_actuator.work import PAST_UNDOING, Done, GiveUp, Wait, Work

# A cloud controller deletes the Node of a terminated machine. After this long, we do.
_NODE_DELETION_TIMEOUT = 300.0


def advance(work: Work, retire: Retire) -> Done | Wait:
    live = _our_node(work, retire)
    mark = retirement_mark(live.node) if live else None
    if _every_attempt_was_refused(work, mark):
        # The undo that follows a refusal was interrupted.
        cause = Forbidden if work.action.denied else Refused
        raise cause(work.action.refusal or "the cloud refused the termination")
    if live is None:
        result = finish_without_node(work, retire)
        return (isinstance(result, Done) and release_pods(work, retire)) or result
    if mark is None or not mark.belongs_to(work.action.id, retire):
        return _mark_node(work, retire, live, mark)
    work.reach("marked")
    if mark.terminating:
        return _finish(work, retire, live, mark)
    return _drain_and_terminate(work, retire, live, mark)


def _drain_and_terminate(work: Work, retire: Retire, live: LiveNode, mark: RetirementMark) -> Wait:
    _require_our_format(mark)
    _confirm_cycle(work, retire)
    if work.now > mark.tainted_at + retire.rules.timeout:
        waited = format_duration(retire.rules.timeout)
        raise GiveUp(f"{retire.node} did not drain in {waited}: {work.action.message}")
    if not live.node.has_taint(RETIRING_TAINT):
        raise GiveUp(f"someone took our taint off {retire.node}")
    approval = work.lock.approval
    if approval and approval.abort_reason:
        # If a pause is the reason, this records it as one.
        work.confirm(retire.activity, retire.group)
        raise GiveUp(approval.abort_reason)
    if (settling := mark.tainted_at + retire.rules.settle - work.now) > 0:
        return Wait(settling, f"tainted {retire.node}")
    if approval is None or approval.expires_at <= work.now:
        return Wait(1.0, f"waiting for a plan to approve the drain of {retire.node}")
    if mark.preparing and retire.cycle:
        return prepare(work, retire.cycle, live, mark)
    if restart_rollouts(work, live, mark, approval.restarts):
        return Wait(0.0, f"starting the successors of the pods of {retire.node}")
    return (
        _drain(work, live, mark, approval.approved)
        or _deletion_delay(work, retire, live)
        or _end_machine(work, retire, live, mark)
    )


def _drain(
    work: Work, live: LiveNode, mark: RetirementMark, approved: Collection[str] | None
) -> Wait | None:
    """A node that is down may never end its pods, so a repair does not wait for that."""
    patience = mark.intent.rules.abandon_after
    if patience is None or live.node.ready:
        return drain(work, mark.intent, approved)
    abandoned = live.node.is_silent or work.now >= mark.tainted_at + patience
    return None if abandoned else drain(work, mark.intent, approved)


def undo(work: Work, retire: Retire, why: str) -> bool:
    live = _our_node(work, retire)
    mark = retirement_mark(live.node) if live else None
    ours = mark if mark and mark.action in (work.action.id, retire.adopts) else None
    if ours and ours.terminating and not _every_attempt_was_refused(work, ours):
        return False
    # A machine that outlives its Node is later removed as an unregistered instance.
    work.withdraw_pending_write(retire.group, retire.provider_id)
    if live and ours:
        work.lock.renew(work.now)
        unmark(work.world.cluster, live, ours)
        _tell(work, retire, f"kept the node: {why}", failed=True)
    return True


def _every_attempt_was_refused(work: Work, mark: RetirementMark | None) -> bool:
    """Only the worker that made an attempt learns its fate, and a refusal ends the action.

    So a second attempt means that the fate of the first is unknown. It shows in the mark's count,
    and in the stage `PAST_UNDOING`, which an actuator of release 0.1.0 also records first.
    """
    stages = work.action.stages
    tried_again = mark is not None and mark.terminating and mark.termination_attempts != 1
    return TERMINATION_REFUSED in stages and PAST_UNDOING not in stages and not tried_again


def _require_our_format(mark: RetirementMark) -> None:
    if isinstance(mark, NewerMark):
        raise GiveUp(f"cannot go on with {mark.intent.node}: {mark.intent.message}")


def _confirm_cycle(work: Work, retire: Retire) -> None:
    """A cycled node can wait for hours, so every step checks its request and the pauses."""
    if retire.cycle:
        require_going_on(work, retire.cycle.request, retire.cycle.request_uid)
        work.confirm(retire.activity, retire.group)


def _our_node(work: Work, retire: Retire) -> LiveNode | None:
    live = work.world.cluster.node(retire.node)
    return live if live and live.node.uid == retire.node_uid else None


def _mark_node(
    work: Work, retire: Retire, live: LiveNode, found: RetirementMark | None
) -> Done | Wait:
    """Write our mark and taint, or take over the mark of an action that the ledger lost."""
    if "marked" in work.action.stages or (retire.adopts and found is None):
        work.withdraw_pending_write(retire.group, retire.provider_id)
        return Done(f"the mark on {retire.node} is gone", Outcome.UNDONE)
    if found and found.action == retire.adopts:
        work.lock.renew(work.now)
        edit = marking(replace(found, action=work.action.id))
    elif RETIREMENT_MARK in live.node.annotations or live.node.has_taint(RETIRING_TAINT):
        return Done(f"someone else is removing {retire.node}", Outcome.UNDONE)
    else:
        _confirm_cycle(work, retire)
        work.confirm(retire.activity, retire.group)
        cycle = retire.cycle
        preparing = cycle is not None and cycle.has_preliminaries
        cordon = retire.rules.cordon and not live.node.cordoned
        labels = {TERMINATE_LABEL: cycle.request.partition("/")[2]} if cycle else {}
        mark = RetirementMark(MARK_VERSION, work.action.id, retire, work.now, cordon)
        edit = replace(
            marking(replace(mark, preparing=preparing, added_labels=tuple(labels))),
            taint=Taint(RETIRING_TAINT, "NoSchedule", str(int(work.now))),
            cordoned=cordon or None,
            labels=labels,
        )
    work.world.cluster.edit_node(live, edit)
    work.reach("marked")
    _tell(work, retire, f"removing the node: {retire.message}")
    return Wait(0.0, f"tainted {retire.node}")


def _deletion_delay(work: Work, retire: Retire, live: LiveNode) -> Wait | None:
    delays = [name for name in live.node.annotations if name.startswith(DELAY_DELETION)]
    if delays and work.reach("drained") < retire.rules.deletion_delay:
        return Wait(2.0, f"waiting for {delays[0]} to go")
    return None


def _end_machine(work: Work, retire: Retire, live: LiveNode, mark: RetirementMark) -> Wait:
    """The first attempt. If it stops short of the cloud, the mark goes back to what it was."""
    cluster = work.world.cluster
    with work.lock.group_lock(retire.group, work.now):
        group = check_group(work, retire)
        work.confirm(retire.activity, retire.group)
        # The fence: a worker that stalled above finds that an undo has changed the Node.
        noted = note_attempt(cluster, live, mark)

        def take_back() -> None:
            work.lock.renew(work.now)
            cluster.edit_node(noted, marking(mark))

        try:
            late_pod = _drain(work, live, mark, approved=())
            if late_pod is None:
                return _terminate(work, retire, group)
        except GiveUp:
            take_back()
            raise
        take_back()
        return late_pod


def _finish(work: Work, retire: Retire, live: LiveNode, mark: RetirementMark) -> Wait:
    if TERMINATED not in work.action.stages:
        with work.lock.group_lock(retire.group, work.now):
            return _try_again(work, retire, live, mark)
    waited = work.reach(TERMINATED)
    # A Node that is deleted and still listed has a finalizer, which may be Cyclops's.
    overdue = live.node.deleting or waited > _NODE_DELETION_TIMEOUT
    # The pods of a repaired node may be waiting to start again.
    overdue |= retire.cause is Cause.UNHEALTHY
    if overdue and work.world.cloud.look(retire.group).instance(retire.provider_id) is None:
        work.world.cluster.delete_node(live.node)
    return Wait(min(max(waited / 2, 0.5), 15.0), f"terminated {retire.node}")


def _try_again(work: Work, retire: Retire, live: LiveNode, mark: RetirementMark) -> Wait:
    """An earlier attempt may have succeeded, or may yet, so the node can never serve again."""
    work.reach(PAST_UNDOING)
    if is_terminated(work.lock.target(retire.group), retire.provider_id):
        work.reach(TERMINATED)
        return Wait(0.5, f"terminated {retire.node}")
    group = work.world.cloud.look(retire.group)
    if group.holds(retire.provider_id) or retire.detached:
        # A pod that has landed despite the taint is evicted without approval.
        if wait := _drain(work, live, mark, approved=None):
            return wait
        work.confirm(retire.activity, retire.group)
        note_attempt(work.world.cluster, live, mark)
    try:
        return _terminate(work, retire, group)
    except TerminationRefused as error:
        _tell(work, retire, f"the node stays out of service: {error}", failed=True)
        raise


def _terminate(work: Work, retire: Retire, group: LiveGroup) -> Wait:
    terminate(work, group, retire.provider_id, retire.activity, detached=retire.detached)
    work.reach(TERMINATED)
    return Wait(0.5, f"terminated {retire.node}")


def _tell(work: Work, retire: Retire, message: str, *, failed: bool = False) -> None:
    reason = "ScaleDownFailed" if failed else "ScaleDown"
    tell(work, KubeEvent("Node", retire.node, retire.node_uid, reason, message, warning=failed))
