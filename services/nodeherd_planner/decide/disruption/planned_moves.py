"""Remembers where a replacement's pods are to go, from its offer until its last drain has ended."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from nodeherd.model.cycling import Stage
from nodeherd.model.disrupt_memory import DisruptMemory, NewLoad, PlannedMoves
from nodeherd.model.keys import ZONE
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.buffers import buffer_of
from nodeherd_planner.decide.disruption.context import Context, Disruption
from nodeherd_planner.decide.disruption.marks import awaited_marks
from nodeherd_planner.decide.disruption.offers import Offer
from nodeherd_planner.decide.disruption.reservation import load_of
from nodeherd_planner.decide.fleet.census import take_census


def plan_moves(context: Context, offer: Offer) -> PlannedMoves:
    """For an offer that has been taken, so that its new nodes are in the simulation."""
    simulation = context.mover.simulation
    incoming: dict[str, Counter[str]] = defaultdict(Counter)
    for pod, node in offer.moves.placed:
        if not buffer_of(pod):
            incoming[node][pod.shape] += 1
    new_loads = []
    for name, group in offer.purchase.nodes:
        zone = simulation.node(simulation.row_of(name)).labels.get(ZONE, "")
        new_loads.append(NewLoad(group, zone, dict(incoming.pop(name, {}))))
    loads = {}
    for node, pods in incoming.items():
        present = load_of(context.situation, node)
        loads[node] = {shape: count + present[shape] for shape, count in pods.items()}
    return PlannedMoves(tuple(offer.moves.nodes), loads, tuple(new_loads))


def follow_moves(context: Context, replacing: Sequence[Disruption]) -> DisruptMemory:
    """Gives the new nodes their loads once they are Ready, and forgets moves that are over."""
    situation, memory, moves = context.situation, context.memory, context.memory.moves
    if moves is None:
        return memory
    if not (replacing or awaited_marks(situation) or context.drains.keys() & moves.nodes):
        return replace(memory, moves=None, turn=None)
    names = take_census(situation.snapshot, situation.policy.health).node_by_provider_id
    arrived = {
        names[one.provider_id]: one.group
        for disruption in replacing
        for one in disruption.replacements
        if one.stage is Stage.READY and one.provider_id in names
    }
    if not (arrived and moves.new_loads):
        return memory
    loads, left, nodes = dict(moves.loads), list(moves.new_loads), situation.snapshot.records[Node]
    # A machine in another zone than was planned can still take the pods that do not mind.
    for any_zone in (False, True):
        for name, group in arrived.items():
            zone = nodes[name].labels.get(ZONE, "")
            suited = (one for one in left if one.group == group and (any_zone or one.zone == zone))
            if name not in loads and (load := next(suited, None)):
                loads[name] = load.pods
                left.remove(load)
    return replace(memory, moves=PlannedMoves(moves.nodes, loads))
