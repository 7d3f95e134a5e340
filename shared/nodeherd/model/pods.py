"""Pods, and the shapes that pods which schedule alike share."""

import hashlib
import sys
from collections.abc import Mapping
from functools import lru_cache

import msgspec
from msgspec.structs import force_setattr

from nodeherd.model.base import Tagged, Value
from nodeherd.model.keys import DELETION_COST, OUR_DELETION_COST, TEMPLATE_HASH
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels, NodeTerm, Selector, Toleration

DEFAULT_SCHEDULER = "default-scheduler"
# GKE gives pods to profiles of its kube-scheduler, such as `gke.io/optimize-utilization-scheduler`.
_GKE_PROFILES = "gke.io/"
# A shape that sets none of these keeps the key that release 0.1.0 gave it.
_LATER_FIELDS = ", resource_claims=(), ephemeral_claims=(), fresh_claims=())"
# One for all pods, since a default would be a new dict for each.
EMPTY: dict[str, str] = {}


class HostPort(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    address: str = "0.0.0.0"

    def __str__(self) -> str:
        return f"{self.port}/{self.protocol}"


class PodTerm(Value, frozen=True):
    """A required affinity or anti-affinity term, with its label keys already merged in."""

    topology_key: str
    selector: Selector
    # Holds the pod's own namespace when the term names none.
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector = None


class Spread(Value, frozen=True):
    """A `DoNotSchedule` topology spread constraint, with its label keys already merged in."""

    topology_key: str
    max_skew: int
    selector: Selector
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


class Disk(Value, frozen=True):
    """A volume that counts against its CSI driver's attach limit."""

    driver: str
    handle: str


class ClaimReference(Value, frozen=True):
    """An entry of a pod's `resourceClaims`, which names either a claim or a template."""

    name: str
    claim: str = ""
    template: str = ""


class Shape(Tagged, frozen=True, tag="Shape"):
    """Everything about a pod that the scheduler's hard rules read."""

    key: str = ""
    namespace: str = "default"
    labels: Labels = {}
    # The effective request. It leaves out `pods`: every pod takes one.
    requests: Resources = {}
    priority: int = 0
    # False under `preemptionPolicy: Never`.
    preempts: bool = True
    node_selector: Labels = {}
    node_terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    # Names of PersistentVolumeClaims, those of generic ephemeral volumes included.
    claims: tuple[str, ...] = ()
    inline_disks: tuple[Disk, ...] = ()
    scheduler: str = DEFAULT_SCHEDULER
    # Why the pod cannot be simulated, such as "it cannot be read". Empty if it can.
    unsupported: str = ""
    resource_claims: tuple[ClaimReference, ...] = ()
    # Those of `claims` that end with the pod.
    ephemeral_claims: tuple[str, ...] = ()
    # Only for a pod's successor: those of `claims` that it will have anew, with no volume yet.
    fresh_claims: tuple[str, ...] = ()

    @property
    def selected_labels(self) -> set[str]:
        """The keys of the node labels that its node selector and node affinity look at."""
        required = (one.key for term in self.node_terms or () for one in term.labels)
        return {*self.node_selector, *required}

    def keyed(self) -> "Shape":
        """This shape under a key made from its content, the same in every process."""
        # An encoder will not do: it omits a default by identity, so equal shapes could differ.
        in_order = msgspec.structs.replace(
            self,
            key="",
            labels=dict(sorted(self.labels.items())),
            requests=dict(sorted(self.requests.items())),
            node_selector=dict(sorted(self.node_selector.items())),
        )
        content = repr(in_order).replace(_LATER_FIELDS, ")").encode()
        return msgspec.structs.replace(
            self, key=hashlib.blake2b(content, digest_size=8).hexdigest()
        )


class Owner(Value, frozen=True):
    kind: str
    name: str


class Pod(Tagged, frozen=True, tag="Pod"):
    """An unfinished pod. Succeeded and Failed pods take no room, and have no record."""

    key: str  # namespace/name
    uid: str
    shape: str
    node: str = ""
    owner: Owner | None = None
    running: bool = False
    ready: bool = False
    created_at: float = 0.0
    started_at: float | None = None
    # `deletionTimestamp`: when a terminating pod's grace period ends.
    deleted_at: float | None = None
    grace_period: int = 30
    daemon: bool = False
    static: bool = False
    gated: bool = False
    # The scheduler's message, while its verdict is Unschedulable.
    unschedulable: str | None = None
    nominated_node: str = ""
    # The one node that an unbound DaemonSet pod waits for. Its shape leaves that affinity out.
    pinned_node: str = ""
    # Names of its hostPath and disk-backed emptyDir volumes.
    local_volumes: tuple[str, ...] = ()
    # Only those that `keys.READ_ANNOTATIONS` lists.
    annotations: dict[str, str] = {}
    # By entry of its `resourceClaims`: the ResourceClaim that was made for it from a template.
    generated_claims: dict[str, str] = {}

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]


def workload_of(pod: Pod, shape: Shape) -> str:
    """Such as `Deployment shop/web`. The pod itself, if it has no owner."""
    if pod.owner is None:
        return f"Pod {pod.key}"
    kind, name = pod.owner.kind, pod.owner.name
    # A Deployment names each of its ReplicaSets after itself and this label.
    if kind == "ReplicaSet" and name.endswith(suffix := f"-{shape.labels.get(TEMPLATE_HASH)}"):
        kind, name = "Deployment", name.removesuffix(suffix)
    return f"{kind} {shape.namespace}/{name}"


def share_equal_parts(pod: Pod) -> None:
    """Decoding gives each pod its own copy of all that replicas have in common: a third of it."""
    force_setattr(pod, "shape", sys.intern(pod.shape))
    force_setattr(pod, "node", sys.intern(pod.node))
    force_setattr(pod, "owner", _one_copy(pod.owner))
    force_setattr(pod, "annotations", pod.annotations or EMPTY)
    force_setattr(pod, "generated_claims", pod.generated_claims or EMPTY)


@lru_cache(maxsize=20_000)
def _one_copy(owner: Owner | None) -> Owner | None:
    return owner


def is_kube_scheduler(scheduler: str) -> bool:
    """Whether a pod's scheduler is known to follow the rules that we simulate."""
    return scheduler == DEFAULT_SCHEDULER or scheduler.startswith(_GKE_PROFILES)


def has_foreign_deletion_cost(annotations: Mapping[str, str]) -> bool:
    return annotations.get(DELETION_COST) not in (None, annotations.get(OUR_DELETION_COST))
