"""Finds room for the pods of nodes that leave, so that no two count on the same room."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import repeat, takewhile

import numpy as np

from nodeherd.model.keys import RETIRING_TAINT
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd_planner.decide.buffers import buffer_of
from nodeherd_planner.decide.disruption.pods import needs_room, reschedulable_pods
from nodeherd_planner.decide.disruption.reservation import planned_room
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

# Ranks are further apart than any two scores of fit, which lie between 0 and 2.
_RANK_STEP = 4.0

_Batch = tuple[Shape, list[Pod]]


@dataclass
class Moves:
    nodes: Sequence[str]
    placed: list[tuple[Pod, str]] = field(default_factory=list)
    stranded: list[Pod] = field(default_factory=list)
    # By shape and node: the planned room that these moves take up.
    as_planned: Counter[tuple[str, str]] = field(default_factory=Counter)
    # The nodes whose spare room these moves place anew, though the nodes stay.
    reshuffled: Sequence[str] = ()


class Mover:
    """Pods go only to Ready nodes: as planned, or as in the last plan, else to the tightest fit.

    `placements` gives the node of each pod for which the simulation has room reserved already.
    """

    def __init__(
        self, situation: Situation, simulation: Simulation, placements: Mapping[str, str]
    ) -> None:
        self.simulation = simulation
        if spare := {pod.key for pod in situation.spare_pods}:
            placements = {key: node for key, node in placements.items() if key not in spare}
        # By node: a pod that is already expected there. Such a node stays.
        self.awaited = {node: pod for pod, node in sorted(placements.items(), reverse=True)}
        self.destinations: dict[str, str] = {}
        self.vacated: set[str] = set()
        # By node: the pods that removals of this plan send there.
        self.incoming: dict[str, list[Pod]] = {}
        # Searches for room so far: the measure of work.
        self.searches = 0
        self._situation = situation
        self._placed_already = placements
        self._ease = cache(lambda key: _ease(situation.shape(key)))
        self._hints = situation.memory.disrupt.destinations
        planned, pods = situation.memory.disrupt.moves, situation.snapshot.records[Pod]
        self._planned_nodes = frozenset(planned.nodes if planned else ())
        self._planned_room = planned_room(situation)
        # By shape and node: how much of that room has been given out.
        self._given = Counter(
            (pods[key].shape, node) for key, node in placements.items() if planned
        )
        self._rows = {
            name: row
            for row, name in enumerate(situation.snapshot.node_names())
            if situation.fleet.state_of(name) is NodeState.READY
        }
        # By requests: where the last such pod went, which stays about the tightest until it fills.
        self._last_row: dict[tuple[int, ...], int] = {}
        self._committed = False
        # Lower is tried first, and infinity never.
        self._rank = np.full(len(simulation), np.inf)
        self.avoid(sorted(situation.memory.disrupt.unneeded_since))

    def hold_spare_room(self, placements: Mapping[str, str]) -> None:
        """Unlike a pending pod's room, it keeps no node if it can move to another."""
        for pod in self._situation.spare_pods:
            if node := placements.get(pod.key):
                self.destinations[pod.key] = node
                self.incoming.setdefault(node, []).append(pod)

    def spare_room_on(self, node: str) -> list[Pod]:
        return list(filter(buffer_of, self.incoming.get(node, ())))

    def avoid(self, nodes: Sequence[str]) -> None:
        """Use these nodes only when no other has room, and the first of them last."""
        self._rank[list(self._rows.values())] = 0.0
        self._last_row.clear()
        for place, name in enumerate(reversed(nodes), start=1):
            if name in self._rows:
                self._rank[self._rows[name]] = place * _RANK_STEP

    def allow(self, nodes: Iterable[str]) -> None:
        """Use these nodes freely, even if they have yet to arrive."""
        self._cover_new_rows()
        for name in nodes:
            self._rows[name] = self.simulation.row_of(name)
            self._rank[self._rows[name]] = 0.0

    def is_usable(self, node: str) -> bool:
        return node in self._rows

    def has_room_for(self, pod: Pod) -> bool:
        return pod.key in self.destinations or pod.key in self._placed_already

    def has_ready_room_for(self, pod: Pod) -> bool:
        node = self.destinations.get(pod.key) or self._placed_already.get(pod.key, "")
        return self.is_usable(node)

    def attempt(
        self,
        nodes: Sequence[str],
        *,
        give_up_early: bool = False,
        repeatable: bool = False,
        shunning: Iterable[str] = (),
        spare_room_last: bool = False,
    ) -> Moves:
        """Drain the nodes in the simulation. The caller then rolls back, or calls `commit`.

        A `repeatable` attempt gives the same moves when it is made again after its rollback.
        """
        self._cover_new_rows()
        ranks = self._rank
        if shunned := [self._rows[name] for name in shunning]:
            self._rank = ranks.copy()
            self._rank[shunned] = np.inf
        waiting, spare = self._batches(nodes), []
        # A stand-in must not pass for the pod that another's affinity names.
        if self._situation.spare_pods and (
            spare_room_last or any(one.affinity for one, _ in waiting)
        ):
            hosts = list(filter(self.spare_room_on, self.incoming))
            waiting, spare = self._batches(nodes, real=True), self._lift_spare_room(hosts)
        moves = self._attempt(nodes, waiting, give_up_early, repeatable)
        if spare and not (moves.stranded and give_up_early):
            moves.stranded += self._place_all(spare, moves, give_up_early)
            moves.reshuffled = [name for name in hosts if name not in nodes]
        self._rank = ranks
        return moves

    def _lift_spare_room(self, hosts: Iterable[str]) -> list[_Batch]:
        by_shape: dict[str, list[Pod]] = defaultdict(list)
        for name in hosts:
            for pod in self.spare_room_on(name):
                shape = self._situation.shape(pod.shape)
                self.simulation.place(shape, self.simulation.row_of(name), -1)
                by_shape[pod.shape].append(pod)
        return self._hardest_first(by_shape)

    def _attempt(
        self, nodes: Sequence[str], waiting: list[_Batch], give_up_early: bool, repeatable: bool
    ) -> Moves:
        simulation, moves = self.simulation, Moves(nodes)
        rows = [simulation.row_of(name) for name in nodes]
        # Rows that an attempt only tried must not draw the pods of the next.
        if repeatable or not self._committed:
            self._last_row.clear()
        self._committed = False
        for row in rows:
            simulation.fence(row)
        # Most attempts in a full cluster fail on the first pod, before any has been lifted.
        for shape, pods in takewhile(lambda batch: simulation.is_simple(batch[0]), waiting):
            self._place(shape, pods, moves)
            if pods and give_up_early:
                moves.stranded = pods
                return moves
        for row in rows:
            simulation.empty(row)
        moves.stranded = self._place_all(waiting, moves, give_up_early)
        return moves

    def vacate(
        self, nodes: Sequence[str], *, closed: Iterable[str] = (), under_way: bool = False
    ) -> tuple[Pod, str] | None:
        """Reserves room for all their pods, or returns one that has none, and why."""
        before = self.simulation.mark()
        for name in closed:
            self.simulation.close(self.simulation.row_of(name))
        unmoved = self.simulation.mark()
        moves = self.attempt(nodes, give_up_early=True)
        if moves.stranded and self._situation.spare_pods:
            self.simulation.rollback(unmoved)
            moves = self.attempt(nodes, give_up_early=True, spare_room_last=True)
        if not moves.stranded:
            self.commit(moves, under_way=under_way)
            return None
        cause = self.why_stranded(moves.stranded[0])
        self.simulation.rollback(before)
        return moves.stranded[0], cause

    def fits_elsewhere(self, node: str) -> bool:
        before = self.simulation.mark()
        stranded = self.attempt([node]).stranded
        self.simulation.rollback(before)
        return all(map(buffer_of, stranded))

    def commit(self, moves: Moves, *, under_way: bool = False) -> None:
        """A node that is to receive pods from a drain under way must stay. Others may yet go."""
        self._committed = True
        self.vacated.update(moves.nodes)
        self._given += moves.as_planned
        for name in moves.nodes:
            self.incoming.pop(name, None)
        for name in moves.reshuffled:
            if real := [pod for pod in self.incoming.pop(name) if not buffer_of(pod)]:
                self.incoming[name] = real
        for pod, name in moves.placed:
            self.destinations[pod.key] = name
            if under_way and not buffer_of(pod):
                self.awaited.setdefault(name, pod.key)
            else:
                self.incoming.setdefault(name, []).append(pod)
        self.allow({name for _, name in moves.placed})

    def destinations_from(self, node: str) -> dict[str, str]:
        keys = (pod.key for pod in self._situation.snapshot.pods_on(node))
        return {key: self.destinations[key] for key in keys if key in self.destinations}

    def why_stranded(self, pod: Pod) -> str:
        """The cause on the Ready node that comes closest. Call it before rolling back."""
        if buffer := buffer_of(pod):
            return f"without it, there is too little spare room for CapacityBuffer {buffer}"
        shape = self._situation.shape(pod.shape)
        if obstacle := self.simulation.obstacle(shape):
            return f"pod {pod.key} fits on no other node: {obstacle.message}"
        usable = np.isfinite(self._rank) & ~self.simulation.tainted(RETIRING_TAINT)
        shares = np.where(usable, self.simulation.free_shares(), -1.0)
        while shares[row := int(shares.argmax())] >= 0:
            if miss := self.simulation.refusal(shape, row):
                name = self.simulation.node(row).key
                return f"pod {pod.key} fits on no other node (on {name}: {miss.message})"
            shares[row] = -1.0
        return f"pod {pod.key} has no other Ready node to go to"

    def _batches(self, nodes: Sequence[str], *, real: bool = False) -> list[_Batch]:
        """The successors that need room, by shape, with the hardest to place first."""
        snapshot = self._situation.snapshot
        by_shape: dict[str, list[Pod]] = defaultdict(list)
        for name in nodes:
            for pod in reschedulable_pods(self._situation, name):
                if needs_room(self._situation, pod) and pod.key not in self._placed_already:
                    successor = snapshot.successor_of(pod)
                    by_shape[successor.shape].append(successor)
            for pod in self.incoming.get(name, ()):
                if not (real and buffer_of(pod)):
                    by_shape[pod.shape].append(pod)
        return self._hardest_first(by_shape)

    def _hardest_first(self, by_shape: Mapping[str, list[Pod]]) -> list[_Batch]:
        return [
            (self._situation.shape(key), by_shape[key]) for key in sorted(by_shape, key=self._ease)
        ]

    def _place_all(self, waiting: list[_Batch], moves: Moves, give_up_early: bool) -> list[Pod]:
        """Returns the pods that are left."""
        placed = None
        # A pod may have been waiting for the one that its affinity names.
        while (waiting := [one for one in waiting if one[1]]) and placed != len(moves.placed):
            placed = len(moves.placed)
            for shape, pods in waiting:
                self._place(shape, pods, moves)
                if pods and give_up_early and not self.simulation.depends_on_others(shape):
                    return pods
        return [pod for _, pods in waiting for pod in pods]

    def _place(self, shape: Shape, pods: list[Pod], moves: Moves) -> None:
        """Takes the pods that it places off the list."""
        while pods:
            self.searches += 1
            hint = self._hints.get(pods[0].key, "")
            if planned := self._planned_for(pods[0], shape, moves):
                row, count = planned[0], min(planned[1], len(pods))
                moves.as_planned[shape.key, self.simulation.node(row).key] += count
            elif hint in self._rows and (room := self._room_on(shape, row := self._rows[hint])):
                pods.sort(key=lambda pod: self._hints.get(pod.key) != hint)
                count = min(room, sum(self._hints.get(pod.key) == hint for pod in pods))
            else:
                row, count = self._tightest(shape, len(pods))
                if not count:
                    return
            self.simulation.place(shape, row, count)
            name = self.simulation.node(row).key
            moves.placed += zip(pods[:count], repeat(name))
            del pods[:count]

    def _planned_for(self, pod: Pod, shape: Shape, moves: Moves) -> tuple[int, int] | None:
        """A row with planned room left for the shape, and how many pods that is for."""
        if pod.node not in self._planned_nodes:
            return None
        for name, pods in self._planned_room.get(shape.key, Counter()).items():
            left = pods - self._given[shape.key, name] - moves.as_planned[shape.key, name]
            if left > 0 and (room := self._room_on(shape, self._rows[name])):
                return self._rows[name], min(left, room)
        return None

    def _room_on(self, shape: Shape, row: int) -> int:
        usable = row < len(self._rank) and self._rank[row] < np.inf
        return self.simulation.room_on(shape, row) if usable else 0

    def _tightest(self, shape: Shape, pods: int) -> tuple[int, int]:
        """A row, and how many of the pods it takes."""
        size = tuple(shape.requests.values())
        # For any other shape, a look at one node costs as much as one at all.
        row = self._last_row.get(size) if self.simulation.is_simple(shape) else None
        if row is not None and (room := self._room_on(shape, row)):
            return row, min(room, pods)
        (rows,) = self.simulation.accepts(shape).nonzero()
        if not len(rows):
            return 0, 0
        scores = (self._rank + self.simulation.free_shares()).take(rows)
        if scores[best := scores.argmin()] == np.inf:
            return 0, 0
        row = self._last_row[size] = rows.item(best)
        return row, 1 if pods == 1 else min(self._room_on(shape, row), pods)

    def _cover_new_rows(self) -> None:
        """Rows come and go as purchases are tried and rolled back."""
        rows = len(self.simulation)
        if rows != len(self._rank):
            self._rank = np.append(self._rank, np.full(rows, np.inf))[:rows]


def _ease(shape: Shape) -> tuple[bool, int, int, str]:
    choosy = shape.node_selector or shape.node_terms or shape.claims or shape.host_ports
    special = bool(shape.resource_claims) or any(
        name not in (CPU, MEMORY) for name in shape.requests
    )
    cpu, memory = (shape.requests.get(name, 0) for name in (CPU, MEMORY))
    return not (choosy or special), -cpu, -memory, shape.key
