"""Node groups, guessed from the labels that clouds and installers put on nodes."""

from collections import defaultdict
from collections.abc import Collection

from nodeherd.model.groups import Group
from nodeherd.model.keys import INSTANCE_TYPE, ZONE
from nodeherd.model.nodes import Node
from nodeherd.model.selectors import Labels

# Labels do not say how far a group may grow. This is as large as a cluster gets.
ASSUMED_MAX_SIZE = 5000

_GKE_POOL = "cloud.google.com/gke-nodepool"
# The first that a node has names its group.
_POOL_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    _GKE_POOL,
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "node-group",
    "nodegroup",
    "node-pool",
    "nodepool",
    "pool",
    INSTANCE_TYPE,
    "beta.kubernetes.io/instance-type",
)
# Behind each of these is one of the cloud's groups in each zone.
_ZONAL = (_GKE_POOL, *_POOL_LABELS[-2:])
_NOT_OURS = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
)
_SPOT = {
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}


def infer_groups(nodes: Collection[Node]) -> list[tuple[Group, list[Node]]]:
    """Each group with its nodes. No node matches two groups' selectors."""
    pools: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
    carriers: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        labels = [(key, node.labels[key]) for key in _POOL_LABELS if node.labels.get(key)]
        for label in labels:
            carriers[label].append(node)
        if labels and not _is_anothers(node):
            pools[labels[0]].append(node)
    found: dict[str, tuple[Group, list[Node]]] = {}
    for (key, pool), members in sorted(pools.items()):
        for name, selector in _selectors(key, pool, members).items():
            selected = [node for node in carriers[key, pool] if _has(node, selector)]
            # A selector that also takes in someone else's nodes cannot stand for a group.
            if len(selected) == sum(_has(node, selector) for node in members):
                unique = f"{key}={name}" if name in found else name
                found[unique] = _group(unique, selector, selected), selected
    return list(found.values())


def _selectors(key: str, pool: str, members: list[Node]) -> dict[str, Labels]:
    zones = {node.labels.get(ZONE, "") for node in members}
    if key not in _ZONAL or len(zones) == 1 or "" in zones:
        return {pool: {key: pool}}
    return {f"{pool}-{zone}": {key: pool, ZONE: zone} for zone in sorted(zones)}


def _group(name: str, selector: Labels, nodes: list[Node]) -> Group:
    types = {node.labels.get(INSTANCE_TYPE, "") for node in nodes}
    return Group(
        name,
        min_size=0,
        max_size=max(ASSUMED_MAX_SIZE, len(nodes)),
        node_selector=selector,
        instance_type=types.pop() if len(types) == 1 else "",
        zones=tuple(sorted({node.labels[ZONE] for node in nodes if ZONE in node.labels})),
        spot=all(node.labels.items() & _SPOT.items() for node in nodes),
    )


def _is_anothers(node: Node) -> bool:
    fargate = node.labels.get("eks.amazonaws.com/compute-type") == "fargate"
    return fargate or any(key in node.labels for key in _NOT_OURS)


def _has(node: Node, selector: Labels) -> bool:
    return selector.items() <= node.labels.items()
