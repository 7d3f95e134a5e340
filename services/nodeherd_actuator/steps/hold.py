"""Puts our start-up taint on new nodes, and removes it. A later plan removes any that is left."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from nodeherd.kube.cluster import LiveNode, NodeEdit
from nodeherd.model.actions import HoldNodes
from nodeherd.model.keys import HOLD_TAINT
from nodeherd.model.selectors import Taint
from nodeherd_actuator.steps.inform import going_on_if_refused, in_steps
from nodeherd_actuator.work import Done, Wait, Work

T = TypeVar("T")

# So many calls end well within the step's lock.
_NODES_PER_RENEWAL = 100


def advance(work: Work, intent: HoldNodes) -> Done | Wait:
    cluster = work.world.cluster

    def edit(nodes: Sequence[LiveNode], change: NodeEdit) -> None:
        for some in _renewing(work, nodes):
            with going_on_if_refused(work):
                cluster.edit_nodes(some, change)

    def write(names: Sequence[str]) -> None:
        # All are read before any is written, so that they open together.
        read = (cluster.node(name) for some in _renewing(work, names) for name in some)
        nodes, release = list(filter(None, read)), set(intent.release)
        held = {live.node.key: live for live in nodes if live.node.has_taint(HOLD_TAINT)}
        edit([held[name] for name in held if name in release], NodeEdit(untaint=HOLD_TAINT))
        # One that has turned Ready meanwhile may be taking its pods already.
        unready = [live for live in nodes if live.node.key not in held and not live.node.ready]
        closing = [live for live in unready if live.node.key not in release]
        edit(closing, NodeEdit(Taint(HOLD_TAINT, "NoSchedule")))

    names = (*intent.release, *intent.hold)
    result = in_steps(work, names, write, "holds and releases of new nodes", len(names))
    done = Done(f"held {len(intent.hold)} new nodes, and released {len(intent.release)}")
    return done if isinstance(result, Done) else result


def _renewing(work: Work, items: Sequence[T]) -> Iterator[Sequence[T]]:
    for first in range(0, len(items), _NODES_PER_RENEWAL):
        if first:
            work.lock.renew(work.now)
        yield items[first : first + _NODES_PER_RENEWAL]
