"""Repair: replaces the nodes that stay not Ready, or keep a condition of --repair-condition.

It launches nothing itself. Once a node is tainted, the grow scope buys for its pods, from whichever
group can serve them. So a repair also works in a group that is at its maximum, or out of stock.
"""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from nodeherd.model.actions import KubeEvent, Report
from nodeherd.model.disrupt_memory import Repairs
from nodeherd.model.durations import format_instant
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Cause, DrainRules, Retire
from nodeherd_planner.decide.displaced import in_repair
from nodeherd_planner.decide.disruption.blockers import (
    do_not_disrupt,
    local_volume_on,
    local_volumes,
    node_protection,
    not_safe_to_evict,
    pod_blocker,
)
from nodeherd_planner.decide.disruption.context import Context, Method, Output
from nodeherd_planner.decide.disruption.drains import (
    Drain,
    DrainPolicy,
    drain_rules,
    ended_drains,
    unmanaged_group,
)
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.machine import spared_nodes
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets
from nodeherd_planner.decide.disruption.pods import ends_with_node, needs_room, reschedulable_pods
from nodeherd_planner.decide.disruption.proposals import Candidate, Proposal
from nodeherd_planner.decide.disruption.stops import (
    backed_off,
    scaling_stopped,
    termination_backoff,
)
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.fleet.node_states import is_terminating
from nodeherd_planner.decide.situation import Situation

# When more than one node in so many is unhealthy, the cause is unlikely to be in the machines.
_ONE_IN = 5
# A node that falls ill within this long of a repair's buying it has the same illness, most likely.
_RELAPSE_WITHIN = 3600.0


class _Symptom(NamedTuple):
    since: float
    fact: str

    def __str__(self) -> str:
        return f"it has {self.fact} since {format_instant(self.since)}"


def propose(context: Context) -> Output:
    situation, memory = context.situation, context.memory
    if not situation.policy.disruption.repair_after:
        return Output(memory=replace(memory, not_repaired={}))
    sick, repairs = _sick_nodes(situation), _follow_repairs(situation)
    busy = {*context.verdicts, *spared_nodes(context)} if sick else set()
    budgets, ended = context.budgets.copy(), ended_drains(situation)
    proposals, kept, reported, going = [], {}, {}, []
    for name, symptom in sick.items():
        if name in busy or not (group := situation.fleet.group_of(name)):
            continue
        node = situation.snapshot.records[Node][name]
        one = Candidate(node, group, reschedulable_pods(situation, name))
        due_at = _due_at(situation, repairs, node, symptom)
        if situation.now < due_at and not _too_many(situation, node, sick):
            message = f"{symptom}, and is to be repaired at {format_instant(due_at)}"
            kept[name] = Keep(NodeReason.NOT_READY, message, until=due_at)
        elif keep := _why_spared(situation, node, sick):
            kept[name] = replace(keep, message=f"{symptom}, and is not repaired: {keep.message}")
            reported[name] = keep.reason
            if node.ready and keep.reason is NodeReason.TOO_MANY_UNREADY:
                # This reason leaves scale-down free to take a node that works and is not needed.
                kept[name] = replace(kept[name], reason=NodeReason.NOT_READY)
        else:
            wait = backed_off(situation, ended.get((name, node.uid)))
            wait = wait or termination_backoff(situation, group.name)
            # While a node works, its pods are worth as much as any others.
            wait = wait or (budgets.pods.exhausted(one.pods) if node.ready else None)
            why = Cause.UNHEALTHY, NodeReason.UNHEALTHY, str(symptom)
            proposals.append(Proposal(*why, [one], not_yet=wait, rules=_rules(situation, node)))
            if not (wait or context.blocked or budgets.refuses(proposals[-1])):
                budgets.spend(proposals[-1])
                going.append(one)
    events = tuple(
        KubeEvent("Node", n, _uid(situation, n), "NotRepaired", kept[n].message, warning=True)
        for n, reason in reported.items()
        if memory.not_repaired.get(n) != reason
    )
    return Output(
        proposals,
        kept,
        intents=[Report(events)] if events else [],
        memory=replace(memory, repairs=repairs, not_repaired=reported),
        bought=_reserve_room(context, going),
    )


def _uid(situation: Situation, name: str) -> str:
    return situation.snapshot.records[Node][name].uid


def _symptom(situation: Situation, node: Node) -> _Symptom | None:
    found = [] if node.ready else [_Symptom(node.ready_changed_at, "been NotReady")]
    for condition in situation.policy.disruption.repair_condition:
        if condition in node.conditions:
            found.append(_Symptom(node.conditions[condition], f"had the condition {condition}"))
    return min(found, default=None)


def _sick_nodes(situation: Situation) -> dict[str, _Symptom]:
    """Not those that are starting or ending, which are expected not to be Ready."""
    nodes, fleet = situation.snapshot.records[Node], situation.fleet
    repairing = {name for name in in_repair(situation) if not is_terminating(nodes[name])}
    return {
        name: symptom
        for name in sorted(nodes if situation.policy.disruption.repair_condition else fleet.states)
        if fleet.state_of(name) in (NodeState.READY, NodeState.UNREADY) or name in repairing
        if (symptom := _symptom(situation, nodes[name]))
    }


