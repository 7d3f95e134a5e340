"""Volumes, as far as they restrict where a pod can run."""

from nodeherd.model.base import Tagged
from nodeherd.model.pods import Disk
from nodeherd.model.selectors import Labels, NodeTerm, Selector


class Claim(Tagged, frozen=True, tag="Claim"):
    key: str  # namespace/name
    volume: str = ""
    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    selector: Selector = ()
    selected_node: str = ""
    lost: bool = False
    deleting: bool = False


class Volume(Tagged, frozen=True, tag="Volume"):
    key: str  # name
    # In-tree volumes stand under the CSI driver that they migrated to.
    disk: Disk | None = None
    node_terms: tuple[NodeTerm, ...] | None = None
    labels: Labels = {}
    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    # The key of the claim that it is bound or reserved to.
    claim: str = ""
    available: bool = False


class StorageClass(Tagged, frozen=True, tag="StorageClass"):
    key: str  # name
    provisioner: str
    waits_for_consumer: bool = False
    allowed_topologies: tuple[NodeTerm, ...] | None = None
    default: bool = False
    # It names an in-tree plug-in, and `provisioner` is the CSI driver that took that one's place.
    in_tree: bool = False

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")


class CsiDriver(Tagged, frozen=True, tag="CsiDriver"):
    key: str  # name
    # Whether the scheduler checks its new volumes against CSIStorageCapacity objects.
    reports_capacity: bool = False


class StorageCapacity(Tagged, frozen=True, tag="StorageCapacity"):
    """A CSIStorageCapacity."""

    key: str  # namespace/name
    storage_class: str
    # The nodes that reach it.
    topology: Selector = None
    free: int | None = None
    largest_volume: int | None = None


class CsiNode(Tagged, frozen=True, tag="CsiNode"):
    key: str  # node name
    # By driver. A driver with no limit is left out.
    attach_limits: dict[str, int] = {}


class Attachment(Tagged, frozen=True, tag="Attachment"):
    """A VolumeAttachment."""

    key: str  # name
    node: str
    volume: str
