"""Claims, volumes, storage classes, their capacity, and attach limits."""

import msgspec

from nodeherd.kube.convert.disks import MIGRATED_PROVISIONERS, in_tree_disk
from nodeherd.kube.convert.objects import (
    ApiObject,
    BadField,
    Count,
    Part,
    Quantities,
    amounts,
    decode,
)
from nodeherd.kube.convert.pod_spec import Requirements
from nodeherd.kube.convert.selectors import LabelSelector, NodeSelector, node_terms_of, selector_of
from nodeherd.model.pods import Disk
from nodeherd.model.quantities import parse_quantity
from nodeherd.model.selectors import NodeTerm, Requirement
from nodeherd.model.storage import (
    Attachment,
    Claim,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    StorageClass,
    Volume,
)

_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_IS_DEFAULT = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class _Phase(Part, frozen=True):
    phase: str = ""


class _ClaimSpec(Part, frozen=True):
    volume_name: str = ""
    # None asks for the default class, and the empty name for no class.
    storage_class_name: str | None = None
    resources: Requirements = Requirements()
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    selector: LabelSelector = LabelSelector()


class ClaimObject(ApiObject, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()
    status: _Phase = _Phase()

    def record(self, default_class: str) -> Claim:
        meta, spec = self.metadata, self.spec
        named = meta.annotation(_OLD_CLASS) or spec.storage_class_name
        return Claim(
            meta.key,
            volume=spec.volume_name,
            storage_class=default_class if named is None and not spec.volume_name else named or "",
            size=amounts(spec.resources.requests, "spec.resources.requests").get("storage", 0),
            access_modes=spec.access_modes,
            block=spec.volume_mode == "Block",
            selector=selector_of(spec.selector),
            selected_node=meta.annotation(_SELECTED_NODE),
            lost=self.status.phase == "Lost",
            deleting=meta.deletion_timestamp is not None,
        )


class _CsiSource(Part, frozen=True):
    driver: str
    volume_handle: str = ""


class _VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class _ClaimReference(Part, frozen=True):
    name: str = ""
    namespace: str = "default"


class _VolumeSpec(Part, frozen=True):
    csi: _CsiSource | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    storage_class_name: str = ""
    capacity: Quantities = {}
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    claim_ref: _ClaimReference | None = None


class VolumeObject(ApiObject, frozen=True):
    spec: dict[str, msgspec.Raw] = {}
    status: _Phase = _Phase()

    def record(self) -> Volume:
        meta = self.metadata
        try:
            spec = decode(msgspec.json.encode(self.spec), _VolumeSpec)
            in_tree = in_tree_disk(self.spec)
        except BadField as error:
            raise error.under("spec") from error
        claim = spec.claim_ref
        # A hand-written volume has no phase yet.
        phase = self.status.phase or ("Bound" if claim else "Available")
        return Volume(
            meta.name,
            disk=Disk(spec.csi.driver, spec.csi.volume_handle) if spec.csi else in_tree,
            node_terms=node_terms_of(spec.node_affinity.required),
            labels=meta.labels,
            storage_class=meta.annotation(_OLD_CLASS) or spec.storage_class_name,
            size=amounts(spec.capacity, "spec.capacity").get("storage", 0),
            access_modes=spec.access_modes,
            block=spec.volume_mode == "Block",
            claim=f"{claim.namespace}/{claim.name}" if claim else "",
            available=phase == "Available" and meta.deletion_timestamp is None,
        )


class _TopologyLabel(Part, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Part, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()

    def term(self) -> NodeTerm:
        labels = self.match_label_expressions
        return NodeTerm(tuple(Requirement(label.key, "In", label.values) for label in labels))


class StorageClassObject(ApiObject, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()

    def record(self) -> StorageClass:
        return StorageClass(
            self.metadata.name,
            MIGRATED_PROVISIONERS.get(self.provisioner, self.provisioner),
            waits_for_consumer=self.volume_binding_mode == "WaitForFirstConsumer",
            allowed_topologies=tuple(each.term() for each in self.allowed_topologies) or None,
            default=any(self.metadata.annotation(name) == "true" for name in _IS_DEFAULT),
            in_tree=self.provisioner in MIGRATED_PROVISIONERS,
        )


class _DriverSpec(Part, frozen=True):
    storage_capacity: bool = False


class CsiDriverObject(ApiObject, frozen=True):
    spec: _DriverSpec = _DriverSpec()

    def record(self) -> CsiDriver:
        return CsiDriver(self.metadata.name, self.spec.storage_capacity)


class StorageCapacityObject(ApiObject, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: str | int | float | None = None
    maximum_volume_size: str | int | float | None = None

    def record(self) -> StorageCapacity:
        return StorageCapacity(
            self.metadata.key,
            self.storage_class_name,
            selector_of(self.node_topology),
            _size(self.capacity, "capacity"),
            _size(self.maximum_volume_size, "maximumVolumeSize"),
        )


def _size(quantity: str | int | float | None, field: str) -> int | None:
    try:
        return None if quantity is None else parse_quantity("storage", quantity)
    except ValueError as error:
        raise BadField(field, str(error)) from error


class _Allocatable(Part, frozen=True):
    count: Count | None = None


class _Driver(Part, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _Drivers(Part, frozen=True):
    # The API server writes null for a node with none.
    drivers: tuple[_Driver, ...] | None = None


class CsiNodeObject(ApiObject, frozen=True):
    spec: _Drivers = _Drivers()

    def record(self) -> CsiNode:
        limits = {
            driver.name: driver.allocatable.count
            for driver in self.spec.drivers or ()
            if driver.allocatable.count is not None
        }
        return CsiNode(self.metadata.name, limits)


class _AttachedSource(Part, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Part, frozen=True):
    node_name: str = ""
    source: _AttachedSource = _AttachedSource()


class AttachmentObject(ApiObject, frozen=True):
    spec: _AttachmentSpec = _AttachmentSpec()

    def record(self) -> Attachment | None:
        """The scheduler counts only attachments of a PersistentVolume."""
        volume = self.spec.source.persistent_volume_name
        return Attachment(self.metadata.name, self.spec.node_name, volume) if volume else None