def _why_spared(situation: Situation, node: Node, sick: dict[str, _Symptom]) -> Keep | None:
    blockers = (_pod_blocker(situation, node, pod) for pod in situation.snapshot.pods_on(node.key))
    return (
        scaling_stopped(situation)
        or _too_many(situation, node, sick)
        or node_protection(node)
        or next(filter(None, blockers), None)
        or local_volume_on(node, local_volumes(situation))
    )


def _pod_blocker(situation: Situation, node: Node, pod: Pod) -> Keep | None:
    if ends_with_node(pod) or (node.ready and pod.deleted_at is not None):
        return None
    if node.ready and pod.owner is None:
        return pod_blocker(situation, PodBudgets(situation), pod)
    # Kubernetes marks the pods of a dead node as deleted, though they may still be running.
    return do_not_disrupt(replace(pod, deleted_at=None), situation.now) or not_safe_to_evict(pod)


def _too_many(situation: Situation, node: Node, sick: dict[str, _Symptom]) -> Keep | None:
    scopes = {"the cluster": situation.snapshot.node_names()}
    if group := situation.fleet.group_of(node.key):
        scopes[f"group {group.name}"] = group.nodes
    for scope, nodes in scopes.items():
        count = len(sick.keys() & nodes)
        if count > 1 and count * _ONE_IN > len(nodes):
            message = f"{count} of the {len(nodes)} nodes of {scope} are unhealthy, over a fifth"
            return Keep(NodeReason.TOO_MANY_UNREADY, message)
    return None


def _due_at(situation: Situation, repairs: Repairs | None, node: Node, symptom: _Symptom) -> float:
    health, due_at = (
        situation.policy.health,
        symptom.since + situation.policy.disruption.repair_after,
    )
    if repairs and _is_relapse(repairs, node, symptom.since):
        doubled = health.initial_node_group_backoff_duration * 2.0 ** min(repairs.relapses, 20)
        return due_at + min(doubled, health.max_node_group_backoff_duration)
    return due_at


def _is_relapse(repairs: Repairs, node: Node, fell_at: float) -> bool:
    # A Node's creation time is cut to the second.
    return repairs.began_at - 1 <= node.created_at > fell_at - _RELAPSE_WITHIN


def _follow_repairs(situation: Situation) -> Repairs | None:
    repairs, nodes = situation.memory.disrupt.repairs, situation.snapshot.records[Node]
    reset_after = situation.policy.health.node_group_backoff_reset_timeout
    if repairs and situation.now >= repairs.last_at + reset_after:
        repairs = None
    for action in sorted(situation.snapshot.ledger.actions, key=lambda one: one.created_at):
        intent, at = action.intent, action.created_at
        if not (isinstance(intent, Retire) and intent.cause is Cause.UNHEALTHY):
            continue
        if repairs is None:
            repairs = Repairs(at, at)
        elif at > repairs.last_at:
            node = nodes.get(intent.node)
            symptom = node and _symptom(situation, node)
            relapsed = bool(node and symptom and _is_relapse(repairs, node, symptom.since))
            repairs = Repairs(repairs.began_at, at, repairs.relapses + relapsed)
    return repairs


def _rules(situation: Situation, node: Node) -> DrainRules:
    usual = drain_rules(situation, empty=False)
    patience = situation.policy.disruption.max_pod_eviction_time
    return replace(
        usual,
        timeout=usual.timeout + situation.policy.health.max_node_provision_time,
        # A budget may never let go of pods that are down, and then the node is abandoned.
        eviction_timeout=usual.eviction_timeout if node.ready else None,
        abandon_after=usual.settle + patience,
    )


def _reserve_room(context: Context, going: list[Candidate]) -> list[str]:
    """So that no other method counts on it. Returns what a preview buys."""
    situation, mover, names = context.situation, context.mover, [one.name for one in going]
    if not names:
        return []
    if not situation.preview:
        mover.commit(mover.attempt(names), under_way=True)
        return []
    for name in names:
        mover.simulation.drain(mover.simulation.row_of(name))
    pods = [pod for one in going for pod in one.pods if pod.owner and needs_room(situation, pod)]
    bought = context.find_room(pods, names)
    # At its minimum, a group launches another machine by itself.
    for group, count in Counter(one.group for one in going).items():
        left = context.budgets.minimums.targets[group.name] + bought.count(group.name) - count
        bought += [group.name] * min(group.group.min_size - left, count)
    return bought


def _no_longer_wanted(situation: Situation, _budgets: PodBudgets, drain: Drain) -> Keep | None:
    if not situation.policy.disruption.repair_after:
        return Keep(NodeReason.DISABLED, "repair is off")
    if not _symptom(situation, drain.node):
        return Keep(NodeReason.SPARED, "it has recovered")
    return _why_spared(situation, drain.node, _sick_nodes(situation))


METHOD = Method(
    propose,
    (Cause.UNHEALTHY,),
    DrainPolicy((unmanaged_group, _no_longer_wanted), optional=False, awaits_room=True),
)
