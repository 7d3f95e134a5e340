"""Keeps the packing of nodes on their way, which may be too tight to find again by first fit."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import chain, repeat

from nodeherd.model.grow_memory import Load, Placements
from nodeherd.model.keys import ZONE
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scale_up.placing import place_by_quota
from nodeherd_planner.decide.scale_up.result import SchedulingResult

# About 500 KB. Past it nothing is kept, and the packing is worked out again.
_MOST_ENTRIES = 25_000


def place_as_remembered(result: SchedulingResult) -> None:
    quotas: dict[str, Counter[int]] = defaultdict(Counter)
    for node, load in _loads(result):
        for shape, pods in load.items():
            quotas[shape][result.simulation.row_of(node)] += pods
    for shape, row, pods in result.placements:
        if shape in quotas:
            quotas[shape][row] -= pods
    place_by_quota(result, quotas)


def remember_placements(result: SchedulingResult) -> Placements:
    fleet = result.fleet
    loads: dict[str, Counter[str]] = defaultdict(Counter)
    for shape, row, pods in result.placements:
        loads[result.simulation.node(row).key][shape] += pods
    by_node = {
        node: dict(sorted(loads[node].items()))
        for state in fleet.groups.values()
        for node in state.young
        if node in loads or fleet.state_of(node) is NodeState.STARTING
    }
    alike: dict[str, Counter[tuple[tuple[tuple[str, int], ...], str]]] = defaultdict(Counter)
    for node, group in [*fleet.upcoming.items(), *result.new_nodes.values()]:
        alike[group][tuple(sorted(loads[node].items())), _zone(result, group, node)] += 1
    by_group, zones, entries = {}, {}, sum(map(len, by_node.values()))
    for group, counted in sorted(alike.items()):
        # Empty loads come last, so that the first machines to arrive are given pods.
        in_turn = sorted(counted.items(), reverse=True)
        by_group[group] = tuple((dict(load), nodes) for (load, _), nodes in in_turn)
        if fleet.groups[group].spans_zones:
            zones[group] = tuple(zone for (_, zone), _ in in_turn)
        entries += sum(len(load) for load, _ in counted)
    return Placements(by_node, by_group, zones) if entries <= _MOST_ENTRIES else Placements()


def _loads(result: SchedulingResult) -> Iterator[tuple[str, Load]]:
    fleet, placements = result.fleet, result.situation.memory.grow.placements
    yield from ((node, load) for node, load in placements.by_node.items() if result.has_node(node))
    for name, state in fleet.groups.items():
        loads: dict[str, deque[Load]] = defaultdict(deque)
        zones = chain(placements.zones.get(name, ()), repeat(""))
        for (load, nodes), zone in zip(placements.by_group.get(name, ()), zones, strict=False):
            loads[zone] += [load] * nodes
        if not loads:
            continue
        upcoming = [node for node, group in fleet.upcoming.items() if group == name]
        newcomers = [node for node in state.young if node not in placements.by_node]
        arrived = newcomers[: max(0, sum(map(len, loads.values())) - len(upcoming))]
        strays = []
        for node in arrived + upcoming:
            if planned := loads.get(_zone(result, name, node)):
                yield node, planned.popleft()
            else:
                strays.append(node)
        # A machine that landed in another zone can still take the pods that do not mind.
        yield from zip(strays, chain.from_iterable(loads.values()), strict=False)


def _zone(result: SchedulingResult, group: str, node: str) -> str:
    if not result.fleet.groups[group].spans_zones:
        return ""
    return result.simulation.node(result.simulation.row_of(node)).labels.get(ZONE, "")
