"""The kinds of API object that nodeherd reads."""

from dataclasses import dataclass, field

from nodeherd.model.buffers import (
    BUFFER_GROUP,
    BUFFER_KIND,
    BUFFER_VERSION,
    CapacityBuffer,
    PodTemplate,
)
from nodeherd.model.deployments import Deployment
from nodeherd.model.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.records import Config, Record
from nodeherd.model.storage import (
    Attachment,
    Claim,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    StorageClass,
    Volume,
)
from nodeherd.model.workloads import Controller, DaemonSet, Namespace, PodDisruptionBudget


@dataclass(frozen=True)
class Resource:
    """Where the API server keeps a kind."""

    name: str
    group: str
    plural: str
    namespaced: bool
    version: str = field(default="v1", kw_only=True)

    @property
    def path(self) -> str:
        """Lists it in all namespaces."""
        return f"{self._root}/{self.plural}"

    def path_in(self, namespace: str) -> str:
        return f"{self._root}/namespaces/{namespace}/{self.plural}"

    @property
    def _root(self) -> str:
        return f"/apis/{self.group}/{self.version}" if self.group else "/api/v1"


@dataclass(frozen=True)
class Kind(Resource):
    """A kind whose objects become records."""

    record_type: type[Record]
    # Makes the kind optional, and says what is lost without it. Where its API is not served, or we
    # may not read it, it has no records and no `Listed`, and all else goes on.
    without_it: str = ""
    # If it has any, the watcher reads the kind only when one of these flags is set.
    only_with: tuple[str, ...] = ()


STORAGE_GROUP, DEVICE_GROUP = "storage.k8s.io", "resource.k8s.io"

SURGE_FLAGS = ("surge-lone-replicas",)
BUFFER_FLAGS = ("capacity-buffer-controller-enabled", "capacity-buffer-pod-injection-enabled")
_NO_SURGE = "no successor starts first, and a buffer cannot use a Deployment's template"
_NO_BUFFERS = "CapacityBuffers get no spare room"
_NO_CAPACITY = "storage capacity is not checked"
_NO_DEVICES = "pods with DRA claims get no nodes and are never moved"

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        Kind("Node", "", "nodes", False, Node),
        Kind("Pod", "", "pods", True, Pod),
        Kind("Namespace", "", "namespaces", False, Namespace),
        Kind("DaemonSet", "apps", "daemonsets", True, DaemonSet),
        Kind("ReplicaSet", "apps", "replicasets", True, Controller),
        Kind("ReplicationController", "", "replicationcontrollers", True, Controller),
        Kind("StatefulSet", "apps", "statefulsets", True, Controller),
        Kind("Job", "batch", "jobs", True, Controller),
        Kind("PodDisruptionBudget", "policy", "poddisruptionbudgets", True, PodDisruptionBudget),
        Kind("PersistentVolumeClaim", "", "persistentvolumeclaims", True, Claim),
        Kind("PersistentVolume", "", "persistentvolumes", False, Volume),
        Kind("StorageClass", STORAGE_GROUP, "storageclasses", False, StorageClass),
        Kind("CSINode", STORAGE_GROUP, "csinodes", False, CsiNode),
        Kind("VolumeAttachment", STORAGE_GROUP, "volumeattachments", False, Attachment),
        Kind("CSIDriver", STORAGE_GROUP, "csidrivers", False, CsiDriver, _NO_CAPACITY),
        Kind(
            "CSIStorageCapacity",
            STORAGE_GROUP,
            "csistoragecapacities",
            True,
            StorageCapacity,
            _NO_CAPACITY,
        ),
        Kind("DeviceClass", DEVICE_GROUP, "deviceclasses", False, DeviceClass, _NO_DEVICES),
        Kind("ResourceSlice", DEVICE_GROUP, "resourceslices", False, ResourceSlice, _NO_DEVICES),
        Kind("ResourceClaim", DEVICE_GROUP, "resourceclaims", True, ResourceClaim, _NO_DEVICES),
        Kind(
            "ResourceClaimTemplate",
            DEVICE_GROUP,
            "resourceclaimtemplates",
            True,
            ResourceClaimTemplate,
            _NO_DEVICES,
        ),
        Kind(
            "Deployment",
            "apps",
            "deployments",
            True,
            Deployment,
            _NO_SURGE,
            SURGE_FLAGS + BUFFER_FLAGS,
        ),
        Kind("PodTemplate", "", "podtemplates", True, PodTemplate, _NO_BUFFERS, BUFFER_FLAGS),
        Kind(
            *(BUFFER_KIND, BUFFER_GROUP, "capacitybuffers", True, CapacityBuffer),
            *(_NO_BUFFERS, BUFFER_FLAGS),
            version=BUFFER_VERSION,
        ),
        # List these with `path_in`: only those of nodeherd's own namespace count.
        Kind("ConfigMap", "", "configmaps", True, Config),
    )
}

# These have no records. They say what the API server would add to a pod that it has not seen.
ADMISSION_KINDS: dict[str, Resource] = {
    kind.name: kind
    for kind in (
        Resource("PriorityClass", "scheduling.k8s.io", "priorityclasses", False),
        Resource("LimitRange", "", "limitranges", True),
        Resource("RuntimeClass", "node.k8s.io", "runtimeclasses", False),
    )
}


def pod_path(key: str) -> str:
    namespace, _, name = key.partition("/")
    return f"{KINDS['Pod'].path_in(namespace)}/{name}"
