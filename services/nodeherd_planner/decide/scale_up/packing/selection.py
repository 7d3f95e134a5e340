"""Which few further kinds of bin would lower the cost of a packing the most.

Packing with each kind in turn would take too long. So the values that the last packing put on the
items rank the kinds, and only the most promising are tried. Kinds are added one at a time, and
then each choice is made again in the light of the others.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from nodeherd_planner.decide.scale_up.packing import pack, pack_roughly
from nodeherd_planner.decide.scale_up.packing.bound import bound_by_volume
from nodeherd_planner.decide.scale_up.packing.columns import Master
from nodeherd_planner.decide.scale_up.packing.greedy import greedy_bins
from nodeherd_planner.decide.scale_up.packing.problem import Counts, Packing, Problem, Values, Work

# A kind's promise is judged by its first few loads of the items that cost the most.
_LOADS_TO_JUDGE = 8
_ITEMS_TO_JUDGE = 40
# After the first round, only so many of the most promising are judged again.
_KINDS_IN_THE_RUNNING = 200
_GAP = 1e-4
# With fewer items, a packing that is far above its bound is so only because bins are whole.
_MANY_ITEMS = 100
_LOOSE = 0.03

_Packer = Callable[[Problem], Packing]


class Effort(NamedTuple):
    # In each round, so many kinds are packed roughly, and the best few of those in full.
    tried: int
    finalists: int
    reconsiders: bool
    # For the linear program over every kind.
    work: int


THOROUGH = Effort(6, 3, True, 1_500_000)
QUICK = Effort(3, 1, False, 400_000)


class Selection:
    def __init__(self, problem: Problem, given: Sequence[int], effort: Effort) -> None:
        """`given` are the kinds that there are in any case. The rest are on offer."""
        self._problem, self._given, self._effort = problem, list(given), effort
        others = np.setdiff1d(np.arange(len(problem.price)), given)
        plenty = np.full(len(others), problem.demand.sum())
        _, kept = replace(problem.among(others), limit=plenty).without_dominated()
        self._offered: list[int] = others[kept].tolist()
        self._in_the_running = self._offered
        self._packed: dict[tuple[_Packer, frozenset[int]], tuple[Problem, Packing]] = {}

    @cached_property
    def bound(self) -> float:
        """No packing costs less, even with every kind."""
        return max(self._relaxed.bound, bound_by_volume(self._relaxed.problem))

    @property
    def is_rough(self) -> bool:
        """Whether the items are too many for `pack`, whose errors may then hide a saving."""
        problem, packing = self._pack([], pack)
        is_loose = problem.cost(packing.bins) > (1 + _LOOSE) * packing.lower_bound
        return is_loose and len(problem.demand) > _MANY_ITEMS

    def choose(self, most: int, least_saving: float) -> list[int]:
        """In the order in which to add them. Each saves at least `least_saving`."""
        chosen: list[int] = []
        while len(chosen) < most and self._may_save(chosen, least_saving):
            kind = self._best_addition(chosen)
            if kind is None or not self._saves([*chosen, kind], chosen, least_saving / 2):
                break
            chosen.append(kind)
        # A kind that serves every item fairly well wins the first round, and is not needed later.
        for kind in chosen[:-1] if self._effort.reconsiders else ():
            if not self._may_save(chosen, least_saving / 2):
                break
            others = [one for one in chosen if one != kind]
            other = self._best_addition(others)
            if other is not None and self._saves([*others, other], chosen, 0):
                chosen = [*others, other]
        if self._saves(favourites := self._favourites[:most], chosen, least_saving / 2):
            chosen = favourites
        return self._in_order(chosen, least_saving) if self._effort.reconsiders else chosen

    def _in_order(self, kinds: list[int], least_saving: float) -> list[int]:
        ordered: list[int] = []
        while rest := [kind for kind in kinds if kind not in ordered]:
            best = min(rest, key=lambda kind: self._cost([*ordered, kind]))
            if not self._saves([*ordered, best], ordered, least_saving):
                break
            ordered.append(best)
        return ordered

    def _may_save(self, kinds: list[int], amount: float) -> bool:
        left, cost = self._cost(kinds)
        return bool(left) or cost - amount > self.bound

    def _saves(self, kinds: list[int], over: list[int], amount: float) -> bool:
        left, cost = self._cost(over)
        return self._cost(kinds) < (left, cost - amount)

    def _best_addition(self, chosen: list[int]) -> int | None:
        values, effort = self._values(chosen), self._effort
        dearest = np.argsort(-values * self._problem.demand, kind="stable")[:_ITEMS_TO_JUDGE]
        ranked = sorted(self._in_the_running, key=lambda one: -self._promise(one, values, dearest))
        self._in_the_running = sorted(ranked[:_KINDS_IN_THE_RUNNING])
        favourites = [kind for kind in self._favourites if kind not in chosen][: effort.tried // 3]
        promising = [kind for kind in ranked if kind not in chosen + favourites]
        tried = (favourites + promising)[: effort.tried]
        tried.sort(key=lambda kind: self._cost([*chosen, kind], pack_roughly))
        finalists = tried[: effort.finalists]
        return min(finalists, key=lambda kind: self._cost([*chosen, kind]), default=None)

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
    def _relaxed(self) -> Master:
        """With every kind, in fractions. It goes on from the packing with the given ones."""
        columns = [(kind, load) for kind, load, _ in self._pack([], pack)[1].bins]
        work = Work(self._effort.work)
        master = Master(self._with(self._offered), columns, self._values([]), work)
        master.relax(_GAP)
        return master

    @cached_property
    def _favourites(self) -> list[int]:
        """The kinds on offer that the fractional packing uses, those it spends most on first."""
        kinds, spent = self._given + self._offered, Counter[int]()
        for kind, amount in self._relaxed.bins_used():
            spent[kinds[kind]] += self._problem.price[kinds[kind]] * amount
        return [kind for kind, _ in spent.most_common() if kind not in self._given]

    def _cost(self, kinds: list[int], packer: _Packer = pack) -> tuple[float, float]:
        """The items that are left out, and then the cost."""
        problem, packing = self._pack(kinds, packer)
        return problem.score(packing.bins)[:2]

    def _values(self, kinds: list[int]) -> Values:
        """Scaled so that the items together are worth what they cost."""
        problem, packing = self._pack(kinds, pack)
        worth = float(packing.values @ problem.demand)
        return packing.values * problem.cost(packing.bins) / (worth or 1)

    def _pack(self, kinds: list[int], packer: _Packer) -> tuple[Problem, Packing]:
        if (key := (packer, frozenset(kinds))) not in self._packed:
            problem = self._with(sorted(kinds))
            self._packed[key] = problem, packer(problem)
        return self._packed[key]

    def _with(self, kinds: list[int]) -> Problem:
        return self._problem.among(np.array(self._given + kinds, np.int64))
