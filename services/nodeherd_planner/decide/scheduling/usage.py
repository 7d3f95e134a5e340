"""How much of each resource the pods on each node request."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain

import numpy as np

from nodeherd.model.pods import Shape
from nodeherd.model.quantities import PODS, Resources
from nodeherd_planner.decide.scheduling.arrays import Amounts, padded, zeros
from nodeherd_planner.decide.scheduling.census import Counts


def footprint(shape: Shape) -> Resources:
    return {**shape.requests, PODS: 1}


class Usage:
    """A simulation's usage starts each resource from a copy of what is `beneath`."""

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
            totals = self._totals(resource, size)
            np.add.at(totals, nodes, amounts.repeat(nodes_per_shape) * counts)

    def add(self, node: int, amounts: Resources, count: int) -> None:
        for resource, amount in amounts.items():
            try:
                self._by_resource[resource][node] += amount * count
            except LookupError:
                self._totals(resource, node + 1)[node] += amount * count

    def at(self, resource: str, node: int) -> int:
        try:
            return self._by_resource[resource].item(node)
        except LookupError:
            return self._totals(resource, node + 1).item(node)

    def __contains__(self, resource: str) -> bool:
        return resource in self._by_resource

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
        if totals is None:
            totals = self._by_resource[resource] = self._beneath(resource)
        if len(totals) < size:
            totals = self._by_resource[resource] = padded(totals, size)
        return totals
