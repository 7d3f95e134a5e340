"""Packs the worst-filled bins again, exactly. For a small problem, that is all of them.

Rounding a linear program leaves its last few bins half empty, which in a small purchase is most
of the bill.
"""

import numpy as np

from nodeherd_planner.decide.scale_up.packing.problem import Bins, Counts, Problem

# The work budget: the search tries every part of every subset of the items.
_MOST_SUBSETS = 600
# Of two packings that cost the same, the one with fewer bins wins.
_PER_BIN = 1e-7


def repack_tail(problem: Problem, bins: list[Bins]) -> list[Bins]:
    """Never worse than `bins`."""
    kept = sorted(
        bins, key=lambda one: -(one.load @ problem.worth) / (problem.price[one.kind] + _PER_BIN)
    )
    while kept:
        *rest, last = kept
        fewer = [*rest, last._replace(number=last.number - 1)] if last.number > 1 else rest
        if np.prod(problem.after(fewer).demand + 1.0) > _MOST_SUBSETS:
            break
        kept = fewer
    tail = problem.after(kept)
    if not tail.demand.any() or np.prod(tail.demand + 1.0) > _MOST_SUBSETS:
        return bins
    repacked = _cheapest(tail)
    left = tail.after(repacked)
    if (left.limit < 0).any() or (left.budget < 0).any():
        return bins
    return min(bins, kept + repacked, key=problem.score)


def _cheapest(problem: Problem) -> list[Bins]:
    """Leaves the limits on bins out of account. Empty if some item fits no bin."""
    subsets = _subsets(problem.demand)
    holds = (subsets[:, None] <= problem.most).all(axis=2)
    holds &= ((subsets @ problem.needs)[:, None] <= problem.capacity).all(axis=2)
    prices = np.where(holds, problem.price + _PER_BIN, np.inf)
    kinds, price = prices.argmin(axis=1), prices.min(axis=1)
    loads = np.flatnonzero(np.isfinite(price))[1:]
    # Subsets are numbered so that taking one from another subtracts their numbers.
    cost, first = np.zeros(len(subsets)), np.zeros(len(subsets), np.int64)
    for whole in range(1, len(subsets)):
        parts = loads[(subsets[loads] <= subsets[whole]).all(axis=1)]
        if not len(parts):
            return []
        totals = price[parts] + cost[whole - parts]
        cost[whole], first[whole] = totals.min(), parts[totals.argmin()]
    bins, whole = [], len(subsets) - 1
    while whole:
        bins.append(Bins(int(kinds[first[whole]]), subsets[first[whole]], 1))
        whole -= int(first[whole])
    return bins


def _subsets(demand: Counts) -> Counts:
    """Every count of each item up to its demand, a row each."""
    strides = np.cumprod(np.hstack([1, demand + 1]))
    return np.asarray(np.arange(strides[-1])[:, None] // strides[:-1] % (demand + 1))
