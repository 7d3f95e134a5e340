"""Keeps room for the pods of the nodes that are being replaced."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile

from nodeherd.model.cycling import CycleRequest, Replacement, Stage
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Shape
from nodeherd_planner.decide.disruption.pods import needs_room, reschedulable_pods
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.fleet.census import take_census
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation


def reserve_replacements(
    situation: Situation, simulation: Simulation, *, draining: bool
) -> dict[str, str]:
    """Pending pods then buy nodes of their own, and evicted ones find their room waiting.

    `draining` takes in the nodes that are draining, whose pods the disrupt scope places anyway.
    Returns the node of each pod whose room is on a Ready one.
    """
    records, fleet = situation.snapshot.records, situation.fleet
    placements: dict[str, str] = {}
    for _, request in sorted(records[CycleRequest].items()):
        for one in () if request.stopped else request.replacements:
            leaving = fleet.state_of(one.old.name) is NodeState.LEAVING
            if one.stage is Stage.NOTED or (leaving and not draining):
                continue
            by_shape: dict[str, list[str]] = defaultdict(list)
            names = list(_new_nodes(situation, one))
            for pod in reschedulable_pods(situation, one.old.name) if names else ():
                if needs_room(situation, pod):
                    by_shape[situation.snapshot.successor_of(pod).shape].append(pod.key)
            for key, pods in by_shape.items():
                room = simulation.room(shape := situation.snapshot.shape(key))
                for name in names:
                    if count := min(len(pods), int(room[row := simulation.row_of(name)])):
                        simulation.place(shape, row, count)
                        if name in records[Node] and name not in fleet.states:
                            placements |= dict.fromkeys(pods[:count], name)
                        del pods[:count]
    return placements


def planned_room(situation: Situation) -> dict[str, Counter[str]]:
    """By shape, and then by Ready node: how many pods of the planned moves have yet to land."""
    records, moves = situation.snapshot.records, situation.memory.disrupt.moves
    room: dict[str, Counter[str]] = defaultdict(Counter)
    for name, load in moves.loads.items() if moves else ():
        if name in records[Node] and name not in situation.fleet.states:
            for shape, pods in (Counter(load) - load_of(situation, name)).items():
                if shape in records[Shape]:
                    room[shape][name] = pods
    return dict(room)


def load_of(situation: Situation, node: str) -> Counter[str]:
    """Its pods by shape, without those that are terminating."""
    pods = situation.snapshot.unsorted_pods_on(node)
    return Counter(pod.shape for pod in pods if pod.deleted_at is None)


def _new_nodes(situation: Situation, one: Replacement) -> Iterator[str]:
    """The scheduler knows of no reservation, so any node that is new to the group will do."""
    fleet, nodes = situation.fleet, situation.snapshot.records[Node]
    if members := take_census(situation.snapshot, situation.policy.health).members.get(one.group):
        new = takewhile(lambda name: nodes[name].created_at > one.newer_than, members.newest)
        yield from reversed(list(new))
        yield from (name for name, group in fleet.upcoming.items() if group == one.group)
