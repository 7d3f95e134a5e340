"""Replaces the nodes that a CycleNodeRequest selects, a batch at a time."""

import msgspec

from nodeherd.model.cycling import WAITING_TAINT, CycleRequest, OldNode, Phase, Stage
from nodeherd.model.cycling_spec import CycleRules
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import DO_NOT_DISRUPT, ZONE
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Cause, RetirementMark
from nodeherd_planner.decide.disruption.blockers import do_not_disrupt, node_protection
from nodeherd_planner.decide.disruption.context import (
    Context,
    Disruption,
    Failure,
    Method,
    Output,
    ReplacePolicy,
)
from nodeherd_planner.decide.disruption.drains import (
    SOFT_TAINT_WAIT,
    Drain,
    DrainPolicy,
    running_job,
    unevicted_pods,
)
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.machine import (
    Run,
    new_replacement,
    patient_drain_rules,
    run_each,
)
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets
from nodeherd_planner.decide.disruption.pods import reschedulable_pods
from nodeherd_planner.decide.disruption.proposals import Candidate, Proposal
from nodeherd_planner.decide.disruption.requests import select_nodes, why_not_its_turn
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.situation import Situation

# Keeps a request's progress well inside the 256 KiB that annotations may take.
MOST_AT_ONCE = 200


def propose(context: Context) -> Output:
    return run_each(context, _step)


def _step(run: Run) -> None:
    request = run.disruption.request
    if request is None or request.standing.progress is None or run.progress.failure:
        return
    if request.standing.phase is Phase.PENDING:
        select_nodes(run, request)
        return
    # Batches overlap once half is done, so that one slow node does not hold up the rest.
    most, drains = min(concurrency(run, request), MOST_AT_ONCE), run.context.drains
    draining = (drains.get(one.old.name) for one in run.replacements)
    overlaps = all(drain and not drain.terminating for drain in draining)
    unchanged = run.replacements == request.replacements
    waiting = run.context.waiting(run.disruption)
    if waiting and unchanged and overlaps and len(run.replacements) <= most // 2:
        obstacle = run.blocked or why_not_its_turn(run, request)
        run.waits_for = obstacle or _pick(run, waiting, most - len(run.replacements))


def concurrency(run: Run, request: CycleRequest) -> int:
    asked = request.spec.cycle_settings.concurrency
    return asked if asked > 0 else len(run.disruption.nodes)


def _pick(run: Run, waiting: list[OldNode], most: int) -> str:
    """Returns why no node can be picked, if none can."""
    fleet, budgets, refusals = run.situation.fleet, run.context.budgets.copy(), []
    members_wait = bool(run.replacements) or any(fleet.group_of(old.name) for old in waiting)

    def order(old: OldNode) -> tuple[bool, bool, str]:
        """Unready nodes first, since they serve no one."""
        ready = fleet.state_of(old.name) is NodeState.READY
        return fleet.group_of(old.name) is None, ready, old.name

    for old in sorted(waiting, key=order):
        if len(run.proposals) == most:
            break
        proposal = _proposal(run, old, members_wait)
        if keep := proposal.not_yet or budgets.refuses(proposal):
            refusals.append(keep.message)
            run.wake_times.append(keep.until or run.now)
        else:
            budgets.spend(proposal)
            run.proposals.append(proposal)
    return "" if run.proposals else refusals[0]


def _proposal(run: Run, old: OldNode, members_wait: bool) -> Proposal:
    situation, state = run.situation, run.group(old.node_group_name)
    candidate = Candidate(situation.snapshot.records[Node][old.name], state, [])
    new, wait = new_replacement(situation, candidate, 0, state.name), None
    new = msgspec.structs.replace(new, old=old)
    if situation.fleet.state_of(old.name) in (NodeState.LEAVING, NodeState.INTERRUPTED):
        wait = _wait(f"waiting for {old.name}, which is leaving already")
    elif old.name in run.context.unrecovered:
        wait = run.context.unrecovered[old.name]
    elif state.group.can_detach is None:
        wait = _wait("waiting for the watcher to be upgraded")
    elif situation.fleet.group_of(old.name):
        new = msgspec.structs.replace(new, detach=_must_detach(run, state))
        # Creation times are cut to the second, so a replacement must come in a later one.
        if run.now < (until := new.newer_than + 1):
            wait = _wait(f"waiting for {state.name}, which has just gained a node", until)
    elif run.was_detached(old):
        # An earlier request left it detached, so its group has a node for it already.
        new = msgspec.structs.replace(new, stage=Stage.BOUGHT, newer_than=0.0, detach=True)
        wait = _wait(f"{old.name} is detached already, and goes last") if members_wait else None
    else:
        raise Failure(f"{old.name} has left group {state.name}, so it is left alone")
    why = Cause.CYCLED, NodeReason.RETIRING, run.disruption.message
    return Proposal(*why, [candidate], [new], wait, run.disruption.id)


