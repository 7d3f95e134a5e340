"""Requests must fit in what is allocatable and not yet requested."""

from collections.abc import Iterator
from functools import lru_cache

from nodeherd.model.pods import Shape
from nodeherd.model.quantities import CPU, MEMORY, PODS, format_quantity
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal, describe_amount


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    for resource in _in_order(*shape.requests):
        # What a pod does not request is not checked, even on an overcommitted node.
        if shape.requests[resource] > 0:
            yield _fits(layout, resource, shape.requests[resource], shape.priority)
    yield _fits(layout, PODS, 1, shape.priority)


def copies_on(layout: Layout, shape: Shape, row: int) -> int:
    """The same rule, for one node."""
    copies = layout.free_on(row, PODS, shape.priority)
    for resource, needed in shape.requests.items():
        if needed > 0:
            copies = min(copies, layout.free_on(row, resource, shape.priority) // needed)
    return max(copies, 0)


@lru_cache(256)
def _in_order(*resources: str) -> list[str]:
    """A lacking GPU says more than lacking CPU does, so it is named first."""
    return sorted(resources, key=lambda name: (name in (CPU, MEMORY), name))


def _fits(layout: Layout, resource: str, needed: int, priority: int) -> Check:
    free = layout.free(resource, priority)

    def refusal(row: int) -> Refusal:
        left = max(int(free[row]), 0)
        need, have = describe_amount(resource, needed), format_quantity(resource, left)
        return Refusal(Cause.RESOURCES, f"needs {need}, has {have} free", resource, needed, left)

    return Check(free >= needed, refusal, lambda: free // needed)
