"""Volume sources: a pod's volumes, and the CSI drivers that in-tree plug-ins migrated to."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import msgspec

from nodeherd.kube.convert.objects import BadField, Part, decode
from nodeherd.kube.convert.pod_spec import PodTemplate
from nodeherd.model.pods import Disk

T = TypeVar("T")


class _InTree(NamedTuple):
    provisioner: str
    driver: str
    handle_field: str


_IN_TREE = {
    "awsElasticBlockStore": _InTree("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "volumeID"),
    "gcePersistentDisk": _InTree("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "pdName"),
    "azureDisk": _InTree("kubernetes.io/azure-disk", "disk.csi.azure.com", "diskURI"),
    "cinder": _InTree("kubernetes.io/cinder", "cinder.csi.openstack.org", "volumeID"),
    "portworxVolume": _InTree("kubernetes.io/portworx-volume", "pxd.portworx.com", "volumeID"),
}
MIGRATED_PROVISIONERS = {plugin.provisioner: plugin.driver for plugin in _IN_TREE.values()}


class _ClaimSource(Part, frozen=True):
    claim_name: str


class _EmptyDir(Part, frozen=True):
    medium: str = ""


class PodVolumes(NamedTuple):
    claims: tuple[str, ...]
    disks: tuple[Disk, ...]
    # Names of the volumes whose data would be lost with the node.
    local: tuple[str, ...]
    # Those of `claims` that are generic ephemeral volumes.
    ephemeral: tuple[str, ...]


def volumes_of(pod: PodTemplate) -> PodVolumes:
    claims, disks, local, ephemeral = set(), [], [], set()
    for index, volume in enumerate(pod.spec.volumes):
        source = _present(volume)
        try:
            name = _field(source, "name", str) if "name" in source else ""
            if "persistentVolumeClaim" in source:
                claims.add(_field(source, "persistentVolumeClaim", _ClaimSource).claim_name)
            elif "ephemeral" in source:
                ephemeral.add(f"{pod.metadata.name}-{name}")
            elif _is_local(source):
                local.append(name)
            elif disk := in_tree_disk(source):
                disks.append(disk)
        except BadField as error:
            raise error.under(f"spec.volumes[{index}]") from error
    return PodVolumes(
        tuple(sorted(claims | ephemeral)), tuple(disks), tuple(local), tuple(sorted(ephemeral))
    )


def in_tree_disk(volume: Mapping[str, msgspec.Raw]) -> Disk | None:
    source = _present(volume)
    for name, plugin in _IN_TREE.items():
        if name in source:
            handle = str(_field(source, name, dict[str, object]).get(plugin.handle_field) or "")
            if handle.startswith("aws://"):
                handle = handle.rpartition("/")[2]
            return Disk(plugin.driver, handle)
    return None


def _is_local(source: Mapping[str, msgspec.Raw]) -> bool:
    if "emptyDir" in source:
        return _field(source, "emptyDir", _EmptyDir).medium != "Memory"
    # The API server makes an emptyDir of a volume with no source.
    return "hostPath" in source or source.keys() <= {"name"}


def _present(fields: Mapping[str, msgspec.Raw]) -> dict[str, msgspec.Raw]:
    return {name: value for name, value in fields.items() if bytes(value) != b"null"}


def _field(fields: Mapping[str, msgspec.Raw], name: str, into: type[T]) -> T:
    try:
        return decode(fields[name], into)
    except BadField as error:
        raise error.under(name) from error
