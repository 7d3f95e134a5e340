"""A cost that no way of running the same pods at the same times could go below.

It is a linear program. Machines are filled with whole pods, but rented in fractions, with no boot
time and no limit on their number. Every real schedule solves it at each instant, and so does that
schedule's average over any stretch of time.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nodeherd.model.groups import Group
from nodeherd.model.keys import ZONE
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.pods import Shape
from nodeherd.model.quantities import Resources
from nodeherd.model.records import Records
from nodeherd_planner.decide.scale_up.packing import lower_bounds
from nodeherd_planner.decide.scale_up.packing.problem import Problem
from nodeherd_planner.decide.scheduling import Simulation, runs_on
from nodeherd_planner.decide.scheduling.usage import footprint
from nodeherd_planner.decide.snapshot import Snapshot
from nodeherd_simulator.cloud import hardware_for

Floats = NDArray[np.float64]

# The solver's answer may be this much too high.
_TOLERANCE = 1e-6


def least_cost_per_hour(
    groups: Sequence[Group], daemons: Sequence[Shape], shapes: Sequence[Shape], running: Floats
) -> Floats:
    """For each stretch of time. `running` has the mean number of pods, by shape and stretch."""
    kinds = [
        (group.price.per_hour if group.price else 0.0, _after_daemons(template, daemons))
        for group in groups
        for template in _in_each_zone(group)
    ]
    # Pods of one size that fit the same kinds of machine are one item.
    demand: dict[tuple[tuple[tuple[str, int], ...], tuple[bool, ...]], Floats] = {}
    for shape, pods in zip(shapes, running, strict=True):
        needs = footprint(shape)
        fits = tuple(runs_on(shape, node) and _has_room(node, needs) for _, node in kinds)
        costs = [price for (price, _), fit in zip(kinds, fits, strict=True) if fit]
        if costs and all(costs):
            item = tuple(sorted(needs.items())), fits
            demand[item] = demand.get(item, 0) + pods
    if not demand:
        return np.zeros(running.shape[1])

    resources = sorted({name for needs, _ in demand for name, _ in needs})
    wanted = np.array([[dict(needs).get(name, 0) for name in resources] for needs, _ in demand])
    room = np.array([[node.allocatable.get(name, 0) for name in resources] for _, node in kinds])
    copies = np.where(wanted > 0, room[:, None] // np.maximum(wanted, 1), room.max()).min(axis=2)
    most = copies * np.array([fits for _, fits in demand]).T
    one_each, no_limits = np.ones(len(demand), np.int64), np.zeros((len(kinds), 0), np.int64)
    prices = np.array([price for price, _ in kinds])
    limit = np.ones(len(kinds), np.int64)
    problem = Problem(one_each, wanted, room.clip(0), prices, limit, most, no_limits, no_limits[0])
    return lower_bounds(problem, np.array(list(demand.values())).T) * (1 - _TOLERANCE)


def _in_each_zone(group: Group) -> list[NodeTemplate]:
    hardware = hardware_for(group)
    node = hardware.node
    return [replace(node, labels=node.labels | {ZONE: zone}) for zone in hardware.zones]


def _after_daemons(template: NodeTemplate, daemons: Sequence[Shape]) -> NodeTemplate:
    """A DaemonSet whose pod would not fit takes no room."""
    simulation = Simulation(Snapshot(Records()))
    row = simulation.add_node("a node", template)
    for shape in sorted(daemons, key=lambda shape: -shape.priority):
        simulation.place(shape, row, min(simulation.room_on(shape, row), 1))
    free = {name: int(simulation.free(name)[row]) for name in template.allocatable}
    return replace(template, allocatable=free)


def _has_room(node: NodeTemplate, needs: Resources) -> bool:
    return all(amount <= node.allocatable.get(name, 0) for name, amount in needs.items())
