"""Taints and cordons keep away the pods that do not tolerate them."""

from collections.abc import Iterator
from typing import NamedTuple

from nodeherd.model.pods import Shape
from nodeherd.model.selectors import Taint, untolerated
from nodeherd_planner.decide.scheduling.arrays import Mask
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.node_table import Host
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class _Barriers(NamedTuple):
    closed: bool
    cordoned: bool
    taints: tuple[Taint, ...]


_OPEN = _Barriers(closed=False, cordoned=False, taints=())


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    def admits(barriers: _Barriers) -> bool:
        return not (
            barriers.closed
            or (barriers.cordoned and untolerated([_CORDON], shape.tolerations))
            or untolerated(barriers.taints, shape.tolerations)
        )

    def refusal(row: int) -> Refusal:
        host = layout.nodes.hosts[row]
        if host.node.cordoned and untolerated([_CORDON], shape.tolerations):
            return Refusal(Cause.CORDONED, "the node is cordoned")
        if taint := untolerated(host.node.taints, shape.tolerations):
            return Refusal(Cause.TAINT, f"does not tolerate the taint {taint}", str(taint))
        return Refusal(Cause.CLOSED, "the node takes no more pods")

    yield Check(layout.nodes.column(_barriers).where(admits), refusal)


def tolerated(layout: Layout, shape: Shape) -> Mask:
    """By taints alone, as topology spread sees it."""
    column = layout.nodes.column(_barriers)
    return column.where(lambda barriers: not untolerated(barriers.taints, shape.tolerations))


def _barriers(host: Host, _: str) -> _Barriers:
    node = host.node
    if not (host.closed or node.cordoned or node.taints):
        return _OPEN
    # A soft taint may hold a time, which would give each node a value of its own.
    return _Barriers(host.closed, node.cordoned, tuple(t for t in node.taints if t.repels))
