"""Buys for pods whose placements depend on each other, asking the simulation at every step."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nodeherd.model.pods import Shape
from nodeherd_planner.decide.fleet.arrivals import probe
from nodeherd_planner.decide.scale_up.balancing import find_similar_groups
from nodeherd_planner.decide.scale_up.detours import fill_detours, launches_to_serve
from nodeherd_planner.decide.scale_up.offerings import survey
from nodeherd_planner.decide.scale_up.packing.greedy import fill
from nodeherd_planner.decide.scale_up.placing import place_some
from nodeherd_planner.decide.scale_up.ranking import Rank, rank_groups
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.scale_up.together import Gang, new_node_holds, place_whole, put_whole

# Orders groups of equal rank, given a group, its price, and its price for what it would hold.
Preference = Callable[[str, float, float], tuple[float, ...]]


def best_value(group: str, price: float, unit_price: float) -> tuple[float, ...]:
    return unit_price, price


def lowest_price(group: str, price: float, unit_price: float) -> tuple[float, ...]:
    return price, unit_price


def favouring(favourite: str) -> Preference:
    return lambda group, price, unit_price: (group != favourite, unit_price, price)


def buy_one_by_one(
    result: SchedulingResult,
    shapes: Sequence[Shape],
    preference: Preference,
    gangs: Sequence[Gang] = (),
) -> None:
    """Each of `gangs` first gets one node for all of its pods, if any node holds them."""
    buyer = _Buyer(result, preference)
    for gang in gangs:
        buyer.serve_whole(gang)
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
    """Each set of shapes that is tied together, and then each of the others by itself."""
    cohorts = []
    if any(shape.affinity or shape.resource_claims for shape in shapes):
        cohorts = result.simulation.tied_together(shapes, on_one_node=False)
    tied = {shape.key for cohort in cohorts for shape in cohort}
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
        if place_some(result, shape, self._reserved(), most):
            return True
        for group, launches in self._offers(shape):
            if result.allowance.allows(group, launches):
                *_, row = (result.open(group) for _ in range(launches))
                if result.simulation.accepts(shape)[row]:
                    result.put(shape, row, 1)
                    return True
        # With fewer nodes idle, a longer way to the pod's zone may be allowed.
        return fill_detours(result)

    def serve_whole(self, gang: Gang) -> None:
        result = self.result
        if place_whole(result, gang, self._reserved()):
            return
        first, *others = (self._groups_for(shape) for shape in gang)
        for group in first:
            if all(group in groups for groups in others) and new_node_holds(result, group, gang):
                put_whole(result, gang, result.open(group))
                return
        if len(gang) == 1:
            self._serve_most(gang[0], first)

    def _serve_most(self, shape: Shape, groups: Sequence[str]) -> None:
        """No node holds all of these pods. The first decides where the rest go, so room counts."""
        result, best = self.result, ""
        room = result.simulation.room(shape)
        room[[*result.shunned(shape), *self._reserved()]] = 0
        most = int(room.max(initial=0))
        for group in groups:
            zone = next(result.next_zones(group))
            (copies,) = probe(result.simulation, [shape], result.template(group), zone)
            if isinstance(copies, int) and copies > most:
                most, best = copies, group
        if most:
            row = result.open(best) if best else int(room.argmax())
            result.put(shape, row, min(most, result.waiting[shape.key]))

    def _reserved(self) -> list[int]:
        return [row for rows in self.result.reserve.values() for row in rows]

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
