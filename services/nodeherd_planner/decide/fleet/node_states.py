"""What a Node's own conditions and taints say about it."""

from enum import StrEnum

from nodeherd.model.cycling import WAITING_TAINT
from nodeherd.model.keys import AUTOSCALER, CANDIDATE_TAINT, RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.policy.health import HealthPolicy
from nodeherd.model.retirement import retirement_mark
from nodeherd_planner.decide.fleet.totals import accelerator, count_gpus


class NodeState(StrEnum):
    READY = "ready"
    STARTING = "starting"
    UNREADY = "unready"
    LEAVING = "leaving"
    # The cloud is about to take the machine back.
    INTERRUPTED = "interrupted"


_NOT_READY = {
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
}
_INTERRUPTIONS = {
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "cloud.google.com/impending-node-termination",
}
_STARTUP_PREFIXES = (
    "startup-taint." + AUTOSCALER,
    "ignore-taint." + AUTOSCALER,
    "node.cloudprovider.kubernetes.io/uninitialized",
)
# Cilium's key and those of the CSI drivers end alike.
_STARTUP_SUFFIX = "/agent-not-ready"
_PASSING_PREFIXES = (
    "status-taint." + AUTOSCALER,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
    RETIRING_TAINT,
    CANDIDATE_TAINT,
    WAITING_TAINT,
)


def is_startup_taint(key: str, policy: HealthPolicy) -> bool:
    return (
        key in policy.startup_taint
        or key.startswith((*_STARTUP_PREFIXES, *filter(None, policy.startup_taint_prefix)))
        or key.endswith(_STARTUP_SUFFIX)
    )


def is_passing_taint(key: str, policy: HealthPolicy) -> bool:
    """Whether the taint tells of a node's condition, and so has no place on a template."""
    return (
        key in policy.status_taint
        or key.startswith(_PASSING_PREFIXES)
        or is_startup_taint(key, policy)
    )


def is_down(node: Node) -> bool:
    return not node.ready or bool(node.faults)


def is_terminating(node: Node) -> bool:
    mark = retirement_mark(node)
    return mark is not None and mark.terminating


def own_state(node: Node, policy: HealthPolicy, *, gpus_by_dra: bool = False) -> NodeState:
    """Leaves out age, so that it can be kept: a young UNREADY node is in fact starting."""
    keys = [taint.key for taint in node.taints]
    if not _INTERRUPTIONS.isdisjoint(keys):
        return NodeState.INTERRUPTED
    if node.deleting or RETIRING_TAINT in keys:
        return NodeState.LEAVING
    if RETIREMENT_MARK in node.annotations and is_terminating(node):
        return NodeState.LEAVING
    if is_down(node) or any(key in _NOT_READY or is_startup_taint(key, policy) for key in keys):
        return NodeState.UNREADY
    if accelerator(node.labels) and not (gpus_by_dra or _devices(node)):
        return NodeState.UNREADY
    return NodeState.READY


def falls_short(
    node: Node, template: NodeTemplate, policy: HealthPolicy, *, gpus_by_dra: bool
) -> bool:
    """Whether a node has a taint that its group does not, or lacks one of its devices."""
    lacking = _devices(template) - _devices(node)
    return any(not (gpus_by_dra and count_gpus({name: 1})) for name in lacking) or any(
        taint.repels and taint not in template.taints and not is_passing_taint(taint.key, policy)
        for taint in node.taints
    )


def _devices(node: Node | NodeTemplate) -> set[str]:
    return {name for name, amount in node.allocatable.items() if amount and "/" in name}
