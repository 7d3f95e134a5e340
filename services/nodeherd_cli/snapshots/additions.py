"""`--add`: puts into a reading the pods and claims that applying some manifests would create."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import cast

import msgspec
from msgspec.structs import replace

from nodeherd.kube.convert import bad_object
from nodeherd.kube.convert.devices import ResourceClaimObject
from nodeherd.kube.convert.objects import BadField, Json, Part, decode, decode_list
from nodeherd.kube.convert.pods import PodConverter
from nodeherd.kube.convert.storage import ClaimObject
from nodeherd.kube.convert.workloads import DaemonSetObject
from nodeherd.kube.kinds import ADMISSION_KINDS
from nodeherd.model.devices import ResourceClaim
from nodeherd.model.errors import BadInput
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Disk, Owner, Pod, Shape
from nodeherd.model.storage import Claim, StorageClass, Volume
from nodeherd.model.words import some
from nodeherd.model.workloads import DaemonSet
from nodeherd_cli.snapshots.custom_workloads import may_make_pods, read_custom
from nodeherd_cli.snapshots.documents import ObjectFile
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_cli.snapshots.workloads import WORKLOAD_KINDS, Workload, read_minimum, read_workload
from nodeherd_planner.decide.scheduling import runs_on

# Kubernetes supports 150,000 pods in a cluster.
MAX_ADDED_PODS = 200_000
MAX_ADDED_CLAIMS = 200_000

_NEEDED_FIRST = (
    *ADMISSION_KINDS,
    "StorageClass",
    "Namespace",
    "PersistentVolume",
    "DeviceClass",
    "ResourceClaimTemplate",
)


class _Ephemeral(Part, frozen=True):
    volume_claim_template: ClaimObject


class _Volume(Part, frozen=True):
    name: str = ""
    ephemeral: _Ephemeral | None = None


def add_workloads(reading: Reading, files: list[ObjectFile], now: float) -> int:
    """Returns how many pods they make.

    Call it after `Reading.mark_listed`: what is added says nothing of what else exists.
    """
    of_cluster = set(reading.kinds)
    reading.take_files(files, _NEEDED_FIRST)
    adder = _Adder(reading, now)
    minimums: dict[str, int] = {}
    for file, raw in _each(files, "HorizontalPodAutoscaler"):
        with _blaming(file, "HorizontalPodAutoscaler", raw):
            minimums.update([read_minimum(raw)])
    for file, raw in _each(files, "PersistentVolumeClaim"):
        with _blaming(file, "PersistentVolumeClaim", raw):
            adder.add_claim(decode(raw, ClaimObject))
    for file, raw in _each(files, "ResourceClaim"):
        with _blaming(file, "ResourceClaim", raw):
            # Applying a claim that exists leaves its allocation as it is.
            claim = decode(raw, ResourceClaimObject).record()
            reading.records[ResourceClaim].setdefault(claim.key, claim)
    for file, raw in _each(files, "DaemonSet"):
        with _blaming(file, "DaemonSet", raw):
            adder.add_daemon_set(decode(raw, DaemonSetObject))
    for kind in WORKLOAD_KINDS:
        for file, raw in _each(files, kind):
            with _blaming(file, kind, raw):
                adder.add_workload(read_workload(kind, raw, minimums))
    reading.warnings += _add_custom_resources(adder, files, minimums)
    reading.take_files(files, ["PodDisruptionBudget", "PodTemplate", "CapacityBuffer"])
    reading.kinds = of_cluster
    return adder.added


def _add_custom_resources(
    adder: "_Adder", files: list[ObjectFile], minimums: dict[str, int]
) -> list[str]:
    """Returns warnings."""
    assumed, skipped = [], defaultdict(list)
    for file, group, kind, raw in ((one, *other) for one in files for other in one.others):
        with _blaming(file, kind, raw):
            found = read_custom(kind, raw, minimums)
            if found.assumed_one and kind.endswith("DaemonSet"):
                adder.add_daemon_set(decode(raw, DaemonSetObject))
                continue
            for workload in found.workloads:
                adder.add_workload(workload)
        if found.assumed_one:
            assumed.append(found.title)
        if found.incomplete and may_make_pods(group, kind):
            skipped[kind].append(found.title)
    warnings = []
    if assumed:
        warnings.append(f"These state no replicas, and count as one pod each: {some(assumed)}.")
    if skipped:
        warnings.append(
            "These may make pods that are not counted, since only a pod template with replicas "
            f"can be: {'; '.join(some(titles, 1) for titles in skipped.values())}."
        )
    return warnings


def _each(files: list[ObjectFile], kind: str) -> Iterator[tuple[ObjectFile, Json]]:
    return ((file, raw) for file in files for raw in file.objects.get(kind, ()))


@contextmanager
def _blaming(file: ObjectFile, kind: str, raw: Json) -> Iterator[None]:
    try:
        yield
    except BadField as error:
        raise BadInput(f"{file.name}: {bad_object(kind, raw, error)}") from error


class _Adder:
    def __init__(self, reading: Reading, now: float) -> None:
        self.added = 0
        self._claims = 0
        self._reading = reading
        self._records = reading.records
        self._now = now
        self._converter = PodConverter(reading.admission)
        self._in_cluster = set(reading.records[Pod])
        # Claims whose class is not in the input, and which so restrict nothing.
        self._unknown_claims: set[str] = set()

    def add_workload(self, workload: Workload) -> None:
        self._count(len(workload.ordinals), "spec.replicas")
        try:
            shape, pod, ephemeral = self._first_pod(workload)
        except BadField as error:
            raise error.under(workload.template_field) from error
        self._claims += len(workload.ordinals) * (len(ephemeral) + len(workload.claim_templates))
        if self._claims > MAX_ADDED_CLAIMS:
            raise BadField("spec", f"--add is limited to {MAX_ADDED_CLAIMS:,} claims in all")
        shape = self._put(shape, shape.claims)
        for name in self._names(workload):
            templates = {f"{name}-{volume}": claim for volume, claim in ephemeral.items()}
            templates |= {f"{c.metadata.name}-{name}": c for c in workload.claim_templates}
            for claim_name, claim in templates.items():
                meta = replace(claim.metadata, name=claim_name, namespace=workload.namespace)
                self.add_claim(replace(claim, metadata=meta))
            own = self._put(shape, (*shape.claims, *templates)) if templates else shape
            key = f"{workload.namespace}/{name}"
            self._records[Pod][key] = replace(pod, key=key, uid=key, shape=own.key)

    def add_daemon_set(self, manifest: DaemonSetObject) -> None:
        """It counts on every new node, and waits for room on each present one that lacks it."""
        daemon_set = manifest.record(self._reading.admission)
        shape, owner = daemon_set.shape, Owner("DaemonSet", manifest.metadata.name)
        served = {
            pod.node or pod.pinned_node
            for pod in self._records[Pod].values()
            if pod.owner == owner and pod.namespace == shape.namespace
        }
        nodes = [
            node.key
            for node in self._records[Node].values()
            if node.key not in served and runs_on(shape, node)
        ]
        self._count(len(nodes) or 1, "")
        self._records[DaemonSet][daemon_set.key] = daemon_set
        self._records[Shape][shape.key] = shape
        pod = Pod("", "", shape.key, owner=owner, created_at=self._now, daemon=True)
        for node in nodes:
            key = f"{daemon_set.key}-{node}"
            self._records[Pod][key] = replace(pod, key=key, uid=key, pinned_node=node)

    def add_claim(self, manifest: ClaimObject) -> None:
        claim = manifest.record(self._reading.admission.default_storage_class)
        if claim.key in self._records[Claim]:
            return
        if not self._records[StorageClass] and not self._records[Volume]:
            if not self._unknown_claims:
                self._reading.warnings.append(
                    "The input has no StorageClasses, so the added claims restrict nothing."
                )
            self._unknown_claims.add(claim.key)
            return
        found = self._records[StorageClass].get(claim.storage_class)
        if found and found.provisions and not (found.waits_for_consumer or claim.volume):
            # Its volume is made at once, before the scheduler sees the pod.
            name = f"added-for-{claim.key}"
            disk = Disk(found.provisioner, name)
            self._records[Volume][name] = Volume(name, disk, found.allowed_topologies)
            claim = replace(claim, volume=name)
        self._records[Claim][claim.key] = claim

    def _first_pod(self, workload: Workload) -> tuple[Shape, Pod, dict[str, ClaimObject]]:
        """Without the claims that each copy has to itself. Its ephemeral ones come third."""
        template = workload.template
        replaced = {claim.metadata.name for claim in workload.claim_templates}
        shared, ephemeral = [], {}
        for raw in _volumes(template.spec):
            volume = decode(raw, _Volume)
            if volume.ephemeral:
                ephemeral[volume.name] = volume.ephemeral.volume_claim_template
            elif volume.name not in replaced:
                shared.append(raw)
        meta = replace(
            template.metadata,
            name=workload.name,
            namespace=workload.namespace,
            labels=template.metadata.labels | workload.labels,
        )
        manifest = {"metadata": meta, "spec": {**template.spec, "volumes": shared}}
        records = self._converter.convert(msgspec.json.encode(manifest)).records
        shape, pod = cast(tuple[Shape, Pod], records)
        return shape, replace(pod, owner=_owner(workload), created_at=self._now), ephemeral

    def _names(self, workload: Workload) -> Iterator[str]:
        """A Pod or a StatefulSet keeps the pods that it has. Any other workload adds to them."""
        prefix = f"{workload.namespace}/"
        if workload.kind not in ("Pod", "StatefulSet"):
            names = (f"{workload.name}-{number}" for number in count(1))
            free = (name for name in names if prefix + name not in self._records[Pod])
            yield from (name for _, name in zip(workload.ordinals, free, strict=False))
            return
        for ordinal in workload.ordinals:
            name = workload.name if workload.kind == "Pod" else f"{workload.name}-{ordinal}"
            if prefix + name not in self._in_cluster:
                yield name

    def _put(self, shape: Shape, claims: tuple[str, ...]) -> Shape:
        known = [name for name in claims if f"{shape.namespace}/{name}" not in self._unknown_claims]
        shape = replace(shape, claims=tuple(sorted(known))).keyed()
        self._records[Shape][shape.key] = shape
        return shape

    def _count(self, pods: int, field: str) -> None:
        self.added += pods
        if self.added > MAX_ADDED_PODS:
            raise BadField(field, f"--add is limited to {MAX_ADDED_PODS:,} pods in all")


def _volumes(spec: dict[str, msgspec.Raw]) -> list[msgspec.Raw]:
    try:
        return [raw for raw in decode_list(spec.get("volumes", b"null")) if bytes(raw) != b"null"]
    except BadField as error:
        raise error.under("spec.volumes") from error


def _owner(workload: Workload) -> Owner | None:
    return None if workload.kind == "Pod" else Owner(workload.kind, workload.name)
