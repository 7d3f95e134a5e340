"""Seating and buying, for any scope."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from nodeherd.model.actions import Grow
from nodeherd.model.pods import Pod
from nodeherd_planner.decide.fleet import Fleet
from nodeherd_planner.decide.scale_up.basket import Basket, NewNode
from nodeherd_planner.decide.scale_up.buying import lower_bound, shop
from nodeherd_planner.decide.scale_up.demand import read_demand
from nodeherd_planner.decide.scale_up.remembered import seat_as_remembered
from nodeherd_planner.decide.scale_up.seating import seat_anywhere, seat_nominated
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation


@dataclass(frozen=True)
class Purchase:
    nodes: list[NewNode]
    seats: dict[str, str]
    unplaced: list[Pod]
    per_hour: float
    lower_bound: float

    @classmethod
    def of(cls, basket: Basket, bound: float) -> "Purchase":
        seats = basket.seats_by_pod()
        unplaced = [pod for pod in basket.pods if pod.key not in seats]
        return cls(list(basket.new_nodes.values()), seats, unplaced, basket.per_hour, bound)

    @property
    def add(self) -> dict[str, int]:
        return dict(Counter(sorted(node.group for node in self.nodes)))

    def grows(self, fleet: Fleet) -> tuple[Grow, ...]:
        return tuple(
            Grow(group, add, fleet.groups[group].target + add) for group, add in self.add.items()
        )


def seat_pending(situation: Situation, simulation: Simulation) -> dict[str, str]:
    """Seats waiting pods in room that exists or is on its way. Returns each one's node."""
    demand = read_demand(situation, simulation)
    basket = Basket(situation, simulation, demand.asking + demand.patient)
    seat_nominated(basket)
    seat_as_remembered(basket)
    # The scheduler too avoids the unneeded nodes, which are soft-tainted.
    if unneeded := [one for one in situation.memory.disrupt.unneeded_since if basket.has_node(one)]:
        seat_anywhere(basket, [simulation.row_of(name) for name in unneeded])
    seat_anywhere(basket)
    return demand.held | basket.seats_by_pod()


def buy(
    situation: Situation,
    simulation: Simulation,
    pods: Sequence[Pod],
    groups: Collection[str] | None = None,
) -> Purchase:
    """Adds the cheapest nodes for these pods to the simulation, and seats the pods."""
    basket = Basket(situation, simulation, pods, groups)
    bought = basket.attempt(shop)
    bound = lower_bound(basket, bought)
    basket.adopt(bought)
    return Purchase.of(basket, bound)
