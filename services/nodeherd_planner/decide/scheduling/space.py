"""What each node of a simulation has, and has left, kept up to date as pods and nodes change."""

import numpy as np
from numpy.typing import NDArray

from nodeherd.model.quantities import CPU, MEMORY, Resources
from nodeherd_planner.decide.scheduling.arrays import Amounts
from nodeherd_planner.decide.scheduling.indexes import Indexes
from nodeherd_planner.decide.scheduling.node_table import Host
from nodeherd_planner.decide.scheduling.usage import Usage


class Space:
    def __init__(self, indexes: Indexes) -> None:
        def at_first(resource: str) -> Amounts:
            return indexes.table.column(_allocatable, resource).amounts()

        self.allocatable = Usage(at_first)
        self.free = Usage(lambda resource: at_first(resource) - indexes.requested(resource))
        self._shares: NDArray[np.float64] | None = None
        self._stale_rows: set[int] = set()

    def give(self, row: int, allocatable: Resources, times: int) -> None:
        self.allocatable.add(row, allocatable, times)
        self.free.add(row, allocatable, times)
        self._shares = None

    def use(self, row: int, requests: Resources, times: int) -> None:
        self.free.add(row, requests, -times)
        self._stale_rows.add(row)

    def free_shares(self, size: int) -> NDArray[np.float64]:
        """The part of its CPU that is free, plus that of its memory. Do not change it."""
        if self._shares is None:
            self._shares = self._share_of_each(CPU, size) + self._share_of_each(MEMORY, size)
        else:
            for row in self._stale_rows:
                self._shares[row] = self._share(CPU, row) + self._share(MEMORY, row)
        self._stale_rows.clear()
        return self._shares

    def _share_of_each(self, resource: str, size: int) -> NDArray[np.float64]:
        free, has = self.free.of(resource, size), self.allocatable.of(resource, size)
        return np.asarray(free.clip(0) / has.clip(1))

    def _share(self, resource: str, row: int) -> float:
        return max(self.free.at(resource, row), 0) / max(self.allocatable.at(resource, row), 1)


def _allocatable(host: Host, resource: str) -> int:
    return host.node.allocatable.get(resource, 0)
