"""How much of each resource the pods on each node request."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain

import numpy as np

from nodeherd.model.pods import Shape
from nodeherd.model.quantities import PODS, Resources
from nodeherd_planner.decide.scheduling.arrays import Amounts, padded, zeros
from nodeherd_planner.decide.scheduling.census import Counts

# Counted like a resource, as a quick upper bound on a node's attached volumes.
MOUNTS = "volume mounts"


def footprint(shape: Shape) -> Resources:
    amounts = {**shape.requests, PODS: 1}
    if shape.claims or shape.inline_disks:
        amounts[MOUNTS] = len(shape.claims) + len(shape.inline_disks)
    return amounts


class Usage:
    """A simulation's usage copies a resource from what is `beneath` when it first changes it."""

    def __init__(self, beneath: Callable[[str], Amounts] = lambda _: zeros(0)) -> None:
        self._by_resource: dict[str, Amounts] = {}
        self._beneath = beneath

    def load(self, shapes: dict[str, Shape], pods: Counts, size: int) -> None:
        """Add many pods at once."""
        per_shape: dict[str, Amounts] = defaultdict(lambda: zeros(len(pods)))
        for number, key in enumerate(pods):
            for resource, amount in footprint(shapes[key]).items():
                per_shape[resource][number] = amount
        nodes = np.fromiter(chain.from_iterable(pods.values()), np.int64)
        counts = np.fromiter(chain.from_iterable(map(dict.values, pods.values())), np.int64)
        nodes_per_shape = np.fromiter(map(len, pods.values()), np.int64)
        for resource, amounts in per_shape.items():
            totals = self._by_resource[resource] = self._totals(resource, size)
            np.add.at(totals, nodes, amounts.repeat(nodes_per_shape) * counts)

    def add(self, node: int, amounts: Resources, count: int) -> None:
        for resource, amount in amounts.items():
            totals = self._by_resource[resource] = self._totals(resource, node + 1)
            totals[node] += amount * count

    def of(self, resource: str, size: int) -> Amounts:
        """For nodes 0 to `size` - 1. Do not change it."""
        return self._totals(resource, size)[:size]

    def drop_unused(self, node: int, amounts: Resources) -> None:
        """Forget those of these resources that nothing requests, now that `node` does not."""
        for resource in amounts:
            if not self._by_resource[resource][node] and not self._by_resource[resource].any():
                del self._by_resource[resource]

    def _totals(self, resource: str, size: int) -> Amounts:
        totals = self._by_resource.get(resource)
        return padded(self._beneath(resource) if totals is None else totals, size)
