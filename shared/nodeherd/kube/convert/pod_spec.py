"""The fields of a pod, or of a template for one, that decide where it can run."""

from typing import Literal

import msgspec

from nodeherd.kube.convert.objects import Count, Int32, Meta, Part, Quantities
from nodeherd.kube.convert.selectors import ApiToleration, LabelSelector, NodeSelector
from nodeherd.model.selectors import Labels

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Requirements(Part, frozen=True):
    requests: Quantities = {}
    limits: Quantities = {}


class Port(Part, frozen=True):
    container_port: Count = 0
    host_port: Count = 0
    protocol: str = ""
    host_ip: str = msgspec.field(name="hostIP", default="")


class Container(Part, frozen=True):
    name: str = ""
    resources: Requirements = Requirements()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class AffinityTerm(Part, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class NodeAffinity(Part, frozen=True):
    required: NodeSelector | None = msgspec.field(name=_REQUIRED, default=None)


class _PodAffinity(Part, frozen=True):
    required: tuple[AffinityTerm, ...] = msgspec.field(name=_REQUIRED, default=())


class _Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: _PodAffinity = _PodAffinity()
    pod_anti_affinity: _PodAffinity = _PodAffinity()


class SpreadConstraint(Part, frozen=True):
    topology_key: str
    max_skew: Count
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Count = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class PodResourceClaim(Part, frozen=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements = Requirements()
    overhead: Quantities = {}
    # The API server sets it on every pod, so None marks a template or a hand-written pod.
    priority: Int32 | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    runtime_class_name: str = ""
    scheduler_name: str = ""
    host_network: bool = False
    node_selector: Labels = {}
    affinity: _Affinity = _Affinity()
    tolerations: tuple[ApiToleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    # Each holds a name and one of some thirty sources.
    volumes: tuple[dict[str, msgspec.Raw], ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()


class ContainerStatus(Part, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities = {}


class PodStatus(Part, frozen=True):
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    # Ours, not the API's: condition PodResizePending has the reason Infeasible.
    resize_infeasible: bool = False


class PodTemplate(Part, frozen=True):
    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
