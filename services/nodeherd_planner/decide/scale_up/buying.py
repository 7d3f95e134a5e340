"""Finds the cheapest nodes for the pods that wait, by trying the ways that suit them."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from nodeherd_planner.decide.scale_up.in_bulk import buy_in_bulk
from nodeherd_planner.decide.scale_up.offerings import follows_others, survey
from nodeherd_planner.decide.scale_up.one_by_one import (
    Preference,
    best_value,
    buy_one_by_one,
    favouring,
    lowest_price,
)
from nodeherd_planner.decide.scale_up.packing import pack, tightest_bound
from nodeherd_planner.decide.scale_up.result import SchedulingResult, best_of
from nodeherd_planner.decide.scale_up.together import Gang, waiting_gangs

# Further preferences are tried while the pods that they must place add up to no more than this.
_PLACEMENTS_TO_TRY = 400
_SETTLING_ROUNDS = 3


def buy_for_waiting(result: SchedulingResult, open_rows: Sequence[int] = ()) -> None:
    """`open_rows` are nodes that we have already, whose room is packed along with the new."""
    if len({shape.priority for shape in result.waiting_shapes()}) <= 1:
        _buy_for_waiting(result, open_rows)
        return
    attempts = [result.attempt(partial(_buy_for_waiting, open_rows=open_rows))]
    if attempts[0].waiting.total():
        attempts.append(result.attempt(partial(_buy_by_priority, open_rows=open_rows)))
    result.adopt(best_of(attempts))


def buy_the_rest(result: SchedulingResult, placed: SchedulingResult) -> None:
    """Keeps the placements of the attempt `placed`, and buys for the pods that it left waiting."""
    result.adopt(placed)
    buy_for_waiting(result)


def lower_bound(before: SchedulingResult, after: SchedulingResult, *, prove: bool = False) -> float:
    """What any nodes would cost at least, for the pods that `after` places on new ones."""
    served: Counter[str] = Counter()
    for shape, row, pods in after.placements:
        if row in after.new_nodes:
            served[shape] += pods
    if not served:
        return 0.0
    problem = before.posed.get(frozenset(served.items())) or survey(before, served).problem
    bound = tightest_bound(problem) if prove else pack(problem).lower_bound
    return min(round(bound, 6), after.per_hour)


def _buy_by_priority(result: SchedulingResult, open_rows: Sequence[int]) -> None:
    """Where a limit leaves some pods out, it should be the least important."""
    waiting, result.waiting = result.waiting, Counter()
    for priority in sorted({shape.priority for shape in result.shapes.values()}, reverse=True):
        for key, shape in result.shapes.items():
            if shape.priority == priority:
                result.waiting[key] = waiting[key]
        _buy_for_waiting(result, open_rows)


def _buy_for_waiting(result: SchedulingResult, open_rows: Sequence[int]) -> None:
    shapes = result.waiting_shapes()
    attempts = []
    if not any(map(follows_others, shapes)):
        keys = [shape.key for shape in shapes]
        attempts.append(result.attempt(partial(buy_in_bulk, keys=keys, open_rows=open_rows)))
        if not attempts[0].misjudged:
            result.adopt(attempts[0])
            return
    entangled = sum(result.waiting[key] for key in result.entangled)
    preferences: list[Preference] = [best_value, lowest_price]
    preferences += [
        favouring(name) for name in result.fleet.groups if result.allowance.allows(name)
    ]
    gangs = waiting_gangs(result)
    for preference in preferences[
        : max(1, _PLACEMENTS_TO_TRY // max(entangled, len(result.pods) // 2, 20))
    ]:
        attempts.append(_settled(result, open_rows, preference, gangs))
        # Followers that may choose among several leaders can cost less apart.
        if any(len(gang) > 1 for gang in gangs):
            attempts.append(_settled(result, open_rows, preference, ()))
    result.adopt(best_of(attempts))


def _settled(
    result: SchedulingResult,
    open_rows: Sequence[int],
    preference: Preference,
    gangs: Sequence[Gang],
) -> SchedulingResult:
    """Spread may allow a placement while nodes come one by one, and refuse it once all have."""
    spreads = any(shape.spread for shape in result.waiting_shapes())
    groups = result.fleet.groups
    bought: list[str] = []

    def buy(attempt: SchedulingResult) -> None:
        for group in bought:
            attempt.open(group)
        shapes = attempt.waiting_shapes()
        entangled = [one for one in shapes if one.key in attempt.entangled]
        buy_one_by_one(attempt, entangled, preference, gangs)
        free = [one.key for one in shapes if one.key not in attempt.entangled]
        before = len(attempt.opened)
        buy_in_bulk(attempt, free, open_rows)
        # Those nodes may have brought another zone of their group within reach.
        further = any(groups[name].spans_zones for name in [*attempt.opened.values()][before:])
        if attempt.misjudged or (free and (spreads or further) and attempt.waiting.total()):
            buy_one_by_one(attempt, attempt.waiting_shapes(), preference)

    for _ in range(_SETTLING_ROUNDS):
        attempt = result.attempt(buy)
        added = [group for row, group in attempt.opened.items() if row not in result.opened]
        if not spreads or added == bought:
            break
        bought = added
    return attempt
