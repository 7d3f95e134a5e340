"""A packing problem, and its answer."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Values = NDArray[np.float64]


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

    @cached_property
    def _content(self) -> tuple[bytes, ...]:
        return tuple(getattr(self, field.name).tobytes() for field in fields(self))

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._content == other._content

    def only(self, kinds: list[int]) -> "Problem":
        """The same problem, with no bins of the other kinds."""
        kept = np.zeros(len(self.price), np.int64)
        kept[kinds] = 1
        return replace(self, limit=self.limit * kept, most=self.most * kept[:, None])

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

    def score(self, bins: list[Bins]) -> tuple[int, float, int]:
        """Lower is better: items left over, then cost, then the number of bins."""
        left = int(self.after(bins).demand.sum())
        return left, round(self.cost(bins), 9), sum(number for _, _, number in bins)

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
