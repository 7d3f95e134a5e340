"""Steers pods to the nodes that they were packed on, while those cannot take pods yet."""

from collections import defaultdict
from collections.abc import Mapping

from nodeherd.model.actions import Nominate, Nomination
from nodeherd.model.grow_memory import Nominated
from nodeherd.model.pods import Pod
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation

# The scheduler clears a nomination whenever it tries the pod in vain, so it is written again.
_PAUSE = 2.0
_MOST_ROUNDS = 5


def nominate(
    situation: Situation, seats: Mapping[str, str]
) -> tuple[list[Nominate], dict[str, Nominated], list[float]]:
    """Returns what to write, what to remember, and when to look again."""
    fleet, now = situation.fleet, situation.now
    pods = situation.snapshot.records[Pod]
    named = {pod.nominated_node for pod in situation.snapshot.unbound_pods()}
    nominated = {
        node: last
        for node, last in situation.memory.grow.nominated.items()
        if node in named or fleet.state_of(node) is NodeState.STARTING
    }
    wanted = defaultdict(list)
    steering = situation.policy.up.nominate_pods and not fleet.yielding
    for key, node in sorted(seats.items()) if steering else ():
        pod = pods[key]
        if fleet.state_of(node) is NodeState.STARTING and not (pod.node or pod.nominated_node):
            wanted[node].append(Nomination(key, pod.uid, node))
    nominations, wake_at = [], []
    for node, due in sorted(wanted.items()):
        last = nominated.get(node, Nominated(now - _PAUSE, 0))
        if last.rounds >= _MOST_ROUNDS:
            continue
        if now < (again_at := last.at + _PAUSE * last.rounds):
            wake_at.append(again_at)
        else:
            nominations += due
            nominated[node] = Nominated(now, last.rounds + 1)
    return [Nominate(tuple(nominations))] if nominations else [], nominated, wake_at
