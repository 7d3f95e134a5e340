"""Placing and buying, for any scope."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nodeherd.model.actions import Grow
from nodeherd.model.pods import Pod
from nodeherd_planner.decide.fleet import Fleet
from nodeherd_planner.decide.scale_up.buying import buy_for_waiting, lower_bound
from nodeherd_planner.decide.scale_up.demand import read_demand
from nodeherd_planner.decide.scale_up.disputes import shunned_up_to
from nodeherd_planner.decide.scale_up.offerings import survey
from nodeherd_planner.decide.scale_up.packing import item_values
from nodeherd_planner.decide.scale_up.placing import place_anywhere, place_by_quota, place_nominated
from nodeherd_planner.decide.scale_up.remembered import place_as_remembered
from nodeherd_planner.decide.scale_up.result import NewNode, SchedulingResult
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation


@dataclass(frozen=True)
class Purchase:
    nodes: list[NewNode]
    placements: dict[str, str]
    unplaced: list[Pod]
    per_hour: float
    lower_bound: float

    @classmethod
    def of(cls, result: SchedulingResult, bound: float) -> "Purchase":
        placements = result.placements_by_pod()
        unplaced = [pod for pod in result.pods if pod.key not in placements]
        return cls(list(result.new_nodes.values()), placements, unplaced, result.per_hour, bound)

    @property
    def add(self) -> dict[str, int]:
        return dict(Counter(sorted(node.group for node in self.nodes)))

    def together_with(self, later: "Purchase") -> "Purchase":
        return Purchase(
            self.nodes + later.nodes,
            self.placements | later.placements,
            self.unplaced + later.unplaced,
            round(self.per_hour + later.per_hour, 9),
            self.lower_bound + later.lower_bound,
        )

    def placed(self, pods: Iterable[Pod]) -> list[tuple[Pod, str]]:
        return [(pod, self.placements[pod.key]) for pod in pods]

    def grows(self, fleet: Fleet) -> tuple[Grow, ...]:
        return tuple(
            Grow(group, add, fleet.groups[group].target + add) for group, add in self.add.items()
        )


def place_pending(
    situation: Situation, simulation: Simulation, planned: Mapping[str, Counter[str]]
) -> dict[str, str]:
    """Places waiting pods in room that exists or is on its way. Returns each one's node.

    `planned` is the room that was set aside for the successors of evicted pods, by shape and node.
    """
    demand = read_demand(situation, simulation)
    shunned = shunned_up_to(situation, situation.memory.grow.disputes)
    pods = demand.asking + demand.patient
    result = SchedulingResult(situation, simulation, pods, shunned_up_to=shunned)
    place_nominated(result)
    place_as_remembered(result)
    quotas = {
        shape: Counter({simulation.row_of(name): pods for name, pods in nodes.items()})
        for shape, nodes in planned.items()
    }
    place_by_quota(result, quotas)
    # The scheduler too avoids the unneeded nodes, which are soft-tainted.
    if unneeded := [one for one in situation.memory.disrupt.unneeded_since if result.has_node(one)]:
        place_anywhere(result, [simulation.row_of(name) for name in unneeded])
    place_anywhere(result)
    return demand.held | result.placements_by_pod()


def place_or_buy(
    situation: Situation, simulation: Simulation, pods: Sequence[Pod], vacated: Sequence[str]
) -> Purchase:
    """As the grow scope would serve these pods, were they pending and `vacated` retiring."""
    result = SchedulingResult(situation, simulation, pods)
    result.allowance = result.allowance.under_price_cap(situation, vacated)
    place_anywhere(result)
    if result.waiting.total():
        buy_for_waiting(result)
    return Purchase.of(result, 0.0)


def buy(
    situation: Situation,
    simulation: Simulation,
    pods: Sequence[Pod],
    groups: Collection[str],
    open_rows: Sequence[int],
    spare_rows: Mapping[str, list[int]],
    *,
    with_bound: bool,
) -> Purchase:
    """Adds the cheapest nodes for these pods to the simulation, and places the pods.

    The room of `open_rows` is free. `spare_rows`, by group, are used in place of new nodes.
    """
    result = SchedulingResult(situation, simulation, pods, groups)
    for group, rows in spare_rows.items():
        result.set_aside(group, rows)
    bought = result.attempt(partial(buy_for_waiting, open_rows=open_rows))
    bound = lower_bound(result, bought) if with_bound else 0.0
    result.adopt(bought)
    return Purchase.of(result, bound)


def prices_of_shapes(
    situation: Situation, simulation: Simulation, pods: Sequence[Pod], groups: Collection[str]
) -> dict[str, float]:
    """What one pod of each shape would cost an hour, if all these pods were packed anew."""
    result = SchedulingResult(situation, simulation, pods, groups)
    offerings = survey(result, result.waiting)
    # A few prepaid nodes do not make all pods free.
    listed = np.array([situation.fleet.groups[name].price.per_hour for name in offerings.groups])
    problem = replace(offerings.problem, price=np.maximum(offerings.problem.price, listed))
    values = item_values(problem).tolist() if offerings.items else []
    priced = zip(offerings.items, values, strict=True)
    return {shape.key: value for shapes, value in priced for shape in shapes}
