"""Nodes, and templates of the nodes that a group would add."""

from nodeherd.model.base import Tagged, Value
from nodeherd.model.devices import Device
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels, Taint
from nodeherd.model.storage import StorageCapacity, Volume

# Nodes with one of these labels are no machines of a cloud's group, whatever their ids say.
_ELSEWHERE = {
    ("type", "virtual-kubelet"),
    ("eks.amazonaws.com/compute-type", "fargate"),
    ("eks.amazonaws.com/compute-type", "hybrid"),
}


class Node(Tagged, frozen=True, tag="Node"):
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
    # Since when, by `Type=Status`. The kubelet's own are left out while all is well with them.
    conditions: dict[str, float] = {}

    @property
    def is_silent(self) -> bool:
        """Whether its kubelet has stopped reporting."""
        return "Ready=Unknown" in self.conditions

    def has_taint(self, key: str) -> bool:
        return bool(self.taints) and any(taint.key == key for taint in self.taints)

    def could_be(self, provider_id: str) -> bool:
        """False only with proof that it is another machine: the same cloud's id for another name.

        The project and zone in an id can be spelled in several ways, so they prove nothing.
        """
        cloud, machine = _cloud_and_machine(provider_id)
        own_cloud, own_machine = _cloud_and_machine(self.provider_id)
        if machine in (own_machine, self.key.partition(".")[0]):
            return True
        is_another = bool(own_machine) and own_cloud == cloud
        return not is_another and _ELSEWHERE.isdisjoint(self.labels.items())


class LocalResources(Value, frozen=True):
    """What drivers publish for one node, in objects other than its Node."""

    devices: tuple[Device, ...] = ()
    # Static PersistentVolumes, one for each of its disks.
    volumes: tuple[Volume, ...] = ()
    capacity: tuple[StorageCapacity, ...] = ()
    # True until a node has had the time to show all that it brings.
    unseen: bool = False


UNSEEN = LocalResources(unseen=True)


class NodeTemplate(Value, frozen=True):
    """A new node before its DaemonSet and static pods start."""

    allocatable: Resources
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    # Empty where only allocatable is known.
    capacity: Resources = {}
    # None where no node has shown it, or no node of the cluster has any.
    brings: LocalResources | None = None


def _cloud_and_machine(provider_id: str) -> tuple[str, str]:
    cloud, _, path = provider_id.lower().rpartition("://")
    return cloud, path.rstrip("/").rpartition("/")[2]
