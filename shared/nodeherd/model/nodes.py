"""Nodes, and templates of the nodes that a group would add."""

from nodeherd.model.base import Tagged, Value
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels, Taint


class Node(Tagged, frozen=True):
    key: str  # name
    uid: str = ""
    provider_id: str = ""
    labels: Labels = {}
    # Only those that `keys.READ_ANNOTATIONS` lists.
    annotations: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: Resources = {}
    capacity: Resources = {}
    cordoned: bool = False
    ready: bool = False
    ready_changed_at: float = 0.0
    # Which of DiskPressure and NetworkUnavailable are true.
    faults: tuple[str, ...] = ()
    created_at: float = 0.0
    deleting: bool = False
    internal_ip: str = ""

    def has_taint(self, key: str) -> bool:
        return any(taint.key == key for taint in self.taints)


class NodeTemplate(Value, frozen=True):
    """A new node before its DaemonSet and static pods start."""

    allocatable: Resources
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    # Empty where only allocatable is known.
    capacity: Resources = {}
