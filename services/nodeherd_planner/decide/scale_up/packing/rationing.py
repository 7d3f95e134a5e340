"""When a budget cannot pay for every item, spends the last of it on as many as it can.

Rounding a linear program takes the bins of best value, and may leave a remainder that buys
nothing. Two bins of the second-best kind would often have held more than one of the best.
"""

from collections.abc import Sequence

import numpy as np

from nodeherd_planner.decide.scale_up.packing.greedy import pack_greedily
from nodeherd_planner.decide.scale_up.packing.highs import Program
from nodeherd_planner.decide.scale_up.packing.problem import Bins, Column, Problem, Work

_BINS_CHOSEN_AGAIN = 6
_MOST_KINDS = 20
_MOST_COLUMNS = 150


def ration(problem: Problem, bins: list[Bins], known: Sequence[Column], work: Work) -> list[Bins]:
    """Never worse than `bins`. `known` are loads that have been found already."""
    kept = _without_the_worst(problem, bins)
    tail = problem.after(kept)
    if not (columns := _columns(tail, [*((one.kind, one.load) for one in bins), *known])):
        return bins
    kinds, loads = map(np.array, zip(*columns, strict=True))
    program = Program(tail.ceilings, work)
    program.add_columns(tail.price[kinds], np.hstack([-loads, tail.limits_used[kinds]]))
    program.add_columns(*tail.left_out(len(tail.ceilings)))
    amounts = program.solve_whole(len(columns))
    chosen = kept + [Bins(*columns[at], int(amounts[at])) for at in np.flatnonzero(amounts)]
    # HiGHS works to a tolerance, and a budget has none.
    left = problem.after(chosen)
    is_valid = (left.budget >= 0).all() and (left.limit >= 0).all()
    return min(bins, chosen, key=problem.score) if is_valid else bins


def _without_the_worst(problem: Problem, bins: list[Bins]) -> list[Bins]:
    kept, to_drop = [], _BINS_CHOSEN_AGAIN
    for one in sorted(bins, key=lambda one: _merit(problem, one)):
        dropped = min(to_drop, one.number)
        to_drop -= dropped
        if dropped < one.number:
            kept.append(one._replace(number=one.number - dropped))
    return kept


def _merit(problem: Problem, one: Bins) -> float:
    return float((one.load * problem.weight).sum() / (problem.price[one.kind] + 1e-9))


def _columns(tail: Problem, known: Sequence[Column]) -> list[Column]:
    """What each kind would hold if it were the only one, and then the known loads."""
    kinds = np.flatnonzero(tail.is_open & tail.most.any(axis=1))
    kinds = kinds[np.argsort(tail.price[kinds], kind="stable")][:_MOST_KINDS]
    values = tail.weight * np.ones(len(tail.demand))
    alone = (one for kind in kinds.tolist() for one in pack_greedily(tail.only([kind]), values))
    distinct: dict[tuple[int, bytes], Column] = {}
    for kind, wanted in [*((one.kind, one.load) for one in alone), *known]:
        if tail.is_open[kind] and (load := np.minimum(wanted, tail.most[kind])).any():
            distinct[kind, load.tobytes()] = kind, load
    return list(distinct.values())[:_MOST_COLUMNS]
