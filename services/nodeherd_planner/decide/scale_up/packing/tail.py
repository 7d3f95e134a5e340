"""Packs the worst-filled bins again, exactly. For a small problem, that is all of them.

Rounding a linear program leaves its last few bins half empty, which in a small purchase is most
of the bill.
"""

import numpy as np

from nodeherd_planner.decide.scale_up.packing.problem import Bins, Counts, Problem, Work

# The work budget: the search tries every part of every subset of the items.
_MOST_SUBSETS = 600
# Of two packings that cost the same, the one with fewer bins wins.
_PER_BIN = 1e-7


def is_small(problem: Problem) -> bool:
    return bool(np.log(problem.demand + 1).sum() <= np.log(_MOST_SUBSETS))


def repack_tail(problem: Problem, bins: list[Bins], work: Work) -> list[Bins]:
    """Never worse than `bins`."""
    kept = sorted(
        bins, key=lambda one: -(one.load @ problem.worth) / (problem.price[one.kind] + _PER_BIN)
    )
    while kept:
        *rest, last = kept
        fewer = [*rest, last._replace(number=last.number - 1)] if last.number > 1 else rest
        if not is_small(problem.after(fewer)):
            break
        kept = fewer
    repacked = pack_exactly(problem.after(kept), work)
    return min(bins, kept + repacked, key=problem.score) if repacked else bins


def pack_exactly(problem: Problem, work: Work) -> list[Bins]:
    """Empty if the items are too many, or if their cheapest packing would pass a limit."""
    if not (problem.most[problem.is_open].any() and is_small(problem)):
        return []
    work.spend(30 * float((problem.demand + 1).prod()))
    bins = _cheapest(problem)
    left = problem.after(bins)
    return [] if (left.limit < 0).any() or (left.budget < 0).any() else bins


def _cheapest(problem: Problem) -> list[Bins]:
    """Leaves the limits on bins out of account. Empty if some item fits no bin."""
    subsets = _subsets(problem.demand)
    (able,), (items,) = (problem.is_open & problem.most.any(1)).nonzero(), problem.demand.nonzero()
    holds = (subsets[:, None, items] <= problem.most[able][:, items]).all(axis=2)
    holds &= ((subsets @ problem.needs)[:, None] <= problem.capacity[able]).all(axis=2)
    prices = np.where(holds, problem.price[able] + _PER_BIN, np.inf)
    kinds, price = able[prices.argmin(axis=1)], prices.min(axis=1)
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
