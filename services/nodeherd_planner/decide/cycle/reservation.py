"""Keeps each replacement for the pods of the node that it replaces, in every plan of each scope."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from nodeherd.model.cycling import CycleRequest, Stage, Swap
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Shape
from nodeherd_planner.decide.disruption.drained_pods import needs_room, tenants
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.fleet.census import take_census
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation


def reserve_replacements(situation: Situation, simulation: Simulation, *, draining: bool) -> None:
    """Pending pods then buy nodes of their own, and evicted ones find their room waiting.

    `draining` takes in the nodes under retirement, whose pods the disrupt scope places anyway.
    """
    records = situation.snapshot.records
    for _, request in sorted(records[CycleRequest].items()):
        for swap in () if request.stopped else request.swaps:
            leaving = situation.fleet.state_of(swap.old.name) is NodeState.LEAVING
            if swap.stage is not Stage.NOTED and (draining or not leaving):
                rows = [simulation.row_of(name) for name in _new_nodes(situation, swap)]
                pods = tenants(situation, swap.old.name) if rows else []
                shapes = Counter(pod.shape for pod in pods if needs_room(situation, pod))
                for key, count in shapes.items():
                    _place(simulation, records[Shape][key], count, rows)


def _new_nodes(situation: Situation, swap: Swap) -> Iterator[str]:
    """The scheduler knows of no reservation, so any node that is new to the group will do."""
    fleet, nodes = situation.fleet, situation.snapshot.records[Node]
    if members := take_census(situation.snapshot, situation.policy.health).members.get(swap.group):
        new = takewhile(lambda name: nodes[name].created_at > swap.newer_than, members.newest)
        yield from reversed(list(new))
        yield from (name for name, group in fleet.upcoming.items() if group == swap.group)


def _place(simulation: Simulation, shape: Shape, count: int, rows: list[int]) -> None:
    room = simulation.room(shape)
    for row in rows:
        if placed := min(count, int(room[row])):
            simulation.place(shape, row, placed)
            count -= placed
