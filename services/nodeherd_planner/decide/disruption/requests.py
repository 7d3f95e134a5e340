"""A CycleNodeRequest selects nodes, stores its disruption's progress, and reports on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec

from nodeherd.model.actions import Intent
from nodeherd.model.cycling import (
    HOME_GROUP,
    PROGRESS_VERSION,
    CycleRequest,
    CyclopsLock,
    NodePhase,
    NodeReport,
    OldNode,
    Phase,
    Progress,
    RequestStatus,
    Stage,
)
from nodeherd.model.cycling_actions import DeleteRequest, UpdateRequest
from nodeherd.model.cycling_faults import request_faults
from nodeherd.model.cycling_spec import WAIT, WHOLE_GROUP, RequestSpec
from nodeherd.model.disrupt_memory import Expectation
from nodeherd.model.groups import CloudPoll
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.context import (
    Context,
    Disruption,
    Failure,
    Output,
    ReplacePolicy,
)
from nodeherd_planner.decide.disruption.drains import Drain
from nodeherd_planner.decide.disruption.machine.readiness import are_healthy
from nodeherd_planner.decide.disruption.machine.run import Run, listing
from nodeherd_planner.decide.disruption.stops import handover, is_blind
from nodeherd_planner.decide.expectations import LOST_AFTER, still_expected
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation

# A step's progress publishes no event.
_WHILE_RUNNING = 2.0
# A Node's creation time is cut to the second.
_CREATION_SLACK = 1.0
_LINES_SHOWN = 5


def may_write(situation: Situation) -> bool:
    """Beside Cyclops, nodeherd touches a request only to roll its own work back for a handover."""
    beside_cyclops = situation.snapshot.records[CyclopsLock] and not handover(situation)
    cannot = beside_cyclops or situation.preview or is_blind(situation)
    return situation.policy.cycle.cycling and not cannot


def load(situation: Situation, policies: Mapping[Cause, ReplacePolicy]) -> Iterator[Disruption]:
    ending = handover(situation)
    for request in _in_order(situation):
        status = request.standing
        # After a handover, a new request is for whoever comes next.
        if status.phase.is_final or (ending and not request.held):
            continue
        progress = status.progress or Progress(PROGRESS_VERSION)
        if status.phase is not Phase.HEALING:
            progress = msgspec.structs.replace(progress, failure=())
        faults = request.fault or "; ".join(request_faults(request.name, request.spec))
        # A newer release's request waits for that release, unless a person wants it ended.
        waits = request.newer and not (request.stopped or ending)
        about = request.uid, Cause.CYCLED, f"request {request.key} cycles it", status.nodes
        yield Disruption(
            *about,
            since=request.created_at,
            progress=progress,
            policy=policies[Cause.CYCLED],
            request=request,
            stopped=faults or request.stopped or ending,
            active=may_write(situation) and not (waits or _last_write(situation, request)),
        )


def save(context: Context) -> Output:
    situation, expected = context.situation, {}
    tidies = may_write(situation) and not situation.snapshot.records[CyclopsLock]
    writes = list(_clean_up(situation)) if tidies else []
    ours = [(one, one.request) for one in context.disruptions.values() if one.request]
    for one, request in ours:
        if one.active and (status := _status(context, one, request)) != request.standing:
            writes.append(UpdateRequest(request.key, request.resource_version, status, one.discard))
    intents: list[Intent] = []
    for request in _in_order(situation):
        if last := _last_write(situation, request):
            expected[request.key] = last
        elif write := next((one for one in writes if one.request == request.key), None):
            intents.append(write)
            expected[request.key] = Expectation(request.resource_version, situation.now)
    wake_times = [situation.now + _WHILE_RUNNING] if ours else []
    return Output(intents=intents, wake_times=wake_times, expected=expected)


def _in_order(situation: Situation) -> list[CycleRequest]:
    requests = situation.snapshot.records[CycleRequest].values()
    ordered = sorted(requests, key=lambda one: (one.created_at, one.key))
    return ordered if situation.policy.cycle.cycling else []


def _last_write(situation: Situation, request: CycleRequest) -> Expectation | None:
    deleting = request.standing.phase.is_final and not request.held
    return still_expected(
        situation,
        situation.memory.disrupt.expected.get(request.key),
        request.resource_version,
        lambda one: isinstance(one, UpdateRequest | DeleteRequest) and one.request == request.key,
        situation.policy.cycle.delete_cnr_requeue if deleting else LOST_AFTER,
    )


def _clean_up(situation: Situation) -> Iterator[UpdateRequest | DeleteRequest]:
    """A success supersedes the failures before it."""
    policy, requests = situation.policy.cycle, _in_order(situation)
    succeeded_at = {
        (one.namespace, one.spec.groups): one.created_at
        for one in requests
        if one.standing.phase is Phase.SUCCESSFUL
    }
    for request in requests:
        phase, created_at = request.standing.phase, request.created_at
        superseded = created_at < succeeded_at.get((request.namespace, request.spec.groups), 0)
        expired = policy.delete_cnr and situation.now >= created_at + policy.delete_cnr_expiry
        if phase.is_final and request.held:
            # Someone else ended it. Writing it as it is takes our finalizer off.
            yield UpdateRequest(request.key, request.resource_version, request.standing)
        elif (phase is Phase.FAILED and superseded) or (phase is Phase.SUCCESSFUL and expired):
            yield DeleteRequest(request.key, request.uid)


def _status(context: Context, disruption: Disruption, request: CycleRequest) -> RequestStatus:
    replacements = tuple(
        msgspec.structs.replace(one, report=_report(context.drains.get(one.old.name)))
        for one in disruption.replacements
    )
    progress = msgspec.structs.replace(disruption.progress, replacements=replacements)
    disruption = replace(disruption, progress=progress)
    if request.standing.progress is None and not progress.failure:
        return RequestStatus(Phase.PENDING, "checking the request", progress=progress)
    waiting = tuple(old.name for old in context.waiting(disruption))
    cycled = sum(context.node_of(old) is None for old in disruption.nodes)
    phase, message = _phase(context, disruption, request)
    return RequestStatus(phase, message, disruption.nodes, waiting, cycled, progress)


def _phase(context: Context, disruption: Disruption, request: CycleRequest) -> tuple[Phase, str]:
    replacements, waits_for = disruption.replacements, disruption.waits_for
    if failure := disruption.progress.failure:
        message = "; ".join(filter(None, (*failure, waits_for)))
        return Phase.HEALING if disruption.undoing else Phase.FAILED, message
    if request.standing.phase is Phase.PENDING:
        chosen = f"nodes to cycle: {len(disruption.nodes)}"
        return (Phase.PENDING, waits_for) if waits_for else (Phase.INITIALISED, chosen)
    if not replacements and context.waiting(disruption):
        return Phase.INITIALISED, waits_for or "picking the next nodes"
    if not replacements:
        return Phase.SUCCESSFUL, f"nodes cycled: {len(disruption.nodes)}"
    waits = {one.nodes[0].name: "tainting it" for one in context.admitted if one.drains_at_once}
    waits |= {one.nodes[0].name: keep.message for one, keep in context.deferred}
    lines = []
    for one in replacements:
        verdict = context.verdicts.get(name := one.old.name)
        doing = "tainting it" if name in context.drains else verdict.message if verdict else ""
        if one.stage is Stage.READY and one.since < context.situation.now:
            lines.append(
                f"{name}: {one.report.waits_for if one.report else waits.get(name, doing)}"
            )
    if awaiting := [one.old.name for one in replacements if one.stage is not Stage.READY]:
        buying = waits_for or f"buying replacements for {listing(awaiting)}"
        return Phase.SCALING_UP, "; ".join((buying, *lines[:_LINES_SHOWN]))
    marked = all(one.report for one in replacements)
    message = "; ".join(lines[:_LINES_SHOWN]) or "the replacements are Ready"
    return Phase.WAITING_TERMINATION if marked else Phase.CORDONING, message


def _report(drain: Drain | None) -> NodeReport | None:
    if drain is None or (mark := drain.mark) is None or (cycle := drain.intent.cycle) is None:
        return None
    doing = drain.action.message if drain.action else ""
    if mark.terminating:
        phase, doing = NodePhase.TERMINATING, "waiting for its machine to end"
    elif not mark.preparing:
        phase = NodePhase.DRAINING
        doing = f"waiting for {drain.waits_for}" if drain.waits_for else "draining"
    elif mark.checks_passed < len(cycle.checks):
        phase = NodePhase.PENDING
    else:
        waits = cycle.settings.method == WAIT
        phase = NodePhase.WAITING_PODS if waits else NodePhase.REMOVING_LABELS
    return NodeReport(phase, doing, mark.tainted_at, mark.tainted_at + mark.intent.rules.timeout)


def select_nodes(run: Run, request: CycleRequest) -> None:
    """Checks a Pending request against the cluster, and fixes the list of nodes that it cycles."""
    run.waits_for = why_not_its_turn(run, request) or run.pause or _unpolled(run, request.spec)
    if not run.waits_for:
        chosen = _chosen(request.spec, _selected(run, request.spec))
        nodes = [run.situation.snapshot.records[Node][old.name] for old in chosen]
        if are_healthy(run, nodes, patient=False):
            run.disruption = replace(run.disruption, nodes=tuple(chosen))
        else:
            run.waits_for = "running the initial health checks"


def why_not_its_turn(run: Run, own: CycleRequest) -> str:
    for state in map(run.group, own.spec.groups):
        if state.group.updating:
            return f"waiting while the cloud updates {state.name}"
        if state.group.cannot_cycle:
            raise Failure(f"group {state.name} cannot be cycled: {state.group.cannot_cycle}")
    for key, other in sorted(run.situation.snapshot.records[CycleRequest].items()):
        overlaps = not set(other.spec.groups).isdisjoint(own.spec.groups)
        shares = key != own.key and (
            overlaps or own.spec.selector == other.spec.selector == WHOLE_GROUP
        )
        older = (other.created_at, key) < (own.created_at, own.key)
        if shares and not other.standing.phase.is_final and (older or other.replacements):
            return f"waiting for request {key}" + ", which cycles the same group" * overlaps
    return ""


def _unpolled(run: Run, spec: RequestSpec) -> str:
    """A Node that has only just registered is in no group until the next poll."""
    nodes, fleet = run.situation.snapshot.records[Node], run.situation.fleet
    strangers = (name for name in spec.node_names if name in nodes and not fleet.group_of(name))
    fresh = [name for name in strangers if _is_newer_than_poll(run, nodes[name])]
    return f"waiting for a poll of the cloud to show {listing(fresh)}" if fresh else ""


def _selected(run: Run, spec: RequestSpec) -> dict[str, OldNode]:
    """The selector and the groups must agree, but for nodes that are just coming or going."""
    fleet = run.situation.fleet
    selected, outside, left_out = {}, [], []
    for name, node in sorted(run.situation.snapshot.records[Node].items()):
        state = fleet.group_of(name)
        group = state.name if state else node.annotations.get(HOME_GROUP, "")
        wanted, steady = spec.selector.selects(node.labels), fleet.state_of(name) is NodeState.READY
        if spec.selector == WHOLE_GROUP:
            wanted = group in spec.groups
        if wanted and group in spec.groups:
            selected[name] = OldNode(name, node.provider_id, group, node.internal_ip)
        elif steady and wanted and (state or not _is_newer_than_poll(run, node)):
            outside.append(name)
        elif steady and group in spec.groups:
            left_out.append(name)
    groups = listing(spec.groups)
    if outside:
        raise Failure(f"spec.selector: it selects nodes outside {groups}: {listing(outside)}")
    if left_out:
        raise Failure(f"spec.selector: it leaves out nodes of {groups}: {listing(left_out)}")
    if not selected:
        raise Failure(f"spec.selector: it selects no node of {groups}")
    return selected


def _chosen(spec: RequestSpec, selected: dict[str, OldNode]) -> list[OldNode]:
    named = set(spec.node_names)
    missing = named - selected.keys()
    if missing and not spec.validation_options.skip_missing_named_nodes:
        raise Failure(f"spec.nodeNames: not among the selected nodes: {listing(missing)}")
    return [old for name, old in selected.items() if name in named or not named]


def _is_newer_than_poll(run: Run, node: Node) -> bool:
    poll = run.situation.snapshot.records[CloudPoll].get("cloud")
    lag = run.situation.policy.health.cloud_read_lag + _CREATION_SLACK
    return poll is not None and poll.started_at < node.created_at + lag
