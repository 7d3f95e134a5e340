"""Which few further kinds of bin would lower the cost of a packing the most.

Packing with each kind in turn would take too long. So the values that the last packing put on the
items rank the kinds, and only the most promising are tried. Kinds are added one at a time, and
then each choice is made again in the light of the others.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from nodeherd_planner.decide.scale_up.packing import pack, tightest_bound
from nodeherd_planner.decide.scale_up.packing.greedy import greedy_bins
from nodeherd_planner.decide.scale_up.packing.problem import Counts, Problem, Values

# A kind's promise is judged by its first few loads of the items that cost the most.
_LOADS_TO_JUDGE = 8
_ITEMS_TO_JUDGE = 40
_KINDS_TRIED = 4


class Selection:
    def __init__(self, problem: Problem, given: Sequence[int]) -> None:
        """`given` are the kinds that there are in any case. The rest are on offer."""
        self._problem, self._given = problem, list(given)
        others = np.setdiff1d(np.arange(len(problem.price)), given)
        offered = problem.among(others)
        plenty = np.full_like(offered.limit, problem.demand.sum())
        self._offered: list[int] = others[
            replace(offered, limit=plenty).without_dominated()[1]
        ].tolist()
        self._packed: dict[frozenset[int], tuple[tuple[float, float], Values]] = {}

    def bound(self) -> float:
        """No packing costs less, even with every kind."""
        return tightest_bound(self._with(self._offered))

    def choose(self, most: int, least_saving: float) -> list[int]:
        """In the order in which to add them. Each saves at least `least_saving`."""
        chosen: list[int] = []
        while len(chosen) < most and (kind := self._best_addition(chosen)) is not None:
            if not self._saves([*chosen, kind], chosen, least_saving / 2):
                break
            chosen.append(kind)
        # A kind that serves every item fairly well wins the first round, and is not needed later.
        for kind in chosen[:-1]:
            others = [one for one in chosen if one != kind]
            other = self._best_addition(others)
            if other is not None and self._saves([*others, other], chosen, 0):
                chosen = [*others, other]
        return self._in_order(min(chosen, self._favourites[:most], key=self._cost), least_saving)

    def _in_order(self, kinds: list[int], least_saving: float) -> list[int]:
        ordered: list[int] = []
        while rest := [kind for kind in kinds if kind not in ordered]:
            best = min(rest, key=lambda kind: self._cost([*ordered, kind]))
            if not self._saves([*ordered, best], ordered, least_saving):
                break
            ordered.append(best)
        return ordered

    def _saves(self, kinds: list[int], over: list[int], amount: float) -> bool:
        left, cost = self._cost(over)
        return self._cost(kinds) < (left, cost - amount)

    def _best_addition(self, chosen: list[int]) -> int | None:
        values = self._pack(chosen)[1]
        dearest = np.argsort(-values * self._problem.demand, kind="stable")[:_ITEMS_TO_JUDGE]
        rest = (kind for kind in self._offered if kind not in chosen)
        promise = {kind: self._promise(kind, values, dearest) for kind in rest}
        ranked = sorted(promise, key=lambda kind: -promise[kind])
        favourites = [kind for kind in self._favourites if kind not in chosen]
        tried = dict.fromkeys(ranked[:_KINDS_TRIED] + favourites[: _KINDS_TRIED // 2])
        return min(tried, key=lambda kind: self._cost([*chosen, kind]), default=None)

    def _promise(self, kind: int, values: Values, items: Counts) -> float:
        """By how much its bins would hold more value than they cost."""
        whole, values = self._problem.among(np.array([kind])), values[items]
        alone = replace(
            whole,
            demand=whole.demand[items],
            needs=whole.needs[items],
            most=whole.most[:, items],
            weight=np.ones(1),
        )
        gains = (
            float(load @ values - alone.price[0]) * number
            for _, load, number in islice(greedy_bins(alone, values), _LOADS_TO_JUDGE)
        )
        return sum(takewhile(lambda gain: gain > 0, gains))

    @cached_property
    def _favourites(self) -> list[int]:
        """Those on which a packing with every kind spends the most."""
        kinds, spent = self._given + self._offered, Counter[int]()
        for kind, _, number in pack(problem := self._with(self._offered)).bins:
            spent[kinds[kind]] += problem.price[kind] * number
        return [kind for kind, _ in spent.most_common() if kind not in self._given]

    def _cost(self, kinds: list[int]) -> tuple[float, float]:
        """The items that are left out, and then the cost."""
        return self._pack(kinds)[0]

    def _pack(self, kinds: list[int]) -> tuple[tuple[float, float], Values]:
        if (key := frozenset(kinds)) not in self._packed:
            packing = pack(problem := self._with(sorted(kinds)))
            left, cost, _ = problem.score(packing.bins)
            # Scaled so that the items together are worth what they cost.
            values = packing.values * cost / (float(packing.values @ problem.demand) or 1)
            self._packed[key] = (left, cost), values
        return self._packed[key]

    def _with(self, kinds: list[int]) -> Problem:
        return self._problem.among(np.array(self._given + kinds, np.int64))
