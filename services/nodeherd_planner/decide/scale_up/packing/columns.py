"""Column generation. A column is one way to fill one kind of bin.

A linear program picks the cheapest amounts of the columns known so far, and in doing so puts a
value on each item. A load worth more than its bin costs is a new column. When there is none, the
program's cost is the lower bound. Whole amounts are then found by rounding, a few bins at a time.

Every round gives a valid bound, and what rounding leaves is packed greedily. So the work can run
out at any point, and more of it only makes the answer better.
"""

from collections.abc import Sequence

import numpy as np

from nodeherd_planner.decide.scale_up.packing.bound import bound_from
from nodeherd_planner.decide.scale_up.packing.greedy import pack_greedily
from nodeherd_planner.decide.scale_up.packing.highs import Program
from nodeherd_planner.decide.scale_up.packing.knapsack import Knapsack
from nodeherd_planner.decide.scale_up.packing.problem import Bins, Column, Problem, Values, Work
from nodeherd_planner.decide.scale_up.packing.tail import is_small

_NARROWEST = 48
_WIDEST = 48 * 4**4
_ROUNDS_AFTER_ROUNDING = 4
_SPARE_COLUMNS = 60
_TINY = 1e-6


class Master:
    def __init__(
        self, problem: Problem, columns: Sequence[Column], values: Values, work: Work
    ) -> None:
        """`values` is a first guess at what each item is worth."""
        self.problem, self.values, self.bound = problem, values, 0.0
        # The values that gave the bound, scaled to add up to it. If bins have no limits, no load
        # is then worth more than its bin, so they give a bound for any other demand too.
        self.proof = np.zeros(len(values))
        self.columns: list[Column] = []
        self._work, self._knapsack = work, Knapsack(problem, work)
        self._known: set[tuple[int, bytes]] = set()
        self._items = len(problem.demand)
        self._program = Program(problem.ceilings, work)
        self._program.add_columns(*problem.left_out(len(problem.ceilings)))
        self._add([(kind, np.minimum(load, problem.most[kind])) for kind, load in columns])

    def _add(self, columns: list[Column]) -> bool:
        problem, new = self.problem, []
        for kind, load in columns:
            if problem.is_open[kind] and (kind, load.tobytes()) not in self._known and load.any():
                self._known.add((kind, load.tobytes()))
                new.append((kind, load))
        self._work.spend(8 * len(columns))
        if new:
            self.columns += new
            kinds, loads = map(np.array, zip(*new, strict=True))
            entries = np.hstack([-loads, problem.limits_used[kinds]])
            self._program.add_columns(problem.price[kinds], entries)
        return bool(new)

    def relax(self, gap: float, *, keep: float = 0.0, rounds: int = 1000) -> None:
        """Adds columns until the cost is within `gap` of the bound, or only `keep` work is left."""
        problem, width, pull = self.problem, _NARROWEST, 1.0
        for turn in range(rounds):
            # Without one round there would be no bound at all.
            if (self._work.left <= keep and turn) or width > _WIDEST:
                return
            cost, _, savings = self._program.solve()
            if cost <= self.bound * (1 + gap):
                return
            own, hurdles = savings[: self._items], self._hurdles(savings)
            # The program's own values swing widely, so they are pulled toward the best so far.
            values = (pull * self.values + (1 - pull) * own) * problem.most.any(axis=0)
            found = self._knapsack.search(values, hurdles, width)
            if (bound := bound_from(problem, values, found.held)) > self.bound:
                self.bound, self.values = bound, values
                self.proof = values * bound / float(values @ problem.demand)
            if self._add([one for one in found.columns if one[1] @ own > hurdles[one[0]]]):
                pull = min(pull, 0.5)
            elif pull:
                self.values, pull = values, 0.5 * (pull == 1)
            elif (found.held <= hurdles).all():
                return
            else:
                width *= 4

    def best_columns(self) -> list[Column]:
        """Those in use, and those that come closest to paying for their bins."""
        _, amounts, savings = self._program.solve()
        kinds, loads = map(np.array, zip(*self.columns, strict=True))
        gains = loads @ savings[: self._items] - self._hurdles(savings)[kinds]
        order = np.lexsort((-gains, amounts[self._items :] < _TINY))
        return [self.columns[index] for index in order[: 2 * self._items + _SPARE_COLUMNS]]

    def bins_used(self) -> list[tuple[int, float]]:
        """For each column in use: its kind, and its amount."""
        amounts = self._program.solve()[1][self._items :]
        return [(self.columns[at][0], float(amounts[at])) for at in np.flatnonzero(amounts > _TINY)]

    def _hurdles(self, savings: Values) -> Values:
        """By kind: what a load must be worth to lower the cost."""
        problem = self.problem
        return (problem.price + problem.limits_used @ savings[self._items :]) * (1 + _TINY)

    def surest(self, rank: int) -> tuple[list[Bins], bool]:
        """The bins to fix, and whether the program's answer has them whole.

        If it has no whole bin, a part of one is rounded up: the largest, at `rank` 0.
        """
        amounts = self._program.solve()[1][self._items :]
        whole = np.floor(amounts + _TINY).astype(np.int64)
        if whole.any():
            return [Bins(*self.columns[at], int(whole[at])) for at in np.flatnonzero(whole)], True
        used = np.argsort(-amounts, kind="stable")[: (amounts > _TINY).sum()]
        if not len(used):
            return [], False
        kind, load = self.columns[used[rank % len(used)]]
        return [Bins(kind, load, 1)], False


def round_off(root: Master, work: Work, variant: int) -> list[Bins]:
    """Fixes the bins that the program is surest of, and solves again for what is left.

    Variants differ in the first bin that they round up.
    """
    bins: list[Bins] = []
    master, left = root, root.problem
    while True:
        taken, were_whole = master.surest(variant)
        bins, left, variant = bins + taken, left.after(taken), variant * were_whole
        if not (taken and left.most.any()) or work.left <= 0 or is_small(left):
            return bins + pack_greedily(left, root.values)
        master = Master(left, master.best_columns(), master.values, work)
        master.relax(1e-3, rounds=_ROUNDS_AFTER_ROUNDING)
