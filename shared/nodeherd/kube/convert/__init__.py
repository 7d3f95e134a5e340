"""Turns API objects into records."""

from contextlib import suppress

from nodeherd.kube.convert import buffers, deployments, devices, nodes, storage, workloads
from nodeherd.kube.convert.admission import Admission
from nodeherd.kube.convert.objects import BadField, BadObject, Converted, Json, Part, decode
from nodeherd.kube.convert.pods import PodConverter, odd_pod
from nodeherd.model.records import Record

__all__ = ["Admission", "BadObject", "Converted", "Converter", "bad_object"]

_Object = (
    nodes.NodeObject
    | buffers.BufferObject
    | buffers.PodTemplateObject
    | deployments.DeploymentObject
    | devices.DeviceClassObject
    | devices.ResourceClaimObject
    | devices.ResourceClaimTemplateObject
    | devices.ResourceSliceObject
    | storage.AttachmentObject
    | storage.ClaimObject
    | storage.CsiDriverObject
    | storage.CsiNodeObject
    | storage.StorageCapacityObject
    | storage.StorageClassObject
    | storage.VolumeObject
    | workloads.BudgetObject
    | workloads.ConfigMapObject
    | workloads.ControllerObject
    | workloads.DaemonSetObject
    | workloads.NamespaceObject
)
_OBJECTS: dict[str, type[_Object]] = {
    "Node": nodes.NodeObject,
    "Namespace": workloads.NamespaceObject,
    "DaemonSet": workloads.DaemonSetObject,
    "ReplicaSet": workloads.ControllerObject,
    "ReplicationController": workloads.ControllerObject,
    "StatefulSet": workloads.ControllerObject,
    "Job": workloads.ControllerObject,
    "PodDisruptionBudget": workloads.BudgetObject,
    "PersistentVolumeClaim": storage.ClaimObject,
    "PersistentVolume": storage.VolumeObject,
    "StorageClass": storage.StorageClassObject,
    "CSINode": storage.CsiNodeObject,
    "VolumeAttachment": storage.AttachmentObject,
    "Deployment": deployments.DeploymentObject,
    "PodTemplate": buffers.PodTemplateObject,
    "CapacityBuffer": buffers.BufferObject,
    "CSIDriver": storage.CsiDriverObject,
    "CSIStorageCapacity": storage.StorageCapacityObject,
    "DeviceClass": devices.DeviceClassObject,
    "ResourceSlice": devices.ResourceSliceObject,
    "ResourceClaim": devices.ResourceClaimObject,
    "ResourceClaimTemplate": devices.ResourceClaimTemplateObject,
    "ConfigMap": workloads.ConfigMapObject,
}


class Converter:
    """Keeps a bounded cache of shapes, so use one for many objects. Threads may share it."""

    def __init__(self, *, lenient: bool = False, admission: Admission | None = None) -> None:
        """With `lenient`, a pod that cannot be read gets a shape that is `unsupported`."""
        self._lenient = lenient
        self._admission = admission or Admission()
        self._pods = PodConverter(self._admission)

    def convert(self, kind: str, raw: Json) -> Converted:
        """`kind` is one of `KINDS`. Raises BadObject."""
        try:
            return self._pods.convert(raw) if kind == "Pod" else self._other(kind, raw)
        except BadField as error:
            if self._lenient and kind == "Pod":
                with suppress(BadField):
                    return odd_pod(raw, error)
            raise bad_object(kind, raw, error) from error

    def _other(self, kind: str, raw: Json) -> Converted:
        found = decode(raw, _OBJECTS[kind])
        meta = found.metadata
        if not meta.name:
            raise BadField("metadata.name", "it is missing")
        if record := self._record(kind, found):
            return Converted(record.key, meta.resource_version, (record,))
        return Converted(meta.name, meta.resource_version, ())

    def _record(self, kind: str, found: _Object) -> Record | None:
        match found:
            case (
                workloads.DaemonSetObject()
                | deployments.DeploymentObject()
                | buffers.PodTemplateObject()
            ):
                return found.record(self._admission)
            case workloads.ControllerObject():
                return found.record(kind)
            case storage.ClaimObject():
                return found.record(self._admission.default_storage_class)
            case _:
                return found.record()


class _Name(Part, frozen=True):
    name: str = ""
    namespace: str = ""


class _Named(Part, frozen=True):
    metadata: _Name = _Name()


def bad_object(kind: str, raw: Json, cause: BadField) -> BadObject:
    try:
        meta = decode(raw, _Named).metadata
    except BadField:
        meta = _Name()
    name = f"{meta.namespace}/{meta.name}" if meta.namespace and meta.name else meta.name
    return BadObject(kind, name, cause)