def _must_detach(run: Run, state: GroupState) -> bool:
    """Detaching drops a node from its group's load balancers, so growing is preferred.

    A group launches into its emptiest zone, so only detaching steers a launch to the node's own.
    """
    group = state.group
    surplus = sum(one.group == state.name and not one.detach for one in run.replacements)
    full = state.target - surplus >= group.max_size
    wanted = full or state.spans_zones or not run.situation.policy.up.scaling
    # Attaching needs room below the maximum, and removing the replacement room above the minimum.
    if wanted and group.can_detach and group.min_size < group.max_size:
        return True
    if full:
        cause = "that is its minimum too, so it" if group.can_detach else "its cloud"
        raise Failure(
            f"group {state.name} is at its maximum of {group.max_size}, and {cause} "
            "cannot take a detached machine back: raise the maximum, and retry"
        )
    return False


def _propose_drain(context: Context, disruption: Disruption, node: Node) -> Proposal | Keep:
    situation, request = context.situation, disruption.request
    (new,) = (one for one in disruption.replacements if one.old.name == node.key)
    state, (flag, limit) = situation.fleet.groups[new.group], _timeout(situation)
    if situation.fleet.state_of(node.key) is NodeState.LEAVING:
        return _wait("something else is removing it")
    if keep := context.unrecovered.get(node.key):
        return keep
    if state.group.updating:
        return _wait(f"waiting while the cloud updates {state.name}")
    others = filter(None, map(context.node_of, context.waiting(disruption)))
    until = new.since + SOFT_TAINT_WAIT
    if situation.now < until and not all(other.has_taint(WAITING_TAINT) for other in others):
        return _wait("steering its pods away from the nodes that are still to go", until)
    patient = situation.now < new.since + limit
    if lack := _lack_in_its_zone(context, state, node, new.provider_id):
        if not patient:
            raise Failure(f"waited {format_duration(limit)} ({flag}) for {lack}")
        return _wait(f"waiting for {lack}", new.since + limit)
    # Other pods may have taken the replacement, and scale-up bought another node for that.
    if patient and state.growing and not context.mover.fits_elsewhere(node.key):
        return _wait("waiting for room for its pods, which is on its way")
    assert request is not None
    spec, force_after = request.spec, situation.policy.cycle.unhealthy_pod_termination_after or None
    checks = () if spec.skip_pre_termination_checks else spec.pre_termination_checks
    return Proposal(
        Cause.CYCLED,
        NodeReason.RETIRING,
        disruption.message,
        [Candidate(node, state, reschedulable_pods(situation, node.key))],
        part_of=disruption.id,
        rules=patient_drain_rules(situation, spec.cycle_settings.timeout),
        cycle=CycleRules(
            request.key, request.uid, spec.cycle_settings, checks, new.detach, force_after
        ),
    )


def _lack_in_its_zone(context: Context, state: GroupState, node: Node, replacement: str) -> str:
    """What a node's zone would be left without, if its replacement came up in another."""
    nodes, zone = context.situation.snapshot.records[Node], node.labels.get(ZONE)
    if not state.spans_zones or zone not in state.group.zones:
        return ""
    serving = (nodes[name] for name in state.nodes if name not in state.states and name != node.key)
    zones = {other.provider_id: other.labels.get(ZONE) for other in serving}
    new_zone = zones.pop(replacement, None)
    # The cloud chooses among empty zones, so a group with few nodes may trade one for another.
    if zone not in (new_zone, *zones.values()) and new_zone in zones.values():
        return f"another node of {state.name} in {zone}"
    fits = new_zone == zone or context.mover.fits_elsewhere(node.key)
    return "" if fits else f"room for its pods, as its replacement is not in {zone}"


def _wait(message: str, until: float | None = None) -> Keep:
    return Keep(NodeReason.SPARED, message, until=until)


def _timeout(situation: Situation) -> tuple[str, float]:
    return "--cnr-scale-up-limit", situation.policy.cycle.cnr_scale_up_limit


def _spare(disruption: Disruption) -> tuple[Keep, Keep]:
    request = f"request {disruption.request.key if disruption.request else disruption.id}"
    return _wait(f"{request} is replacing it"), _wait(f"it is a fresh replacement, of {request}")


def _unevictable_pod(situation: Situation, budgets: PodBudgets, drain: Drain) -> Keep | None:
    return next(filter(None, map(budgets.forbids, unevicted_pods(situation, drain.node.key))), None)


def _annotated_node(_situation: Situation, _budgets: PodBudgets, drain: Drain) -> Keep | None:
    keep = node_protection(drain.node, [DO_NOT_DISRUPT])
    return keep and _wait(f"the node to lose its annotation {DO_NOT_DISRUPT}")


def _annotated_pod(situation: Situation, _mark: RetirementMark, pod: Pod) -> Keep | None:
    keep = do_not_disrupt(pod, situation.now)
    return keep and _wait(f"pod {pod.key}, which has {DO_NOT_DISRUPT}", keep.until)


METHOD = Method(
    propose,
    (Cause.CYCLED,),
    DrainPolicy((_unevictable_pod,), (_annotated_node,), (running_job, _annotated_pod), False),
    ReplacePolicy(True, _timeout, _propose_drain, _spare),
)
