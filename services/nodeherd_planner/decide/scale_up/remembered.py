"""Keeps the packing of nodes on their way, which may be too tight to find again by first fit."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from nodeherd.model.grow_memory import Load, Seats
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scale_up.basket import Basket
from nodeherd_planner.decide.scale_up.seating import seat_by_quota

# About 100 KB. Past it nothing is kept, and the packing is worked out again.
_MOST_ENTRIES = 5000


def seat_as_remembered(basket: Basket) -> None:
    quotas: dict[str, Counter[int]] = defaultdict(Counter)
    for node, load in _loads(basket):
        for shape, pods in load.items():
            quotas[shape][basket.simulation.row_of(node)] += pods
    for shape, row, pods in basket.seats:
        if shape in quotas:
            quotas[shape][row] -= pods
    seat_by_quota(basket, quotas)


def remember_seats(basket: Basket) -> Seats:
    fleet = basket.fleet
    loads: dict[str, Counter[str]] = defaultdict(Counter)
    for shape, row, pods in basket.seats:
        loads[basket.simulation.node(row).key][shape] += pods
    by_node = {
        node: dict(sorted(loads[node].items()))
        for state in fleet.groups.values()
        for node in state.young
        if node in loads or fleet.state_of(node) is NodeState.STARTING
    }
    alike: dict[str, Counter[tuple[tuple[str, int], ...]]] = defaultdict(Counter)
    for node, group in [*fleet.upcoming.items(), *basket.new_nodes.values()]:
        alike[group][tuple(sorted(loads[node].items()))] += 1
    by_group = {
        # Empty loads come last, so that the first machines to arrive are given pods.
        group: tuple((dict(load), nodes) for load, nodes in sorted(counted.items(), reverse=True))
        for group, counted in sorted(alike.items())
    }
    entries = sum(map(len, by_node.values())) + sum(sum(map(len, one)) for one in alike.values())
    return Seats(by_node, by_group) if entries <= _MOST_ENTRIES else Seats()


def _loads(basket: Basket) -> Iterator[tuple[str, Load]]:
    fleet, seats = basket.fleet, basket.situation.memory.grow.seats
    yield from ((node, load) for node, load in seats.by_node.items() if basket.has_node(node))
    for name, state in fleet.groups.items():
        if loads := [load for load, nodes in seats.by_group.get(name, ()) for _ in range(nodes)]:
            upcoming = [node for node, group in fleet.upcoming.items() if group == name]
            newcomers = [node for node in state.young if node not in seats.by_node]
            arrived = newcomers[: max(0, len(loads) - len(upcoming))]
            yield from zip(arrived + upcoming, loads, strict=False)
