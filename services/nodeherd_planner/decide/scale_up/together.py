"""Pods that may have to share a node. Placed one at a time, the first would strand the others."""

from collections.abc import Collection, Sequence

import numpy as np

from nodeherd.model.pods import Shape
from nodeherd.model.quantities import PODS
from nodeherd_planner.decide.fleet.arrivals import add_node
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED
from nodeherd_planner.decide.scheduling.usage import footprint

# Of the nodes that have the resources for a gang, so many are asked about its other rules.
_ROWS_TO_TRY = 8

Gang = Sequence[Shape]


def waiting_gangs(result: SchedulingResult) -> list[Gang]:
    """Each has two or more waiting pods, which affinity or a claim ties to one node."""
    shapes = result.waiting_shapes()
    if not any(map(_may_be_tied, shapes)):
        return []
    tied = result.simulation.tied_together(shapes, on_one_node=True)
    return [gang for gang in tied if sum(result.waiting[shape.key] for shape in gang) > 1]


def split_by_a_limit(result: SchedulingResult) -> set[tuple[str, str]]:
    """Each shape of a gang that was placed only in part, with each group that could have held it.

    A new node is of no use to the rest of such a gang, so asking one would hide the limit.
    """
    limited = [
        name
        for name, state in result.fleet.groups.items()
        if state.template and not result.allowance.allows(name)
    ]
    if not (limited and result.placements and any(map(_may_be_tied, result.waiting_shapes()))):
        return set()
    before = SchedulingResult(result.situation, result.fleet.simulation(), result.pods)

    def left(of: SchedulingResult, gang: Gang) -> int:
        return sum(of.waiting[shape.key] for shape in gang)

    split = (one for one in waiting_gangs(before) if 0 < left(result, one) < left(before, one))
    return {
        (shape.key, group)
        for gang in split
        for group in limited
        if new_node_holds(before, group, gang)
        for shape in gang
    }


def _may_be_tied(shape: Shape) -> bool:
    return bool(shape.affinity) or any(one.claim for one in shape.resource_claims)


def new_node_holds(result: SchedulingResult, group: str, gang: Gang) -> bool:
    simulation = result.simulation
    mark, zone = simulation.mark(), next(result.next_zones(group))
    row = add_node(simulation, f"a new {group}", result.template(group), zone)
    holds = bool(order_on(result, gang, row))
    simulation.rollback(mark)
    return holds


def place_whole(result: SchedulingResult, gang: Gang, avoiding: Collection[int]) -> bool:
    """Puts all of its pods on the tightest node that takes them, if there is one."""
    simulation = result.simulation
    usable = np.logical_or.reduce([simulation.accepts(shape) for shape in gang])
    usable[[*avoiding, *(row for one in gang for row in result.shunned(one))]] = False
    for resource in {PODS}.union(*(shape.requests for shape in gang)):
        amounts = (footprint(one).get(resource, 0) for one in gang)
        if needed := sum(a * result.waiting[one.key] for a, one in zip(amounts, gang, strict=True)):
            usable &= simulation.free(resource) >= min(needed, UNLIMITED)
    rows = np.flatnonzero(usable)
    unreal = rows >= len(result.situation.snapshot.node_names())
    rows = rows[np.lexsort((simulation.free_shares()[rows], unreal))]
    return any(put_whole(result, gang, row) for row in rows[:_ROWS_TO_TRY].tolist())


def put_whole(result: SchedulingResult, gang: Gang, row: int) -> bool:
    order = order_on(result, gang, row)
    for shape in order:
        result.put(shape, row, result.waiting[shape.key])
    return bool(order)


def order_on(result: SchedulingResult, gang: Gang, row: int) -> list[Shape]:
    """An order in which the row takes all of the gang's pods. Empty if it does not."""
    simulation, left, order = result.simulation, list(gang), []
    mark = simulation.mark()
    while shape := next(
        (one for one in left if simulation.room_on(one, row) >= result.waiting[one.key]), None
    ):
        simulation.place(shape, row, result.waiting[shape.key])
        left.remove(shape)
        order.append(shape)
    simulation.rollback(mark)
    return [] if left else order
