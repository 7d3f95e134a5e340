"""The tags by which a group of the lab is discovered, described and priced."""

from collections.abc import Mapping

from nodeherd.model.durations import format_duration
from nodeherd.model.groups import Group
from nodeherd.model.quantities import exact_quantities
from nodeherd_lab.directory import CLUSTER_NAME
from nodeherd_lab.hardware import Hardware

_AUTOSCALER = "k8s.io/cluster-autoscaler/"
_TEMPLATE = _AUTOSCALER + "node-template/"
_DISCOVERY_TAGS = {_AUTOSCALER + "enabled": "true", _AUTOSCALER + CLUSTER_NAME: "owned"}
AUTO_DISCOVERY = "asg:tag=" + ",".join(_DISCOVERY_TAGS)
# Kubernetes's cloud provider needs it on every instance.
CLUSTER_TAG = f"kubernetes.io/cluster/{CLUSTER_NAME}"
LAUNCHES_TAG = "lab.nodeherd/launches"
NODE_TAG_PREFIXES = tuple(_TEMPLATE + kind for kind in ("label/", "taint/", "resources/"))


def staged_failure(tags: Mapping[str, str]) -> str:
    """`fail`, `silent`, or empty if the group's launches are to work."""
    value = tags.get(LAUNCHES_TAG, "").strip().lower()
    return value if value in ("fail", "silent") else ""


def tags_of(group: Group, hardware: Hardware) -> dict[str, str]:
    node = hardware.node
    labels = (group.node_selector or {}) | (group.template.labels if group.template else {})
    described = {
        **{f"label/{key}": value for key, value in labels.items()},
        **{f"taint/{taint.key}": f"{taint.value}:{taint.effect}" for taint in node.taints},
        **{f"resources/{name}": text for name, text in exact_quantities(node.allocatable).items()},
        **{f"autoscaling-options/{name}": text for name, text in option_texts(group).items()},
    }
    tags = _DISCOVERY_TAGS | {_TEMPLATE + key: value for key, value in described.items()}
    if group.price:
        tags["nodeherd/price-per-hour"] = repr(group.price.per_hour)
    if group.prepaid:
        tags["nodeherd/prepaid"] = str(group.prepaid)
    return tags


def option_texts(group: Group) -> dict[str, str]:
    return {
        name.replace("_", ""): (
            format_duration(value) if name.endswith("_time") else str(value).lower()
        )
        for name in group.options.__struct_fields__
        if (value := getattr(group.options, name)) is not None
    }
