"""Brings what earlier nodes were like up to date with what the cloud now says of the group.

The cloud's description is partial, and may be a guess or an old tag. So nodes stay the base, and
only what has changed in the description since then is laid over them.
"""

from collections.abc import Mapping
from typing import TypeVar

from nodeherd.model.groups import Group
from nodeherd.model.keys import ACCELERATOR_LABELS, INSTANCE_TYPE, INSTANCE_TYPE_LABELS
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.selectors import Taint
from nodeherd_planner.decide.fleet.learning import is_platform_label

K = TypeVar("K")
V = TypeVar("V")

_HARDWARE_LABELS = (*INSTANCE_TYPE_LABELS, *ACCELERATOR_LABELS)


def with_changes(
    seen: NodeTemplate, then: NodeTemplate | None, now: NodeTemplate, group: Group
) -> NodeTemplate:
    """`then` is the description from when those nodes were launched, if that is known."""
    if then is None:
        # Its labels and taints may be new. Its sizes and platform are no better than the nodes'.
        platform = {
            key: value
            for key, value in now.labels.items()
            if is_platform_label(key) and key in seen.labels
        }
        then = NodeTemplate(now.allocatable, platform, (), now.capacity)
    labels = _changed(seen.labels, then.labels, now.labels)
    taints = tuple(_changed(_by_slot(seen), _by_slot(then), _by_slot(now)).values())
    if has_another_type(seen, group):
        labels = {key: value for key, value in labels.items() if key not in _HARDWARE_LABELS}
        platform = {
            key: value
            for key, value in now.labels.items()
            if is_platform_label(key) or key in _HARDWARE_LABELS
        }
        return NodeTemplate(now.allocatable, labels | platform, taints, now.capacity)
    return NodeTemplate(
        _changed(seen.allocatable, then.allocatable, now.allocatable),
        labels,
        taints,
        _changed(seen.capacity, then.capacity, now.capacity),
    )


def has_another_type(seen: NodeTemplate, group: Group) -> bool:
    """Whether the group is known to launch that node's instance type no longer."""
    own = seen.labels.get(INSTANCE_TYPE)
    return bool(own and group.instance_type) and own not in (
        group.instance_type,
        *group.instance_types,
    )


def _changed(seen: Mapping[K, V], then: Mapping[K, V], now: Mapping[K, V]) -> dict[K, V]:
    kept = {key: value for key, value in seen.items() if key in now or key not in then}
    return kept | {key: value for key, value in now.items() if then.get(key) != value}


def _by_slot(node: NodeTemplate) -> dict[tuple[str, str], Taint]:
    return {(taint.key, taint.effect): taint for taint in node.taints}
