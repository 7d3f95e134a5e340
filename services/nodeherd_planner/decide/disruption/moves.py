"""Finds room for the pods of nodes that leave, so that no two count on the same room."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from nodeherd.model.keys import RETIRING_TAINT
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd_planner.decide.disruption.drained_pods import needs_room, tenants
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scheduling import Amounts, Simulation
from nodeherd_planner.decide.situation import Situation

# Ranks are further apart than any two scores of fit, which lie between 0 and 2.
_RANK_STEP = 4.0


@dataclass
class Moves:
    nodes: Sequence[str]
    placed: list[tuple[Pod, str]] = field(default_factory=list)
    stranded: list[Pod] = field(default_factory=list)


class Mover:
    """Pods go only to Ready nodes: where they were to go before, else to the tightest fit."""

    def __init__(
        self, situation: Situation, simulation: Simulation, seats: Mapping[str, str]
    ) -> None:
        self.simulation = simulation
        # By node: a pod that is on its way there already. Such a node stays.
        self.awaited = {node: pod for pod, node in sorted(seats.items(), reverse=True)}
        self.destinations: dict[str, str] = {}
        # By node: the pods that removals of this plan send there.
        self.guests: dict[str, list[Pod]] = {}
        # Passes over all nodes so far: the measure of work.
        self.passes = 0
        self._situation = situation
        self._seated = seats
        self._hints = situation.memory.disrupt.destinations
        self._rows = {
            name: row
            for row, name in enumerate(situation.snapshot.node_names())
            if situation.fleet.state_of(name) is NodeState.READY
        }
        # Lower is tried first, and infinity never.
        self._rank = np.full(len(simulation), np.inf)
        self.avoid(sorted(situation.memory.disrupt.unneeded_since))

    def avoid(self, nodes: Sequence[str]) -> None:
        """Use these nodes only when no other has room, and the first of them last."""
        self._rank[list(self._rows.values())] = 0.0
        for place, name in enumerate(reversed(nodes), start=1):
            if name in self._rows:
                self._rank[self._rows[name]] = place * _RANK_STEP

    def welcome(self, nodes: Iterable[str]) -> None:
        """Use these nodes freely, even if they have yet to arrive."""
        self._cover_new_rows()
        for name in nodes:
            self._rows[name] = self.simulation.row_of(name)
            self._rank[self._rows[name]] = 0.0

    def is_usable(self, node: str) -> bool:
        return node in self._rows

    def attempt(self, nodes: Sequence[str], *, give_up_early: bool = False) -> Moves:
        """Drain the nodes in the simulation. The caller then rolls back, or calls `commit`."""
        waiting = self._batches(nodes)
        for name in nodes:
            self.simulation.drain(self.simulation.row_of(name))
        self._cover_new_rows()
        moves = Moves(nodes)
        while waiting:
            before = len(moves.placed)
            for shape, pods in waiting:
                self._place(shape, pods, moves)
                if pods and give_up_early and not self.simulation.depends_on_others(shape):
                    moves.stranded = pods
                    return moves
            waiting = [(shape, pods) for shape, pods in waiting if pods]
            # A pod may have been waiting for the one that its affinity names.
            if len(moves.placed) == before:
                break
        moves.stranded = [pod for _, pods in waiting for pod in pods]
        return moves

    def commit(self, moves: Moves, *, under_way: bool = False) -> None:
        """Pods of a drain that is under way hold their new nodes. Others can be moved on."""
        for name in moves.nodes:
            self.guests.pop(name, None)
        for pod, name in moves.placed:
            self.destinations[pod.key] = name
            if under_way:
                self.awaited.setdefault(name, pod.key)
            else:
                self.guests.setdefault(name, []).append(pod)
        self.welcome(name for _, name in moves.placed)

    def destinations_from(self, node: str) -> dict[str, str]:
        keys = (pod.key for pod in self._situation.snapshot.pods_on(node))
        return {key: self.destinations[key] for key in keys if key in self.destinations}

    def why_stranded(self, pod: Pod) -> str:
        """The cause on the Ready node that comes closest. Call it before rolling back."""
        shape = self._situation.snapshot.shape_of(pod)
        if obstacle := self.simulation.obstacle(shape):
            return f"pod {pod.key} fits on no other node: {obstacle.message}"
        usable = np.flatnonzero(np.isfinite(self._rank))
        by_room = usable[np.argsort(-self._free_share()[usable], kind="stable")]
        for row in map(int, by_room):
            node = self.simulation.node(row)
            if not node.has_taint(RETIRING_TAINT) and (miss := self.simulation.refusal(shape, row)):
                return f"pod {pod.key} fits on no other node (on {node.key}: {miss.message})"
        return f"pod {pod.key} has no other Ready node to go to"

    def _batches(self, nodes: Sequence[str]) -> list[tuple[Shape, list[Pod]]]:
        """The pods that need room, by shape, with the hardest to place first."""
        by_shape: dict[str, list[Pod]] = defaultdict(list)
        for name in nodes:
            for pod in (*tenants(self._situation, name), *self.guests.get(name, ())):
                if needs_room(self._situation, pod) and pod.key not in self._seated:
                    by_shape[pod.shape].append(pod)
        batches = [(self._situation.snapshot.shape_of(pods[0]), pods) for pods in by_shape.values()]
        return sorted(batches, key=lambda batch: _ease(batch[0]))

    def _place(self, shape: Shape, pods: list[Pod], moves: Moves) -> None:
        """Takes the pods that it places off the list."""
        while pods:
            self.passes += 1
            room = np.where(np.isfinite(self._rank), self.simulation.room(shape), 0)
            if not room.any():
                return
            hint = self._hints.get(pods[0].key, "")
            if hint in self._rows and room[row := self._rows[hint]]:
                going = [pod for pod in pods if self._hints.get(pod.key) == hint][: room[row]]
            else:
                row = self._best_row(room)
                going = pods[: room[row]]
            self.simulation.place(shape, row, len(going))
            moves.placed += [(pod, self.simulation.node(row).key) for pod in going]
            gone = {pod.key for pod in going}
            pods[:] = [pod for pod in pods if pod.key not in gone]

    def _best_row(self, room: Amounts) -> int:
        return int(np.where(room > 0, self._rank + self._free_share(), np.inf).argmin())

    def _free_share(self) -> NDArray[np.float64]:
        simulation = self.simulation
        cpu, memory = (
            simulation.free(name).clip(0) / simulation.allocatable(name).clip(1)
            for name in (CPU, MEMORY)
        )
        return np.asarray(cpu + memory)

    def _cover_new_rows(self) -> None:
        """Rows come and go as purchases are tried and rolled back."""
        rows = len(self.simulation)
        if rows != len(self._rank):
            self._rank = np.append(self._rank, np.full(rows, np.inf))[:rows]


def _ease(shape: Shape) -> tuple[bool, int, int, str]:
    choosy = shape.node_selector or shape.node_terms or shape.claims or shape.host_ports
    special = any(name not in (CPU, MEMORY) for name in shape.requests)
    cpu, memory = (shape.requests.get(name, 0) for name in (CPU, MEMORY))
    return not (choosy or special), -cpu, -memory, shape.key
