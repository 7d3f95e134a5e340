"""Pods: the hot path.

Each pod is decoded once, into a *sketch* that leaves the parts which make its shape as raw JSON.
With what differs between replicas taken out, the sketch is encoded again. Those bytes are the
key of a cache, and only on a miss are they decoded in full.
"""

import sys
from functools import lru_cache

import msgspec
from msgspec import Raw

from nodeherd.kube.convert.admission import Admission
from nodeherd.kube.convert.disks import volumes_of
from nodeherd.kube.convert.objects import (
    ApiObject,
    BadField,
    Converted,
    Instant,
    Json,
    Part,
    decode,
    read_annotations,
)
from nodeherd.kube.convert.pod_spec import NodeAffinity, PodTemplate
from nodeherd.kube.convert.shapes import shape_of
from nodeherd.model.keys import AUTOSCALER, READ_ANNOTATIONS
from nodeherd.model.pods import EMPTY, Owner, Pod, Shape

_CACHED_SHAPES = 20_000
_FINISHED = ("Succeeded", "Failed")
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
_MIRROR = "kubernetes.io/config.mirror"
_DAEMON = AUTOSCALER + "daemonset-pod"
_ABSENT = Raw()
_NULL = Raw(b"null")


class _Sketch(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class _OwnerReference(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool = False


class _Meta(_Sketch):
    name: str = ""
    namespace: str = ""
    labels: Raw = _ABSENT
    uid: str = ""
    resource_version: str = ""
    annotations: dict[str, Raw] | None = None
    owner_references: tuple[_OwnerReference, ...] = ()
    creation_timestamp: Instant = None
    deletion_timestamp: Instant = None


class _Container(_Sketch):
    name: Raw = _ABSENT
    resources: Raw = _ABSENT
    ports: Raw = _ABSENT
    restart_policy: Raw = _ABSENT


class _Affinity(_Sketch):
    node_affinity: Raw = _ABSENT
    pod_affinity: Raw = _ABSENT
    pod_anti_affinity: Raw = _ABSENT


class _Spec(_Sketch):
    node_name: str = ""
    termination_grace_period_seconds: int = 30
    scheduling_gates: tuple[Part, ...] = ()
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    affinity: _Affinity | None = None
    volumes: list[dict[str, Raw]] | None = None
    resources: Raw = _ABSENT
    overhead: Raw = _ABSENT
    priority: Raw = _ABSENT
    priority_class_name: Raw = _ABSENT
    preemption_policy: Raw = _ABSENT
    runtime_class_name: Raw = _ABSENT
    scheduler_name: Raw = _ABSENT
    host_network: Raw = _ABSENT
    node_selector: Raw = _ABSENT
    tolerations: Raw = _ABSENT
    topology_spread_constraints: Raw = _ABSENT
    resource_claims: Raw = _ABSENT


class _Condition(_Sketch):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _ContainerStatus(_Sketch):
    name: Raw = _ABSENT
    resources: Raw = _ABSENT
    allocated_resources: Raw = _ABSENT


class _ClaimStatus(_Sketch):
    name: str = ""
    resource_claim_name: str = ""


class _Status(_Sketch):
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    resize_infeasible: bool = False
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()
    start_time: Instant = None
    nominated_node_name: str = ""
    resource_claim_statuses: tuple[_ClaimStatus, ...] = ()


class _Pod(_Sketch):
    metadata: _Meta = msgspec.field(default_factory=_Meta)
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


_encode = msgspec.json.Encoder().encode
_decode_sketch = msgspec.json.Decoder(_Pod, strict=False).decode


class PodConverter:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._shape_of = lru_cache(_CACHED_SHAPES)(self._read_shape)

    def convert(self, raw: Json) -> Converted:
        """Raises BadField."""
        try:
            pod = _decode_sketch(raw)
        except (ValueError, RecursionError):
            pod = decode(raw, _Pod)
        meta, spec, status = pod.metadata, pod.spec, pod.status
        if not meta.name:
            raise BadField("metadata.name", "it is missing")
        key = f"{meta.namespace or 'default'}/{meta.name}"
        if status.phase in _FINISHED:
            return Converted(key, meta.resource_version, ())

        owner, daemon = _controller(meta.owner_references)
        annotations = EMPTY
        for name in meta.annotations or ():
            if name.startswith(READ_ANNOTATIONS):
                annotations = read_annotations(meta.annotations or {})
                break
        daemon = daemon or annotations.get(_DAEMON) == "true"
        node = sys.intern(spec.node_name)
        # Only a hand-written pod has no phase.
        running = status.phase == "Running" if status.phase else bool(node)
        ready, unschedulable, resize_infeasible = _conditions(status, running)
        pinned_node = _unpin(spec) if daemon else ""
        shape, local_volumes = self._shape_of(_shape_source(pod, resize_infeasible))
        # By position, which is measurably quicker than by name.
        record = Pod(
            key,
            meta.uid or key,
            shape.key,
            node,
            owner,
            running,
            ready,
            meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0.0,
            status.start_time.timestamp() if status.start_time else None,
            meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
            spec.termination_grace_period_seconds,
            daemon,
            meta.annotations is not None and _MIRROR in meta.annotations,
            bool(spec.scheduling_gates),
            None if node else unschedulable,
            "" if node else status.nominated_node_name,
            pinned_node,
            local_volumes,
            annotations,
            _generated_claims(status) if status.resource_claim_statuses else EMPTY,
        )
        return Converted(key, meta.resource_version, (shape, record))

    def _read_shape(self, source: bytes) -> tuple[Shape, tuple[str, ...]]:
        pod = decode(source, PodTemplate)
        volumes = volumes_of(pod)
        return shape_of(pod, volumes, self._admission), volumes.local


@lru_cache(_CACHED_SHAPES)
def _controller(references: tuple[_OwnerReference, ...]) -> tuple[Owner | None, bool]:
    """One value for all replicas, and whether it is a DaemonSet of any API group."""
    for reference in reversed(references):
        if reference.controller:
            return Owner(_kind_of(reference), reference.name), reference.kind == "DaemonSet"
    return None, False


def _kind_of(reference: _OwnerReference) -> str:
    """A custom kind gets its API group, so that OpenKruise's DaemonSet is not taken for ours."""
    group = reference.api_version.rpartition("/")[0]
    return reference.kind if group in _BUILT_IN_GROUPS else f"{reference.kind}.{group}"


def _conditions(status: _Status, running: bool) -> tuple[bool, str | None, bool]:
    """A running pod is ready unless it says otherwise, so that its budget guards it."""
    ready, unschedulable, resize_infeasible = running, None, False
    for condition in status.conditions:
        if condition.type == "Ready":
            ready = condition.status == "True"
        elif not condition.reason:
            continue
        elif condition.type == "PodScheduled":
            if condition.status == "False" and condition.reason == "Unschedulable":
                unschedulable = condition.message
        elif condition.type == "PodResizePending":
            resize_infeasible = condition.reason == "Infeasible"
    return ready, unschedulable, resize_infeasible


def _generated_claims(status: _Status) -> dict[str, str]:
    return {one.name: one.resource_claim_name for one in status.resource_claim_statuses}


def _unpin(spec: _Spec) -> str:
    """Take out the affinity that ties a DaemonSet's pod to one node, and name that node."""
    affinity = spec.affinity
    if affinity is None or b'"metadata.name"' not in bytes(affinity.node_affinity):
        return ""
    pin, affinity.node_affinity = affinity.node_affinity, _ABSENT
    if spec.node_name:
        return ""
    required = decode(pin, NodeAffinity).required
    terms = required.node_selector_terms if required else ()
    fields = [field for term in terms for field in term.match_fields if field.operator == "In"]
    if len(fields) == len(terms) == 1 and len(fields[0].values) == 1:
        return fields[0].values[0]
    affinity.node_affinity = pin
    return ""


def _shape_source(pod: _Pod, resize_infeasible: bool) -> bytes:
    """The pod as JSON, without what differs between replicas. This spoils the sketch's spec."""
    meta, spec, status = pod.metadata, pod.spec, pod.status
    spec.node_name = name = ""
    if spec.volumes:
        # Every pod has a projected volume of a random name, for its token.
        kept = []
        for volume in spec.volumes:
            if volume.get("projected", _NULL) == _NULL:
                kept.append(volume)
                if "ephemeral" in volume:
                    name = meta.name
        spec.volumes = kept
    sizes = _Status(status.container_statuses, status.init_container_statuses, resize_infeasible)
    return _encode(_Pod(_Meta(name, meta.namespace, meta.labels), spec, sizes))


class _Binding(Part, frozen=True):
    node_name: str = ""


class _Phase(Part, frozen=True):
    phase: str = ""


class _OddPod(ApiObject, frozen=True):
    spec: _Binding = _Binding()
    status: _Phase = _Phase()


def odd_pod(raw: Json, cause: BadField) -> Converted:
    """A pod that cannot be read in full. It still pins its node. Raises BadField."""
    pod = decode(raw, _OddPod)
    meta = pod.metadata
    if not meta.name:
        raise cause
    if pod.status.phase in _FINISHED:
        return Converted(meta.key, meta.resource_version, ())
    why = f"it cannot be read ({cause})"
    shape = Shape(namespace=meta.home, labels=meta.labels, unsupported=why).keyed()
    running = pod.status.phase == "Running"
    record = Pod(meta.key, meta.uid or meta.key, shape.key, pod.spec.node_name, running=running)
    return Converted(meta.key, meta.resource_version, (shape, record))
