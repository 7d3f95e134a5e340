"""A group as one of eksctl's managed node groups, with the tags that nodeherd reads."""

import math
import re

from nodeherd.clouds.aws.prices import PRICE_TAG
from nodeherd.groups_file import labels_in_every_zone, taint_entry
from nodeherd.model.groups import Group
from nodeherd.model.keys import INSTANCE_TYPE, NODE_TEMPLATE_TAG
from nodeherd.model.quantities import EPHEMERAL_STORAGE, PODS, exact_quantities

# The kubelet, EKS, eksctl and the node's own agents set these, and eksctl refuses some of them.
_SET_BY_OTHERS = re.compile(
    r"([^/]*\.)?(kubernetes\.io|k8s\.io|k8s\.aws|eks\.amazonaws\.com|eksctl\.io|csi\.aws\.com)/"
    r"|nvidia\.com/(gpu|cuda|mig|gfd)[.-]"
)
# Of those, the ones that a person or a controller of theirs has put on today's nodes.
_RESERVED = ("node.kubernetes.io/", "node-role.kubernetes.io/", "node-restriction.kubernetes.io/")


def refused_labels(group: Group) -> list[str]:
    """Those that nothing will set on a managed node group's nodes, since EKS refuses them."""
    labels = group.template.labels if group.template else {}
    return sorted(key for key in labels if key.startswith(_RESERVED) and key != INSTANCE_TYPE)


def managed_node_group(group: Group) -> dict[str, object]:
    node = group.template
    assert node is not None, f"{group.key} has no template"
    labels = labels_in_every_zone(node, group.zones)
    labels = {key: value for key, value in labels.items() if not _SET_BY_OTHERS.match(key)}
    # eksctl's own tag for a taint lacks the effect. These take its place.
    described = {
        "label": labels,
        "taint": {taint.key: f"{taint.value}:{taint.effect}" for taint in node.taints},
        "resources": exact_quantities(node.allocatable),
    }
    tags = {"k8s.io/cluster-autoscaler/enabled": "true"} | {
        f"{NODE_TEMPLATE_TAG}{kind}/{key}": value
        for kind, entries in described.items()
        for key, value in entries.items()
    }
    if group.price and not group.price.estimated:
        tags[PRICE_TAG] = f"{group.price.per_hour:.6f}".rstrip("0").rstrip(".")
    disk = (node.allocatable | node.capacity).get(EPHEMERAL_STORAGE, 0)
    where_they_apply = {
        "spot": group.spot,
        "availabilityZones": list(group.zones),
        # It would terminate busy nodes after a scale-down.
        "asgSuspendProcesses": ["AZRebalance"] * (len(group.zones) != 1),
        "volumeSize": math.ceil(disk / 2**30),
        "labels": labels,
        "taints": [taint_entry(taint) for taint in node.taints],
    }
    return {
        "name": group.key,
        "instanceType": group.instance_type,
        "minSize": 0,
        "desiredCapacity": 0,
        "maxSize": group.max_size,
        "maxPodsPerNode": node.allocatable[PODS],
        **{name: value for name, value in where_they_apply.items() if value},
        # Without it, the tags do not reach the Auto Scaling group.
        "propagateASGTags": True,
        "tags": tags,
    }
