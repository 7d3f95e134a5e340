"""A packing problem, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Values = NDArray[np.float64]
# One way to fill a bin: its kind, and how many of each item it holds.
Column = tuple[int, Counts]


@dataclass
class Work:
    """A budget that is spent by counting steps. A unit is about a microsecond of a server core."""

    left: float

    def spend(self, units: float) -> None:
        self.left -= units


class Bins(NamedTuple):
    """Several bins of one kind that are filled alike."""

    kind: int
    # How many of each item one of them holds.
    load: Counts
    number: int


@dataclass(frozen=True, eq=False)
class Problem:
    # By item: how many there are, and what one needs of each resource.
    demand: Counts
    needs: Counts
    # By kind: what a bin has of each resource, what it costs, and how many there can be.
    capacity: Counts
    price: Values
    limit: Counts
    # By kind and item: the most that one bin takes. Never more than fit, or than there are.
    most: Counts
    # Limits that the kinds share: what a bin of each kind uses of each, and what is left.
    uses: Counts
    budget: Counts
    # By item, or one for all: how much it matters, if the limits leave some items out.
    weight: Values = field(default_factory=lambda: np.ones(1))

    @cached_property
    def _content(self) -> tuple[bytes, ...]:
        return tuple(getattr(self, part.name).tobytes() for part in fields(self))

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._content == other._content

    def only(self, kinds: list[int]) -> "Problem":
        """The same problem, with no bins of the other kinds."""
        kept = np.zeros(len(self.price), np.int64)
        kept[kinds] = 1
        return replace(self, limit=self.limit * kept, most=self.most * kept[:, None])

    def without_dominated(self) -> tuple["Problem", Counts]:
        """Drops a kind if enough bins hold as much and cost no more. Also gives the kinds left."""
        kinds = np.flatnonzero(self.is_open & self.most.any(axis=1))
        merits = (-self.price[:, None], -self.uses, self.capacity, self.most)
        # By pair: whether the first is at least as good as the second.
        covers = np.ones((len(kinds), len(kinds)), bool)
        for merit in np.hstack(merits)[kinds].T:
            covers &= merit[:, None] >= merit
        # Of equals, the first stays.
        covers &= ~np.tril(covers.T)
        kept = kinds[self.limit[kinds] @ covers < self.demand.sum()]
        return self.among(kept), kept

    def among(self, kinds: Counts) -> "Problem":
        """A problem of these kinds alone, which are numbered anew."""
        return replace(
            self,
            capacity=self.capacity[kinds],
            price=self.price[kinds],
            limit=self.limit[kinds],
            most=self.most[kinds],
            uses=self.uses[kinds],
        )

    def after(self, bins: list[Bins]) -> "Problem":
        """What is left to do once these bins are filled."""
        demand, limit, budget = self.demand.copy(), self.limit.copy(), self.budget.copy()
        for kind, load, number in bins:
            demand -= load * number
            limit[kind] -= number
            budget -= self.uses[kind] * number
        np.maximum(demand, 0, out=demand)
        most = np.minimum(self.most, demand) * (limit > 0)[:, None]
        return replace(self, demand=demand, limit=limit, budget=budget, most=most)

    def cost(self, bins: list[Bins]) -> float:
        return float(sum(self.price[kind] * number for kind, _, number in bins))

    def score(self, bins: list[Bins]) -> tuple[float, float, int]:
        """Lower is better: the weight of the items left over, then cost, then the bins."""
        left = float((self.after(bins).demand * self.weight).sum())
        return left, round(self.cost(bins), 9), sum(number for _, _, number in bins)

    @cached_property
    def is_open(self) -> NDArray[np.bool_]:
        """By kind: whether the limits allow a bin."""
        return np.asarray((self.limit > 0) & (self.uses <= self.budget).all(axis=1))

    @cached_property
    def ceilings(self) -> Values:
        """The rows of a linear program: each item's demand, each kind's limit, each budget."""
        return np.hstack([-self.demand, self.limit, self.budget / (self.budget + 1)])

    @cached_property
    def limits_used(self) -> Values:
        """By kind: what one bin counts in the rows of the limits and the budgets."""
        return np.hstack([np.eye(len(self.price)), self.uses / (self.budget + 1)])

    def left_out(self, rows: int) -> tuple[Values, Values]:
        """The costs and entries of columns that leave an item out, which is dearer than any bin."""
        items = len(self.demand)
        return np.full(items, 100 * (self.price.max() or 1)) * self.weight, -np.eye(items, rows)

    @cached_property
    def shares(self) -> Values:
        """By kind, item and resource: the part of a bin that one item takes."""
        return np.asarray(self.needs / np.maximum(self.capacity, 1)[:, None, :])

    @cached_property
    def worth(self) -> Values:
        """What each item costs at best, if it pays for its largest share of a bin."""
        paid = (self.most > 0) & (self.price > 0)[:, None]
        costs = np.where(paid, self.shares.max(axis=2) * self.price[:, None], np.inf)
        best = costs.min(axis=0, initial=np.inf)
        return np.asarray(np.where(np.isfinite(best), best, self.price.max(initial=0) + 1))


@dataclass(frozen=True)
class Packing:
    bins: list[Bins]
    # No packing of all the items costs less.
    lower_bound: float
    # What each item is worth, and the loads that were found on the way. A proof goes on from these.
    values: Values
    columns: Sequence[Column] = ()
