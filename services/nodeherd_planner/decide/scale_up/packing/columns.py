"""Column generation. A column is one way to fill one kind of bin.

A linear program picks the cheapest amounts of the columns known so far, and in doing so puts a
value on each item. A load worth more than its bin costs is a new column. When there is none, the
program's cost is the lower bound. Whole amounts are then found by rounding, a few bins at a time.
"""

import numpy as np

from nodeherd_planner.decide.scale_up.packing.bound import bound_from, most_held
from nodeherd_planner.decide.scale_up.packing.greedy import fill
from nodeherd_planner.decide.scale_up.packing.highs import Program, best_cut_load, best_load
from nodeherd_planner.decide.scale_up.packing.problem import Bins, Counts, Packing, Problem, Values
from nodeherd_planner.decide.scale_up.packing.tail import repack_tail

# The work budget. A guess is a greedy fill of one bin, and a search is an exact one.
_GUESSES = 600
_DIVE_GUESSES = 20
_SEARCHES = 42
_PROOF_SEARCHES = 400
_BRANCHES = 300
_PROOF_BRANCHES = 20_000
# A search over more items than this takes too long to be worth its gain.
_MOST_ITEMS_TO_SEARCH = 20
_TINY = 1e-6

Column = tuple[int, Counts]


def improve(problem: Problem, start: Packing, prove: bool) -> Packing:
    """`prove` spends more on the bound, afterwards, so that it never changes the packing."""
    master = _Master(problem, [(kind, load) for kind, load, _ in start.bins])
    small = len(problem.demand) <= _MOST_ITEMS_TO_SEARCH
    bound = master.relax(_GUESSES, _SEARCHES * small)
    bound = max(bound, master.bound_with_cut_items())
    bins = repack_tail(problem, min(start.bins, _dive(master), key=problem.score))
    if prove and small and not master.solved:
        bound = max(bound, master.relax(10 * _GUESSES, _PROOF_SEARCHES, _PROOF_BRANCHES))
    return Packing(bins, max(bound, start.lower_bound))


def _dive(root: "_Master") -> list[Bins]:
    """Fixes the bins that the program is surest of, and solves again for what is left."""
    bins: list[Bins] = []
    master = root
    while taken := master.surest():
        bins += taken
        left = master.problem.after(taken)
        if not left.most.any():
            break
        master = _Master(left, master.columns)
        master.relax(_DIVE_GUESSES, 0)
    return bins


class _Master:
    def __init__(self, problem: Problem, columns: list[Column]) -> None:
        self.problem = problem
        self.columns: list[Column] = []
        # Whether no column is left that would lower the cost.
        self.solved = False
        self._known: set[tuple[int, bytes]] = set()
        self._items = len(problem.demand)
        self._uses = np.hstack([np.eye(len(problem.price)), problem.uses / (problem.budget + 1)])
        ceilings = np.hstack(
            [-problem.demand, problem.limit, problem.budget / (problem.budget + 1)]
        )
        self._program = Program(ceilings)
        # An item may be left out, at a price above that of any bin.
        penalties = np.full(self._items, 100 * (problem.price.max() or 1))
        self._program.add_columns(penalties, -np.eye(self._items, len(ceilings)))
        self._add([(kind, np.minimum(load, problem.most[kind])) for kind, load in columns])

    def _add(self, columns: list[Column]) -> bool:
        problem, new = self.problem, []
        affordable = np.asarray((problem.uses <= problem.budget).all(axis=1))
        for kind, load in columns:
            if affordable[kind] and (kind, load.tobytes()) not in self._known and load.any():
                self._known.add((kind, load.tobytes()))
                new.append((kind, load))
        if new:
            self.columns += new
            kinds, loads = map(np.array, zip(*new, strict=True))
            self._program.add_columns(problem.price[kinds], np.hstack([-loads, self._uses[kinds]]))
        return bool(new)

    def relax(self, guesses: int, searches: int, branches: int = _BRANCHES) -> float:
        """Adds columns until none helps or the work is spent. Returns a lower bound."""
        problem, bound, helped = self.problem, 0.0, True
        while helped and guesses > 0:
            savings = self._program.solve()[2]
            values = savings[: self._items]
            hurdles = (problem.price + self._uses @ savings[self._items :]) * (1 + _TINY)
            held = most_held(problem, values)
            kinds = np.flatnonzero(held > hurdles).tolist()
            guesses -= len(kinds)
            loads = [(kind, load) for kind in kinds for load in _guess(problem, kind, values)]
            helped = self._add([one for one in loads if one[1] @ values > hurdles[one[0]]])
            if not helped and len(kinds) <= searches:
                searches -= len(kinds)
                for kind in kinds:
                    load, held[kind] = best_load(problem, kind, values, branches)
                    helped |= bool(load @ values > hurdles[kind]) and self._add([(kind, load)])
                self.solved = not helped and bool((held <= hurdles * 1.0001).all())
            bound = max(bound, bound_from(problem, values, held))
        return bound

    def bound_with_cut_items(self) -> float:
        """Looser than a search's, and quick at any size."""
        problem, values = self.problem, self._program.solve()[2][: self._items]
        held = [best_cut_load(problem, kind, values) for kind in range(len(problem.price))]
        return bound_from(problem, values, np.array(held))

    def surest(self) -> list[Bins]:
        amounts = self._program.solve()[1][self._items :]
        if amounts.max(initial=0) < _TINY:
            return []
        whole = np.floor(amounts + _TINY).astype(np.int64)
        if not whole.any():
            whole[amounts.argmax()] = 1
        return [Bins(*self.columns[index], int(whole[index])) for index in np.flatnonzero(whole)]


def _guess(problem: Problem, kind: int, values: Values) -> list[Counts]:
    """Fills a bin by value for size, where a resource counts for more as it runs out."""
    shares = problem.shares[kind]

    def by_largest_share(free: Values) -> Values:
        return np.asarray(values / (shares / (free + _TINY)).max(axis=1))

    def by_all_shares(free: Values) -> Values:
        return np.asarray(values / np.sqrt(np.square(shares) @ (free + _TINY) ** -2))

    return [fill(problem, kind, problem.demand, one) for one in (by_largest_share, by_all_shares)]
