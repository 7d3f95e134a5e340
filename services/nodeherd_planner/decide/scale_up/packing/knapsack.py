"""Searches for the loads that are worth more than their bins cost.

It is a branch and bound that decides one item at a time, for several kinds at once. Only the most
promising partial loads go on to the next item. What the others might have reached is kept as a
ceiling, so a search of any width says truly how much a bin could hold at most.

A ceiling comes from any price for each resource, a *rate*: the free room at those rates, plus the
profit on each item that is worth more than the room that it takes.
"""

from typing import NamedTuple

import numpy as np

from nodeherd_planner.decide.scale_up.packing.highs import Program
from nodeherd_planner.decide.scale_up.packing.problem import Column, Counts, Problem, Values, Work

_KINDS_AT_ONCE = 8
_LOADS_KEPT = 30
# Odd numbers that hash a partial load's kind and free room.
_MIXERS = np.random.default_rng(0).integers(1 << 62, size=64) | 1


class Found(NamedTuple):
    columns: list[Column]
    # By kind: no load is worth more than this.
    held: Values


class Knapsack:
    def __init__(self, problem: Problem, work: Work) -> None:
        self._problem, self._work = problem, work
        # The best rates for each kind, when it was last searched.
        self._rates: dict[int, Values] = {}

    def search(self, values: Values, hurdles: Values, width: int) -> Found:
        """`values` is by item. A load must be worth more than the hurdle of its kind."""
        problem = self._problem
        held = self._ceilings(values, self._all_rates(values))
        hopeful = np.flatnonzero(held > hurdles)
        promise = held[hopeful] / np.maximum(hurdles[hopeful], 1e-12)
        kinds = hopeful[np.argsort(-promise, kind="stable")][: _KINDS_AT_ONCE * (1 + width // 256)]
        for kind in kinds.tolist():
            self._rates[kind] = self._best_rates(kind, values)
        rates = self._all_rates(values)
        held = self._ceilings(values, rates)
        kinds = kinds[held[kinds] > hurdles[kinds]]
        if not len(kinds):
            return Found([], held)
        own = np.array([self._rates[kind] for kind in kinds.tolist()])
        single = _single_rates(problem, values)
        mixed = (own[:, None] + single[None, : problem.needs.shape[1]]) / 2
        rates = np.vstack([own, single, *mixed[:3]])
        found = self._branch(kinds, values, hurdles[kinds], rates, width)
        held[kinds] = np.minimum(held[kinds], found.held)
        return Found(found.columns, held)

    def _all_rates(self, values: Values) -> Values:
        return np.vstack([_single_rates(self._problem, values), *self._rates.values()])

    def _ceilings(self, values: Values, rates: Values) -> Values:
        problem = self._problem
        profits = np.maximum(values[:, None] - problem.needs @ rates.T, 0)
        self._work.spend(200 + problem.most.size * len(rates) / 1000)
        return np.asarray((problem.capacity @ rates.T + problem.most @ profits).min(axis=1))

    def _best_rates(self, kind: int, values: Values) -> Values:
        """They give the worth of the best load, if items could be cut."""
        problem = self._problem
        items = np.flatnonzero((values > 0) & (problem.most[kind] > 0))
        program = Program(np.ones(problem.needs.shape[1]), self._work)
        program.add_columns(-values[items], problem.shares[kind, items], problem.most[kind, items])
        return np.asarray(program.solve()[2] / np.maximum(problem.capacity[kind], 1))

    def _branch(
        self, kinds: Counts, values: Values, hurdles: Values, rates: Values, width: int
    ) -> Found:
        problem = self._problem
        items = np.flatnonzero((values > 0) & problem.most[kinds].any(axis=0))
        items = items[np.argsort(-values[items], kind="stable")]
        needs, most = problem.needs[items], problem.most[kinds][:, items]
        # By step: the profit and the smallest needs among the items that come after it.
        profits = most.T[:, :, None] * np.maximum(values[items, None] - needs @ rates.T, 0)[:, None]
        to_come = profits[::-1].cumsum(axis=0)[::-1] - profits
        smallest = np.minimum.accumulate(needs[::-1])[::-1]
        mixers = np.resize(_MIXERS, needs.shape[1]) * np.arange(1, 2 * needs.shape[1], 2)

        held, scale = hurdles.copy(), np.maximum(hurdles, 1e-12)
        kind, free, worth = np.arange(len(kinds)), problem.capacity[kinds], np.zeros(len(kinds))
        loads = np.zeros((len(kinds), len(values)), np.int32)
        for step, (item, need) in enumerate(zip(items.tolist(), needs, strict=True)):
            used = need > 0
            ways = np.minimum(most[kind, step], (free[:, used] // need[used]).min(axis=1)) + 1
            parent = np.repeat(np.arange(len(kind)), ways)
            self._work.spend(25)
            if len(parent) == len(kind):
                continue
            count = np.repeat(ways.cumsum(), ways) - np.arange(len(parent)) - 1
            kind, free = kind[parent], free[parent] - count[:, None] * need
            worth = worth[parent] + count * values[item]
            hope = worth.copy()
            if step + 1 < len(items):
                has_room = (free >= smallest[step + 1]).all(axis=1)
                hope += has_room * (free @ rates.T + to_come[step, kind]).min(axis=1)
            kept = np.flatnonzero(hope > hurdles[kind])
            kept = kept[np.argsort(-hope[kept] / scale[kind[kept]], kind="stable")]
            # Of those with the same room left, only the most valuable matters.
            firsts = np.unique(free[kept] @ mixers + kind[kept], return_index=True)[1]
            kept = kept[np.sort(firsts)]
            np.maximum.at(held, kind[kept[width:]], hope[kept[width:]])
            self._work.spend(110 + len(parent) * (0.25 + len(rates) / 200))
            kept = kept[:width]
            kind, free, worth, loads = kind[kept], free[kept], worth[kept], loads[parent[kept]]
            loads[:, item] = count[kept]
            if not len(kept):
                break
        np.maximum.at(held, kind, worth)
        best = np.argsort(-worth / scale[kind], kind="stable")[:_LOADS_KEPT]
        best = best[worth[best] > hurdles[kind[best]]]
        return Found([(int(kinds[kind[one]]), loads[one].astype(np.int64)) for one in best], held)


def _single_rates(problem: Problem, values: Values) -> Values:
    """Rates that put a price on one resource only, or on none. The highest come first."""
    needs = problem.needs
    ratios = np.sort(np.where(needs > 0, values[:, None] / np.maximum(needs, 1), 0), axis=0)
    levels = ratios[[-1, 3 * len(ratios) // 4, len(ratios) // 2]]
    return np.vstack([*map(np.diag, levels), np.zeros(needs.shape[1])])
