"""Turns waiting pods, and the nodes that could take them, into a packing problem."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from nodeherd.model.pods import Shape
from nodeherd.model.quantities import PODS
from nodeherd_planner.decide.fleet.arrivals import add_node
from nodeherd_planner.decide.scale_up.allowance import PRICE, THIS_PLAN
from nodeherd_planner.decide.scale_up.packing.problem import Counts, Problem, Values
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.scheduling import runs_on
from nodeherd_planner.decide.scheduling.usage import footprint

# Host ports, volumes and devices are packed as resources, under names that no real one has.
_PORT = "port "
_DISKS = "disks "
_DEVICES = "devices "
# A group that costs nothing still ranks after the nodes that we have already.
_LEAST_PRICE = 1e-6
# How many pods one of the next higher priority outweighs, and the most that HiGHS can work with.
_PRIORITY_STEP = 1e3
_HEAVIEST = 1e6


@dataclass(frozen=True)
class Offerings:
    problem: Problem
    # By item: the shapes that pack alike.
    items: list[list[Shape]]
    # The first kinds of bin are new nodes of these groups. The rest are these rows, for free.
    groups: list[str]
    rows: list[list[int]]
    # The kinds that are a group's unused prepaid nodes. Its further nodes are another kind.
    prepaid: range


def survey(
    result: SchedulingResult, demand: Mapping[str, int], open_rows: Sequence[int] = ()
) -> Offerings:
    """Leaves out affinity and spread, so a packing may be more hopeful than the scheduler."""
    shapes = [shape for key, shape in result.shapes.items() if demand.get(key)]
    groups = _groups_on_offer(result, shapes)
    needs = [_needs(result, shape, demand[shape.key]) for shape in shapes]
    resources = sorted({PODS}.union(*needs))
    capacity, most = _measure(result, shapes, resources, groups, open_rows)

    weights = _weights(result, shapes)
    items: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index in np.flatnonzero(most.any(axis=0)).tolist():
        vector = tuple(needs[index].get(resource, 0) for resource in resources)
        alone = shapes[index].key if _limits_itself(shapes[index]) else ""
        items[vector, most[:, index].tobytes(), alone, weights[index]].append(index)
    firsts = [indexes[0] for indexes in items.values()]
    counts = _counts([sum(demand[shapes[i].key] for i in indexes) for indexes in items.values()])
    most = np.minimum(most[:, firsts], counts)

    offered = [index for index in range(len(groups)) if most[index].any()]
    free: dict[bytes, list[int]] = defaultdict(list)
    for index in range(len(groups), len(capacity)):
        if most[index].any():
            free[capacity[index].tobytes() + most[index].tobytes()].append(index)
    rooms = {name: result.allowance.rooms[name] for name in groups}
    unused = {name: min(result.prepaid_room(name), room) for name, room in rooms.items()}
    prepaid = [index for index in offered if unused[groups[index]]]
    paid = [index for index in offered if rooms[groups[index]] > unused[groups[index]]]
    kinds = prepaid + paid + [indexes[0] for indexes in free.values()]
    rows = [[open_rows[index - len(groups)] for index in indexes] for indexes in free.values()]
    groups = [groups[index] for index in prepaid + paid]
    prices = [max(result.fleet.groups[name].price.per_hour, _LEAST_PRICE) for name in groups]
    limits = [rooms[name] - unused[name] for name in groups] + [len(one) for one in rows]
    for kind in range(len(prepaid)):
        prices[kind], limits[kind] = _LEAST_PRICE, unused[groups[kind]]
    limit = np.minimum(_counts(limits), counts.sum())
    vectors = [[needs[index].get(resource, 0) for resource in resources] for index in firsts]
    problem = Problem(
        counts,
        _counts(vectors).reshape(len(firsts), len(resources)),
        capacity[kinds],
        np.array(prices + [0.0] * len(rows)),
        limit,
        most[kinds],
        *_shared_limits(result, groups, len(prepaid), limit, int(counts.sum())),
        weights[firsts],
    )
    alike = [[shapes[i] for i in one] for one in items.values()]
    return Offerings(problem, alike, groups, rows, range(len(prepaid)))


def _weights(result: SchedulingResult, shapes: Sequence[Shape]) -> Values:
    """Under a price cap, the choice of nodes decides which pods are left out."""
    if PRICE not in result.allowance.shared:
        return np.ones(len(shapes))
    levels, ranks = np.unique([shape.priority for shape in shapes], return_inverse=True)
    return np.asarray(min(_PRIORITY_STEP, _HEAVIEST ** (1 / max(len(levels) - 1, 1))) ** ranks)


def _limits_itself(shape: Shape) -> bool:
    """Whether a rule, not a resource, limits its copies on a node. No other shape shares that."""
    return bool(shape.anti_affinity) or any(port.address != "0.0.0.0" for port in shape.host_ports)


def _groups_on_offer(result: SchedulingResult, shapes: Sequence[Shape]) -> list[str]:
    return [
        name
        for name, state in result.fleet.groups.items()
        if result.allowance.allows(name)
        and state.template
        and any(
            runs_on(shape, node) for node in state.template.by_zone.values() for shape in shapes
        )
    ]


def _needs(result: SchedulingResult, shape: Shape, pods: int) -> Counter[str]:
    needs = +Counter(footprint(shape))
    for port in shape.host_ports:
        if port.address == "0.0.0.0":
            needs[f"{_PORT}{port}"] = 1
    # Pods of one shape share their claims, and a shared volume is attached once.
    if pods == 1 and (shape.claims or shape.inline_disks):
        needs.update({_DISKS + name: n for name, n in result.simulation.disks(shape).items()})
    if shape.resource_claims:
        devices = result.simulation.devices(shape, pods)
        needs.update({_DEVICES + json.dumps(selectors): n for selectors, n in devices.items()})
    return needs


def _measure(
    result: SchedulingResult,
    shapes: Sequence[Shape],
    resources: Sequence[str],
    groups: Sequence[str],
    open_rows: Sequence[int],
) -> tuple[Counts, Counts]:
    """For a new node of each group, then each open row: what it has free, and what it takes.

    A group that spans zones counts with what the best of its zones takes.
    """
    simulation = result.simulation
    mark = simulation.mark()
    zones_matter = any(shape.key in result.entangled for shape in shapes)
    rows: list[int] = []
    firsts = []
    for name in groups:
        template = result.template(name)
        firsts.append(len(rows))
        for zone in template.by_zone if zones_matter else [""]:
            rows.append(add_node(simulation, f"a new {name} {zone}", template, zone))
    firsts += range(len(rows), len(rows) + len(open_rows))
    rows += open_rows
    leading = [rows[first] for first in firsts]
    capacity = _counts([_free(result, resource, leading) for resource in resources]).T
    most = np.zeros((len(firsts), len(shapes)), np.int64)
    mixed = [name for name in groups if result.template(name).possible_types]
    for index, shape in enumerate(shapes if rows else ()):
        alone = replace(shape, affinity=(), spread=()).keyed() if follows_others(shape) else shape
        most[:, index] = np.maximum.reduceat(simulation.room(alone)[rows], firsts)
        unwanted = [name for name in mixed if result.template(name).unwanted_type(shape)]
        for name in (*result.barred.get(shape.key, ()), *unwanted):
            if name in groups:
                most[groups.index(name), index] = 0
    simulation.rollback(mark)
    return np.maximum(capacity, 0), most


def follows_others(shape: Shape) -> bool:
    """Whether placing other pods can open a node to this one."""
    return bool(shape.affinity or shape.spread)


def _free(result: SchedulingResult, resource: str, rows: list[int]) -> Counts:
    simulation = result.simulation
    if resource.startswith(_PORT):
        return np.ones(len(rows), np.int64)
    if resource.startswith(_DEVICES):
        selectors = tuple(json.loads(resource.removeprefix(_DEVICES)))
        return _counts([simulation.free_devices(selectors, row) for row in rows])
    if resource.startswith(_DISKS):
        driver = resource.removeprefix(_DISKS)
        return _counts([simulation.attach_limits(row).get(driver, 1 << 20) for row in rows])
    return simulation.free(resource)[rows]


def _shared_limits(
    result: SchedulingResult, groups: Sequence[str], prepaid: int, limit: Counts, pods: int
) -> tuple[Counts, Counts]:
    """Only those that could be reached. The first `prepaid` kinds cost nothing."""
    # The next plan buys what this one may not, so that limit must not favour large nodes.
    shared = {name: left for name, left in result.allowance.shared.items() if name != THIS_PLAN}
    uses = np.zeros((len(limit), len(shared)), np.int64)
    for kind, name in enumerate(groups):
        used = result.allowance.uses(name)
        uses[kind] = [0 if one == PRICE and kind < prepaid else used[one] for one in shared]
    budget = _counts(list(shared.values()))
    sizes = uses.astype(np.float64)
    reachable = np.minimum(limit @ sizes, pods * sizes.max(axis=0, initial=0)) > budget
    return uses[:, reachable], budget[reachable]


def _counts(values: object) -> Counts:
    return np.array(values, np.int64)
