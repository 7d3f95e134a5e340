"""CordoningNode and WaitingTermination: old nodes leave by the one retirement."""

from msgspec.structs import replace

from nodeherd.model.actions import PAUSED, Action, Outcome
from nodeherd.model.cycling import WAITING_TAINT, NodePhase, NodeReport, Stage, Swap
from nodeherd.model.cycling_spec import WAIT, CycleRules
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Cause, DrainRules, Retire
from nodeherd_planner.decide.cycle.course import Course, Failure
from nodeherd_planner.decide.cycle.replacements import is_serving, unpair
from nodeherd_planner.decide.disruption.retirements import Retirement, drain_rules, ended_at
from nodeherd_planner.decide.fleet import NodeState

# The longest that a drain waits for the soft taints to show.
_SOFT_TAINT_WAIT = 15.0
# After an undo, the mirror may go on showing the taint for a moment.
_AFTER_UNDO = 2.0


def drop_finished(course: Course) -> None:
    for swap in course.swaps:
        if swap.stage is not Stage.NOTED and course.node_of(swap.old) is None:
            course.change(swap, None)
            if swap.detach:
                course.discard.append(swap.old.provider_id)


def retire_old_nodes(course: Course) -> list[str]:
    """Returns a line on each node that has its replacement."""
    lines = []
    for swap in course.swaps:
        if swap.stage is not Stage.READY or not (node := course.node_of(swap.old)):
            continue
        if retirement := course.oversight.retirements.get(node.key):
            report = _report(course, retirement)
            course.change(swap, replace(swap, report=report))
            lines.append(f"{node.key}: {report.waits_for if report else 'tainting it'}")
        else:
            lines.append(f"{node.key}: {_start(course, swap, node)}")
    return lines


def last_retirement(course: Course, node: Node) -> Action | None:
    return course.action(
        lambda i: isinstance(i, Retire) and (i.node, i.node_uid) == (node.key, node.uid)
    )


def has_failed(action: Action) -> bool:
    """One that a pause undid, or that never touched its node, may simply be tried again."""
    undone = action.outcome is Outcome.UNDONE and "marked" in action.stages
    return action.outcome is Outcome.FAILED or (undone and PAUSED not in action.stages)


def retire(course: Course, node: Node, group: str, why: str, cycle: CycleRules | None) -> None:
    """Pods get their whole grace period, and only the time-out for the node limits a refusal."""
    usual = drain_rules(course.situation, empty=False)
    timeout = cycle.settings.timeout if cycle else usual.timeout
    rules = DrainRules(
        settle=usual.settle,
        timeout=timeout or course.policy.default_cns_cycling_expiry,
        evict_daemons=False,
        deletion_delay=usual.deletion_delay,
    )
    course.do(
        Retire(node.key, node.uid, node.provider_id, group, Cause.CYCLED, why, rules, cycle=cycle)
    )


def pods_fit_elsewhere(course: Course, node: Node) -> bool:
    mover = course.oversight.mover
    before = mover.simulation.mark()
    stranded = mover.attempt([node.key]).stranded
    mover.simulation.rollback(before)
    return not stranded


def _start(course: Course, swap: Swap, node: Node) -> str:
    last = last_retirement(course, node)
    if last and last.created_at >= swap.since and has_failed(last):
        blocked = swap.report and swap.report.waits_for not in last.message
        held = f" (it was {swap.report.waits_for})" if swap.report and blocked else ""
        raise Failure(f"{node.key} could not be retired: {last.message}{held}")
    if obstacle := course.hold or _obstacle(course, swap, node, last):
        course.change(swap, replace(swap, report=None))
        return obstacle
    if not is_serving(course, course.node_with(swap.replacement)):
        unpair(course, swap)
        return "its replacement is no longer Ready"
    request, spec = course.request, course.spec
    cycle = CycleRules(
        request.key,
        request.uid,
        spec.cycle_settings,
        () if spec.skip_pre_termination_checks else spec.pre_termination_checks,
        swap.detach,
        course.policy.unhealthy_pod_termination_after or None,
    )
    course.oversight.node_budget.take(swap.group)
    retire(course, node, swap.group, f"request {request.key} cycles it", cycle)
    return "tainting it"


def _obstacle(course: Course, swap: Swap, node: Node, last: Action | None) -> str:
    state = course.group(swap.group)
    if last and course.now < ended_at(last) + _AFTER_UNDO:
        course.wake_at(ended_at(last) + _AFTER_UNDO)
        return last.message
    if course.situation.fleet.state_of(node.key) is NodeState.LEAVING:
        return "something else is removing it"
    if state.group.updating:
        return f"waiting while the cloud updates {state.name}"
    if keep := course.oversight.node_budget.refuses([swap.group]):
        course.wake_at(keep.until or course.now)
        return keep.message
    others = filter(None, map(course.node_of, course.waiting))
    if course.now < swap.since + _SOFT_TAINT_WAIT and not all(
        other.has_taint(WAITING_TAINT) for other in others
    ):
        course.wake_at(swap.since + _SOFT_TAINT_WAIT)
        return "steering its pods away from the nodes that are still to go"
    # Other pods may have taken the replacement, and scale-up bought another node for that.
    patient = course.now < swap.since + course.policy.cnr_scale_up_limit
    if patient and (state.on_their_way or state.starting) and not pods_fit_elsewhere(course, node):
        return "waiting for room for its pods, which is on its way"
    return ""


def _report(course: Course, retirement: Retirement) -> NodeReport | None:
    mark, cycle = retirement.mark, retirement.intent.cycle
    if mark is None or cycle is None:
        return None
    doing = retirement.action.message if retirement.action else ""
    if mark.terminating:
        phase, doing = NodePhase.TERMINATING, "waiting for its machine to end"
    elif not mark.preparing:
        blocker = course.oversight.waits.get(retirement.node.key)
        phase, doing = NodePhase.DRAINING, f"waiting for {blocker}" if blocker else "draining"
    elif mark.checks_passed < len(cycle.checks):
        phase = NodePhase.PENDING
    else:
        waits = cycle.settings.method == WAIT
        phase = NodePhase.WAITING_PODS if waits else NodePhase.REMOVING_LABELS
    return NodeReport(phase, doing, mark.tainted_at, mark.tainted_at + mark.intent.rules.timeout)
