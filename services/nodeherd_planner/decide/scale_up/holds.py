"""Keeps new nodes closed until their pods are nominated, and then opens them together.

A node that opens has the scheduler try every waiting pod, and clear the nomination of each whose
own node is still closed. If that node opens a moment later, it is filled in the order of the queue.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from nodeherd.model.actions import HoldNodes
from nodeherd.model.grow_memory import Holds, Nominated
from nodeherd.model.keys import HOLD_TAINT
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Plan
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.selectors import Taint
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.fleet.local_resources import has_gpus_by_dra
from nodeherd_planner.decide.fleet.node_states import own_state
from nodeherd_planner.decide.scale_up.nominations import in_place_at
from nodeherd_planner.decide.situation import Situation

# How long ready nodes wait for the others. Those that come later open in a wave of their own.
_GATHERING = 3.0
# An older node is not held, in case what it needs to turn Ready is kept off by the hold.
_OLDEST = 60.0
# For the mirror to show the last write, and the scheduler to have acted on it.
_SETTLING = 1.0
# Kubernetes makes every DaemonSet tolerate these, so that says nothing of what one is for.
_ANY_DAEMON = {
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
}


def hold_nodes(
    situation: Situation, placements: Mapping[str, str], nominated: Mapping[str, Nominated]
) -> tuple[list[HoldNodes], Holds, list[float]]:
    """Returns what to write, what to remember, and when to look again."""
    now, before = situation.now, situation.memory.grow.holds
    nodes = situation.snapshot.records[Node]
    held = [nodes[name] for name in sorted(situation.fleet.states) if _is_held(nodes.get(name))]
    wanted = _worth_holding(situation, placements)
    if not (held or wanted):
        return [], Holds(), []
    intents = (action.intent for action in situation.snapshot.ledger.actions)
    under_way = [intent for intent in intents if isinstance(intent, HoldNodes)]

    asked_at = {name: at for name, at in before.asked_at.items() if now < at + _SETTLING}
    asked_at |= {name: now for intent in under_way for name in intent.hold}
    hold = tuple(name for name in wanted if name not in asked_at)
    asked_at |= dict.fromkeys(hold, now)

    opens_at = {node.key: _expiry(situation, node) for node in held}
    due_since = None
    if due := [node.key for node in held if _is_due(situation, node)]:
        due_since = now if before.due_since is None else before.due_since
        steered_at = in_place_at(situation, placements, nominated)
        wave_at = _wave_at(situation, due_since, steered_at, complete=len(due) == len(held))
        opens_at |= {name: min(wave_at, opens_at[name]) for name in due}
    released_at = now if any(intent.release for intent in under_way) else before.released_at
    if released_at is not None:
        opens_at = {name: max(at, released_at + _SETTLING) for name, at in opens_at.items()}
    release = tuple(name for name, at in opens_at.items() if at <= now)

    deadlines = [*opens_at.values(), *(at + _SETTLING for at in asked_at.values())]
    if release:
        released_at, due_since = now, None if set(due) <= set(release) else due_since
        deadlines.append(now + _SETTLING)
    writes = [HoldNodes(hold, release)] if hold or release else []
    return writes, Holds(due_since, asked_at, released_at), deadlines


def release_only(situation: Situation) -> Plan:
    """The grow scope's whole plan with scaling off: it opens the nodes that were held before."""
    writes, holds, deadlines = hold_nodes(situation, {}, {})
    memory = replace(situation.memory, grow=replace(situation.memory.grow, holds=holds))
    wake_at = min((at for at in deadlines if at > situation.now), default=None)
    return Plan(memory, tuple(writes), wake_at=wake_at)


def _wave_at(
    situation: Situation, due_since: float, steered_at: float | None, *, complete: bool
) -> float:
    latest = due_since + situation.policy.up.max_node_hold
    if steered_at is None:
        return latest
    return min(latest, steered_at if complete else max(steered_at, due_since + _GATHERING))


def _worth_holding(situation: Situation, placements: Mapping[str, str]) -> list[str]:
    """Pods of one shape cannot take each other's room, and nor can those of one node."""
    fleet, records = situation.fleet, situation.snapshot.records
    starting = set(fleet.nodes_in(NodeState.STARTING))
    if not starting:
        return []
    waiting = {
        key: node for key, node in placements.items() if node in starting or node in fleet.upcoming
    }
    names = set(waiting.values())
    if len(names) < 2 or len({records[Pod][key].shape for key in waiting}) < 2:
        return []
    return [
        node.key
        for node in (records[Node][name] for name in sorted(names & starting))
        if not (node.ready or _is_held(node))
        and situation.now < _expiry(situation, node)
        and not _needs_to_stay_open(situation, node)
    ]


def _is_held(node: Node | None) -> bool:
    return node is not None and node.has_taint(HOLD_TAINT)


def _expiry(situation: Situation, node: Node) -> float:
    """From when the node may not be held, ready or not."""
    policy = situation.policy.up
    scaling = policy.scaling and not situation.fleet.not_leader
    wanted = scaling and policy.nominate_pods and policy.max_node_hold > 0
    # One that has turned ready behind the hold has shown that it needs nothing that is kept off.
    longest = _OLDEST + policy.max_node_hold * _is_due(situation, node)
    return node.created_at + longest if wanted else situation.now


def _is_due(situation: Situation, node: Node) -> bool:
    others = tuple(taint for taint in node.taints if taint.key != HOLD_TAINT)
    by_dra = has_gpus_by_dra(situation.snapshot, node.key)
    state = own_state(replace(node, taints=others), situation.policy.health, gpus_by_dra=by_dra)
    return state is NodeState.READY


def _needs_to_stay_open(situation: Situation, node: Node) -> bool:
    """Whether the hold would keep off a DaemonSet that the node may need to turn Ready."""
    group = situation.fleet.group_of(node.key)
    if not (group and group.template):
        return True
    hold = Taint(HOLD_TAINT, "NoSchedule")
    kept_off = [
        shape for shape in group.template.daemon_pods.values() if not _tolerates(shape, hold)
    ]
    booted = replace(node, ready=True, faults=(), taints=())
    if kept_off and own_state(booted, situation.policy.health) is NodeState.UNREADY:
        return True  # It waits for a device plugin, which may be any of them.
    # A DaemonSet that tolerates a start-up taint may be what lifts it.
    declared = group.template.node.taints
    return any(
        _tolerates(shape, taint)
        for taint in node.taints
        if taint.repels and taint not in declared and (taint.key, taint.effect) not in _ANY_DAEMON
        for shape in kept_off
    )


def _tolerates(shape: Shape, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in shape.tolerations)
