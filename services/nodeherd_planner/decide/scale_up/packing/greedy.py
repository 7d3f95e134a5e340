"""A quick packing: again and again, take the bin that holds the most for its price."""

from collections.abc import Callable, Iterator

import numpy as np

from nodeherd_planner.decide.scale_up.packing.problem import Bins, Counts, Problem, Values

# Scores each item, given the part of each resource that the bin still has free.
Appeal = Callable[[Values], Values]

# Above 1, it prefers the larger of two items that are equally good, and saves small ones for gaps.
_LARGE_FIRST = 1.2
_TINY = 1e-6


def fill(problem: Problem, kind: int, available: Counts, appeal: Appeal) -> Counts:
    """One bin's load. Each step takes half of what fits, which leaves room for a better mix."""
    left = np.minimum(problem.most[kind], available)
    load = np.zeros(len(left), np.int64)
    free = problem.capacity[kind].copy()
    whole = np.maximum(free, 1)
    while (fitting := (left > 0) & (problem.needs <= free).all(axis=1)).any():
        item = int(np.where(fitting, appeal(free / whole), -np.inf).argmax())
        need = problem.needs[item]
        copies = int((free[need > 0] // need[need > 0]).min())
        count = min(int(left[item]), (copies + 1) // 2)
        load[item] += count
        left[item] -= count
        free -= need * count
    return load


def pack_greedily(problem: Problem, values: Values) -> list[Bins]:
    """`values` says what each item is worth."""
    return list(greedy_bins(problem, values))


def greedy_bins(problem: Problem, values: Values) -> Iterator[Bins]:
    """The same bins, each worked out only when it is asked for."""
    return _Greedy(problem, values).run()


class _Greedy:
    def __init__(self, problem: Problem, values: Values) -> None:
        # Where free bins hold everything, the values are all zero, and size must decide.
        self.problem, self.values = problem, values + problem.worth / 1000
        self.appeal = self.values**_LARGE_FIRST
        self.demand = problem.demand.copy()
        self.limit = problem.limit.copy()
        self.budget = problem.budget.copy()
        # Each kind's last load, and its worth for the price. That only falls as items run out.
        self.loads: dict[int, Counts] = {}
        self.merit = np.full(len(problem.price), np.inf)

    def run(self) -> Iterator[Bins]:
        while (kind := self._best_kind()) is not None:
            load, uses = self.loads[kind], self.problem.uses[kind]
            repeats = (self.demand[load > 0] // load[load > 0]).min()
            number = int((self.budget[uses > 0] // uses[uses > 0]).min(initial=repeats))
            number = min(number, int(self.limit[kind]))
            yield Bins(kind, load, number)
            self.demand -= load * number
            self.limit[kind] -= number
            self.budget -= uses * number

    def _best_kind(self) -> int | None:
        problem = self.problem
        open_kinds = (self.limit > 0) & (problem.uses <= self.budget).all(axis=1)
        takes = (problem.most > 0) & open_kinds[:, None] & (self.demand > 0)
        choices = takes.sum(axis=0)
        if not choices.any():
            return None
        kinds = takes.any(axis=1) & (problem.price == 0)
        if not kinds.any():
            # Items with the fewest choices go first, and the rest ride along in their bins.
            kinds = takes[:, choices == choices[choices > 0].min()].any(axis=1)
        while True:
            kind = int(np.where(kinds, self.merit, -np.inf).argmax())
            if kind in self.loads and (self.loads[kind] <= self.demand).all():
                return kind
            self._refill(kind)

    def _refill(self, kind: int) -> None:
        problem = self.problem
        squares = np.square(problem.shares[kind])

        def value_for_size(free: Values) -> Values:
            """A resource counts for more as it runs out."""
            return np.asarray(self.appeal / np.sqrt(squares @ (free + _TINY) ** -2))

        load = self.loads[kind] = fill(problem, kind, self.demand, value_for_size)
        self.merit[kind] = round(float(load @ self.values) / (problem.price[kind] or 1), 9)
