"""Evicts a replacement's pods in turns, so that each lands where it was planned to.

Left to itself, the scheduler spreads evicted pods over all free room, and strands the large ones.
So each turn soft-taints the nodes on which its pods could take room that is meant for others, and
the next turn waits until they have landed. A soft taint outweighs any other default score.

Predicting the scheduler's choice instead would only show that a tight packing cannot come true, and
would depend on each cluster's score plugins.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from nodeherd.model.disrupt_memory import Turn
from nodeherd.model.keys import CANDIDATE_TAINT
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd_planner.decide.disruption.drains import SOFT_TAINT_WAIT, Drain
from nodeherd_planner.decide.disruption.reservation import planned_room
from nodeherd_planner.decide.scheduling import Amounts, Mask, Simulation
from nodeherd_planner.decide.scheduling.usage import footprint
from nodeherd_planner.decide.situation import Situation

_LANDING_WAIT = 15.0
# A taint shows, and a pod lands, much sooner than a change wakes the planner.
_POLL = 0.25


@dataclass(frozen=True)
class Turns:
    turn: Turn | None = None
    # The UIDs of the pods that must wait.
    waiting: frozenset[str] = frozenset()
    wake_times: Sequence[float] = field(default_factory=list)


def take_turns(
    situation: Situation, drains: Mapping[str, Drain], allowed: Mapping[str, list[Pod]]
) -> Turns:
    """`allowed` has, by node, the pods that nothing else keeps from being evicted now."""
    memory, now = situation.memory.disrupt, situation.now
    if memory.moves is None or not situation.policy.down.max_bulk_soft_taint_count:
        return Turns()
    # After this long the rest of a node's pods go together, so that its drain ends in time.
    patience = situation.policy.disruption.max_pod_eviction_time / 2
    pods: list[Pod] = []
    settled: list[Pod] = []
    wake_times = []
    for name in (name for name in memory.moves.nodes if name in allowed):
        drain = drains[name]
        assert drain.mark is not None
        start = drain.mark.tainted_at + drain.intent.rules.settle
        if now < start + patience:
            own = [pod for pod in allowed[name] if pod.deleted_at is None]
            pods += own
            settled += own * (now >= start)
            wake_times += [start, start + patience]
    turn = memory.turn
    if turn is None or _is_over(situation, turn, {pod.uid for pod in pods}):
        # While no pod is ready to go, only the last turn's taints are kept.
        idle = turn and replace(turn, pods=(), open=(), workloads=(), ends_at=None)
        turn = _next_turn(situation, settled) if settled else idle
    if turn and turn.pods and turn.ends_at is None and _are_taints_in_place(situation, turn):
        named = (pod for pod in pods if pod.owner and pod.owner.kind == "StatefulSet")
        # A StatefulSet makes the successor only once the pod is gone.
        grace = max((pod.grace_period for pod in named if pod.uid in turn.pods), default=0)
        turn = replace(turn, since=now, ends_at=now + _LANDING_WAIT + grace)
    if turn and turn.pods:
        wake_times.append(now + max(_POLL, (now - turn.since) / 2))
    going = turn.pods if turn and turn.ends_at else ()
    return Turns(turn, frozenset(pod.uid for pod in pods).difference(going), wake_times)


def _are_taints_in_place(situation: Situation, turn: Turn) -> bool:
    """Also true once they have been waited for long enough."""
    memory, nodes = situation.memory.disrupt, situation.snapshot.records[Node]
    assert memory.moves is not None
    wanted = dict.fromkeys((*memory.moves.nodes, *memory.unneeded_since, *turn.closed), True)
    wanted |= dict.fromkeys(turn.open, False)
    return situation.now >= turn.since + SOFT_TAINT_WAIT or all(
        nodes[name].has_taint(CANDIDATE_TAINT) == tainted
        for name, tainted in wanted.items()
        if name in nodes and name not in situation.fleet.states
    )


def _is_over(situation: Situation, turn: Turn, unevicted: set[str]) -> bool:
    snapshot, evicted = situation.snapshot, unevicted.isdisjoint(turn.pods)
    if turn.ends_at is None:
        return evicted
    untried = {(p.namespace, p.owner) for p in snapshot.unbound_pods() if p.unschedulable is None}
    landed = all(
        snapshot.pods_of(namespace, owner) >= replicas and (namespace, owner) not in untried
        for namespace, owner, replicas in turn.workloads
    )
    return situation.now >= turn.ends_at or (evicted and landed)


def _next_turn(situation: Situation, pods: Sequence[Pod]) -> Turn:
    """As many of the pods as can go together. Those with no planned room go last."""
    by_shape: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_shape[pod.shape].append(pod)
    room = _Room(situation, list(by_shape))
    ready = np.array([len(by_shape.get(key, ())) for key in room.shapes])
    batch = np.zeros_like(ready)
    opened: list[int] = []
    for row in np.argsort(-np.minimum(room.planned, ready).sum(axis=1), kind="stable").tolist():
        more = np.minimum(batch + room.planned[row], ready)
        if (more > batch).any() and room.is_safe(more)[[*opened, row]].all():
            batch, opened = more, [*opened, row]
    batch = batch if opened else ready
    going = [pod for key, n in zip(room.shapes, batch, strict=True) for pod in by_shape[key][:n]]
    nodes, fleet = situation.snapshot.records[Node], situation.fleet
    # A taint that is there already stays, which saves writing it again for a later turn.
    closed = (
        name
        for row, (name, safe) in enumerate(zip(room.nodes, room.is_safe(batch), strict=True))
        if row not in opened and (not safe or nodes[name].has_taint(CANDIDATE_TAINT))
    )
    owners = dict.fromkeys((pod.namespace, pod.owner) for pod in going)
    return Turn(
        tuple(pod.uid for pod in going),
        tuple(filter(fleet.group_of, (room.nodes[row] for row in opened))),
        tuple(filter(fleet.group_of, closed)),
        tuple((ns, owner, situation.snapshot.pods_of(ns, owner)) for ns, owner in owners if owner),
        situation.now,
    )


class _Room:
    """The nodes that still expect pods. Its arrays are by node, and then by shape or resource."""

    def __init__(self, situation: Situation, shapes: Sequence[str]) -> None:
        planned, simulation = planned_room(situation), Simulation(situation.snapshot)
        self.shapes = sorted({*planned, *shapes})
        self.nodes = sorted({name for counts in planned.values() for name in counts})
        rows = np.array([simulation.row_of(name) for name in self.nodes], np.int64)
        records = [situation.snapshot.records[Shape][key] for key in self.shapes]
        resources = sorted({name for shape in records for name in footprint(shape)})
        self._needs = np.array([[footprint(one).get(r, 0) for r in resources] for one in records])
        self._free = np.array([simulation.free(name)[rows] for name in resources]).T
        self._fits = np.array([simulation.room(shape)[rows] for shape in records]).T
        counts = [[planned.get(key, Counter())[name] for name in self.nodes] for key in self.shapes]
        self.planned = np.minimum(np.array(counts, np.int64).T, self._fits)

    def is_safe(self, batch: Amounts) -> Mask:
        """By node: whether its planned pods fit even if it takes all of these that it can."""
        worst = np.maximum(self.planned, np.minimum(batch, self._fits))
        fits = (worst @ self._needs <= self._free).all(axis=1)
        return np.asarray(fits | (worst == self.planned).all(axis=1))
