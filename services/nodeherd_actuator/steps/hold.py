"""Puts our start-up taint on new nodes, and removes it. A later plan removes any that is left."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from nodeherd.kube.cluster import NodeEdit, write_each
from nodeherd.model.actions import HoldNodes
from nodeherd.model.errors import Refused
from nodeherd.model.keys import HOLD_TAINT
from nodeherd.model.selectors import Taint
from nodeherd_actuator.steps.inform import going_on_if_refused
from nodeherd_actuator.work import Done, Work

T = TypeVar("T")

# So many calls end well within the step's lock.
_NODES_PER_RENEWAL = 100


def advance(work: Work, intent: HoldNodes) -> Done:
    cluster, release = work.world.cluster, set(intent.release)
    # All are read before any is written, so that they open together.
    names = (*intent.release, *intent.hold)
    nodes = [live for some in _renewing(work, names) for live in map(cluster.node, some) if live]
    held = {live.node.key for live in nodes if live.node.has_taint(HOLD_TAINT)}
    opening = [live for live in nodes if live.node.key in held and live.node.key in release]
    # One that has turned Ready meanwhile may be taking its pods already.
    unready = [live for live in nodes if live.node.key not in held and not live.node.ready]
    closing = [live for live in unready if live.node.key not in release]
    edits = (
        (opening, NodeEdit(untaint=HOLD_TAINT)),
        (closing, NodeEdit(Taint(HOLD_TAINT, "NoSchedule"))),
    )
    batches = ((some, edit) for chosen, edit in edits for some in _renewing(work, chosen))
    with going_on_if_refused(work):
        write_each(lambda batch: cluster.edit_nodes(*batch), batches)
    if work.action.refusal:
        raise Refused(f"some holds and releases of new nodes were refused: {work.action.refusal}")
    return Done(f"held {len(intent.hold)} new nodes, and released {len(intent.release)}")


def _renewing(work: Work, items: Sequence[T]) -> Iterator[Sequence[T]]:
    for first in range(0, len(items), _NODES_PER_RENEWAL):
        if first:
            work.lock.renew(work.now)
        yield items[first : first + _NODES_PER_RENEWAL]
