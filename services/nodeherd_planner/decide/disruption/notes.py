"""Adds to the nodes' verdicts what is true of them whichever method decided."""

from msgspec.structs import replace

from nodeherd.model.durations import format_instant
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.disruption.context import Context
from nodeherd_planner.decide.disruption.drains import unevicted_pods
from nodeherd_planner.decide.disruption.observers import why_outdated
from nodeherd_planner.decide.fleet import NodeState

_WHAT_HAPPENS_NEXT = (
    "Kubernetes evicts its pods, by default after 5 minutes, and scale-down then removes it. "
    "--repair-after would replace it sooner"
)


def with_notes(context: Context) -> tuple[NodeVerdict, ...]:
    situation, verdicts = context.situation, dict(context.verdicts)
    # The moves come last, since a later proposal may have moved the same pods on.
    proposals = (*context.admitted, *(one for one, _ in context.deferred))
    for name in (*(one.name for p in proposals for one in p.nodes), *context.memory.making_room):
        verdicts[name] = replace(verdicts[name], moves=context.mover.destinations_from(name))
    if not situation.policy.disruption.repair_after:
        for name in situation.fleet.nodes_in(NodeState.UNREADY):
            verdicts[name] = _not_ready(situation.snapshot.records[Node][name], verdicts[name])
    if situation.policy.disruption.surge_lone_replicas:
        going = [one for one in verdicts.values() if one.outcome is NodeOutcome.REMOVE]
        verdicts |= {one.node: _lone_replicas(context, one) for one in going}
    for name, why in why_outdated(situation, context.memory.cycle).items():
        verdicts[name] = replace(verdicts[name], outdated=why)
    return tuple(verdicts[name] for name in situation.snapshot.node_names())


def _not_ready(node: Node, verdict: NodeVerdict) -> NodeVerdict:
    if node.ready or verdict.outcome is NodeOutcome.REMOVE:
        return verdict
    fact = f"it has been NotReady since {format_instant(node.ready_changed_at)}"
    if verdict.reason in (NodeReason.BUSY, NodeReason.NO_PLACE_TO_MOVE_PODS):
        message = f"{fact}. {_WHAT_HAPPENS_NEXT}"
        return replace(verdict, reason=NodeReason.NOT_READY, message=message, blocker="", remedy="")
    return replace(verdict, message=f"{fact}; {verdict.message}")


def _lone_replicas(context: Context, verdict: NodeVerdict) -> NodeVerdict:
    surges, notes = context.budgets.pods.surges, [verdict.message]
    for pod in unevicted_pods(context.situation, verdict.node):
        if why := surges.why_not(pod):
            notes.append(f"pod {pod.key} is evicted: {why}")
        elif context.situation.preview and surges.deployment_for(pod):
            notes.append(f"the successor of pod {pod.key} starts first")
    return replace(verdict, message="; ".join(notes))
