"""Closes new nodes with a start-up taint, and opens them. What is left closed, a plan reopens."""

from msgspec.structs import replace

from nodeherd.kube.cluster import NodeEdit
from nodeherd.model.actions import HoldNodes
from nodeherd.model.keys import HOLD_TAINT
from nodeherd.model.selectors import Taint
from nodeherd_actuator.work import Done, Wait, Work

# Keeps a step well within its lock.
_NODES_PER_STEP = 100


def advance(work: Work, intent: HoldNodes) -> Done | Wait:
    cluster, finished = work.world.cluster, work.action.finished
    names = (*intent.release, *intent.hold)
    # All are read before any is written, so that they open together.
    nodes = list(filter(None, map(cluster.node, names[finished : finished + _NODES_PER_STEP])))
    held = [live for live in nodes if live.node.has_taint(HOLD_TAINT)]
    cluster.edit_nodes(
        [live for live in held if live.node.key in intent.release], NodeEdit(untaint=HOLD_TAINT)
    )
    # One that has turned Ready meanwhile may be taking its pods already.
    unready = [live for live in nodes if live not in held and not live.node.ready]
    cluster.edit_nodes(
        [live for live in unready if live.node.key in intent.hold],
        NodeEdit(Taint(HOLD_TAINT, "NoSchedule")),
    )
    if finished + _NODES_PER_STEP >= len(names):
        return Done(f"held {len(intent.hold)} new nodes, and released {len(intent.release)}")
    work.claim.save(replace(work.action, finished=finished + _NODES_PER_STEP))
    return Wait(0.0, f"holding or releasing new nodes: {len(names)}")
