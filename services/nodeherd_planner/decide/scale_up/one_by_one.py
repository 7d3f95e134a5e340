"""Buys for pods whose placements depend on each other, asking the simulation at every step."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from nodeherd.model.pods import Shape
from nodeherd_planner.decide.scale_up.balancing import find_similar_groups
from nodeherd_planner.decide.scale_up.detours import fill_detours, launches_to_serve
from nodeherd_planner.decide.scale_up.offerings import survey
from nodeherd_planner.decide.scale_up.packing.greedy import fill
from nodeherd_planner.decide.scale_up.placing import place_some
from nodeherd_planner.decide.scale_up.ranking import Rank, rank_groups
from nodeherd_planner.decide.scale_up.result import SchedulingResult

# Orders groups of equal rank, given a group, its price, and its price for what it would hold.
Preference = Callable[[str, float, float], tuple[float, ...]]


def best_value(group: str, price: float, unit_price: float) -> tuple[float, ...]:
    return unit_price, price


def lowest_price(group: str, price: float, unit_price: float) -> tuple[float, ...]:
    return price, unit_price


def favouring(favourite: str) -> Preference:
    return lambda group, price, unit_price: (group != favourite, unit_price, price)


def buy_one_by_one(
    result: SchedulingResult, shapes: Sequence[Shape], preference: Preference
) -> None:
    buyer = _Buyer(result, preference)
    placements = None
    while placements != len(result.placements):
        placements = len(result.placements)
        for cohort in _cohorts(result, shapes):
            # Pods that must sit together take turns, so that none fills a node by itself.
            most = 1 if len(cohort) > 1 else result.waiting[cohort[0].key]
            served = cohort
            while served:
                served = [one for one in cohort if buyer.serve(one, most)]


def _cohorts(result: SchedulingResult, shapes: Sequence[Shape]) -> list[list[Shape]]:
    """The shapes that affinity ties together, and then each of the others by itself."""
    tied: set[str] = set()
    if any(shape.affinity for shape in shapes):
        bare = [replace(shape, anti_affinity=(), spread=(), claims=()) for shape in shapes]
        tied = result.simulation.entangled(bare)
    cohorts = [[shape for shape in shapes if shape.key in tied]] if tied else []
    return cohorts + [[shape] for shape in shapes if shape.key not in tied]


class _Buyer:
    def __init__(self, result: SchedulingResult, preference: Preference) -> None:
        self.result, self.preference = result, preference
        self.offerings = survey(result, result.waiting)
        self.item_of = {
            shape.key: item for item, shapes in enumerate(self.offerings.items) for shape in shapes
        }
        self.ranks = rank_groups(result, self.offerings)
        self.similar_groups = find_similar_groups(result, self.ranks)
        self._unit_prices: dict[int, float] = {}
        self._priced_at = 0

    def serve(self, shape: Shape, most: int) -> bool:
        result = self.result
        if not result.waiting[shape.key]:
            return False
        reserved = [row for rows in result.reserve.values() for row in rows]
        if place_some(result, shape, reserved, most):
            return True
        for group, launches in self._offers(shape):
            if result.allowance.allows(group, launches):
                *_, row = (result.open(group) for _ in range(launches))
                if result.simulation.accepts(shape)[row]:
                    result.put(shape, row, 1)
                    return True
        # With fewer nodes idle, a longer way to the pod's zone may be allowed.
        return fill_detours(result)

    def _offers(self, shape: Shape) -> Iterator[tuple[str, int]]:
        """Groups that would take the pod, best first, each with the nodes that it must launch."""
        groups = self.result.fleet.groups

        def merit(offer: tuple[str, int]) -> tuple[Rank, float]:
            return self.ranks[offer[0]], groups[offer[0]].price.per_hour * offer[1]

        detours: list[tuple[str, int]] = []
        for group in self._groups_for(shape):
            launches = launches_to_serve(self.result, group, shape)
            if launches == 1:
                yield min([(group, 1), *detours], key=merit)
            elif launches:
                detours.append((group, launches))
        yield from sorted(detours, key=merit)[:1]

    def _groups_for(self, shape: Shape) -> list[str]:
        result, problem = self.result, self.offerings.problem
        if shape.key not in self.item_of:
            return []
        order = {
            name: (
                (self.ranks[name][0], not result.prepaid_room(name), *self.ranks[name]),
                self.preference(name, float(problem.price[kind]), self._unit_price(kind)),
                name,
            )
            for kind, name in enumerate(self.offerings.groups)
            if problem.most[kind, self.item_of[shape.key]] and result.allowance.allows(name)
        }
        balanced = (
            similar
            for name in sorted(order, key=order.__getitem__)
            for similar in sorted(
                self.similar_groups[name],
                key=lambda one: (not result.prepaid_room(one), result.size_of(one), one),
            )
        )
        return list(dict.fromkeys(similar for similar in balanced if similar in order))

    def _unit_price(self, kind: int) -> float:
        """Worked out again only when a good part of the pods has been placed."""
        problem, waiting = self.offerings.problem, self.result.waiting
        if not 0.9 * self._priced_at < waiting.total() <= self._priced_at:
            self._unit_prices, self._priced_at = {}, waiting.total()
        if kind not in self._unit_prices:
            left = [sum(waiting[shape.key] for shape in shapes) for shapes in self.offerings.items]
            load = fill(problem, kind, np.array(left), lambda free: problem.shares[kind] @ free)
            self._unit_prices[kind] = round(float(problem.price[kind] / (load @ problem.worth)), 9)
        return self._unit_prices[kind]
