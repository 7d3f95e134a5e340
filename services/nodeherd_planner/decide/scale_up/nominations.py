"""Steers pods to the nodes that they were packed on, from before those can take pods."""

from collections.abc import Iterable, Mapping

from nodeherd.model.actions import Nominate, Nomination
from nodeherd.model.grow_memory import Nominated
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd_planner.decide.expectations import is_in_flight
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation

# For the mirror to show the last round. Room that looked free would be given away twice, and
# pods that are nominated to the same room keep each other from it.
_SETTLING = 0.3
# The scheduler clears a nomination whenever it tries the pod in vain, so it is written again.
_MOST_ROUNDS = 40


def nominate(
    situation: Situation, placements: Mapping[str, str]
) -> tuple[list[Nominate], dict[str, Nominated], list[float]]:
    """Returns what to write, what to remember, and when to look again. One round at a time."""
    fleet, now = situation.fleet, situation.now
    named = {pod.nominated_node for pod in situation.snapshot.unbound_pods()}.union(
        placements.values()
    )
    nominated = {
        node: last
        for node, last in situation.memory.grow.nominated.items()
        if node in named or fleet.state_of(node) is NodeState.STARTING
    }
    if is_in_flight(situation, lambda intent: isinstance(intent, Nominate)):
        nominated = {node: Nominated(now, last.rounds) for node, last in nominated.items()}
        return [], nominated, [now + _SETTLING / 2] if nominated else []
    spent = {node for node, last in nominated.items() if last.rounds >= _MOST_ROUNDS}
    wanted = [one for one in _missing(situation, placements, nominated) if one.node not in spent]
    if not wanted:
        return [], nominated, []
    settled_at = max((last.at + _SETTLING for last in nominated.values()), default=now)
    if now < settled_at:
        return [], nominated, [settled_at]
    for node in dict.fromkeys(one.node for one in wanted):
        nominated[node] = Nominated(now, nominated[node].rounds + 1 if node in nominated else 1)
    return [Nominate(tuple(wanted))], nominated, []


def in_place_at(
    situation: Situation, placements: Mapping[str, str], nominated: Mapping[str, Nominated]
) -> float | None:
    """From when the scheduler can be taken to know every nomination. None while that is unsure."""
    fleet, pods = situation.fleet, situation.snapshot.records[Pod]
    for key, node in placements.items():
        if pods[key].node or node not in nominated or nominated[node].rounds >= _MOST_ROUNDS:
            continue
        # A scheduler that is still filling an open node is also clearing the others' pods.
        if not pods[key].nominated_node or fleet.state_of(node) is NodeState.READY:
            return None
    return max((last.at + _SETTLING for last in nominated.values()), default=situation.now)


def _missing(
    situation: Situation, placements: Mapping[str, str], steered: Iterable[str]
) -> list[Nomination]:
    fleet, pods = situation.fleet, situation.snapshot.records[Pod]
    if fleet.not_leader or not situation.policy.up.nominate_pods:
        return []
    # The first node to open has every pod tried. Those that lose their nomination then go to the
    # back of the scheduler's queue, by when their own nodes are Ready too.
    nodes = {node for node in steered if node in situation.snapshot.records[Node]}
    nodes.update(fleet.nodes_in(NodeState.STARTING))
    return [
        Nomination(key, pods[key].uid, node)
        for node, key in sorted((node, key) for key, node in placements.items() if node in nodes)
        if not (pods[key].node or pods[key].nominated_node)
    ]
