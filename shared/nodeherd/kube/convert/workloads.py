"""DaemonSets, other controllers, disruption budgets, namespaces and our ConfigMaps."""

from msgspec.structs import replace

from nodeherd.kube.convert.admission import Admission
from nodeherd.kube.convert.disks import volumes_of
from nodeherd.kube.convert.objects import ApiObject, BadField, Count, Int32, Part
from nodeherd.kube.convert.pod_spec import Container, PodSpec, PodStatus, PodTemplate, Requirements
from nodeherd.kube.convert.requests import effective_requests, with_pod_level_defaults
from nodeherd.kube.convert.selectors import ApiToleration, LabelSelector, selector_of
from nodeherd.kube.convert.shapes import shape_of
from nodeherd.model.keys import READ_CONFIGS
from nodeherd.model.quantities import Resources
from nodeherd.model.records import Config
from nodeherd.model.workloads import Controller, DaemonSet, Namespace, PodDisruptionBudget


def _tolerating(effect: str, *conditions: str) -> tuple[ApiToleration, ...]:
    return tuple(
        ApiToleration(f"node.kubernetes.io/{condition}", "Exists", effect=effect)
        for condition in conditions
    )


# What the DaemonSet controller adds to each of its pods.
_DAEMON_TOLERATIONS = _tolerating("NoExecute", "not-ready", "unreachable") + _tolerating(
    "NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"
)
_HOST_NETWORK_TOLERATIONS = _tolerating("NoSchedule", "network-unavailable")


class _UpdateStrategy(Part, frozen=True):
    type: str = ""


class _DaemonSetSpec(Part, frozen=True):
    template: PodTemplate = PodTemplate()
    update_strategy: _UpdateStrategy = _UpdateStrategy()


class DaemonSetObject(ApiObject, frozen=True):
    spec: _DaemonSetSpec = _DaemonSetSpec()

    def record(self, admission: Admission) -> DaemonSet:
        template = self.spec.template
        tolerations = template.spec.tolerations + _DAEMON_TOLERATIONS
        if template.spec.host_network:
            tolerations += _HOST_NETWORK_TOLERATIONS
        pod = PodTemplate(
            replace(template.metadata, name=self.metadata.name, namespace=self.metadata.namespace),
            replace(template.spec, tolerations=tolerations),
        )
        try:
            shape = shape_of(pod, volumes_of(pod), admission)
        except BadField as error:
            raise error.under("spec.template") from error
        return DaemonSet(self.metadata.key, shape, self.spec.update_strategy.type == "OnDelete")


class _Sizes(Part, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements = Requirements()


class _SizedTemplate(Part, frozen=True):
    spec: _Sizes = _Sizes()


class _Replicas(Part, frozen=True):
    replicas: Count = 1
    template: _SizedTemplate = _SizedTemplate()


class ControllerObject(ApiObject, frozen=True):
    spec: _Replicas = _Replicas()

    def record(self, kind: str) -> Controller:
        replicas = None if kind == "Job" else self.spec.replicas
        # Most ReplicaSets are old revisions, which will make no pod.
        requests = {} if replicas == 0 else _requests_of(self.spec.template.spec)
        return Controller(f"{kind}/{self.metadata.key}", replicas, requests)


def _requests_of(sizes: _Sizes) -> Resources:
    spec = PodSpec(sizes.containers, sizes.init_containers, sizes.resources)
    try:
        return effective_requests(with_pod_level_defaults(spec), PodStatus())
    except BadField as error:
        raise error.under("spec.template") from error


class _BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class _BudgetStatus(Part, frozen=True):
    disruptions_allowed: Int32 = 0
    current_healthy: Int32 = 0
    desired_healthy: Int32 = 0
    expected_pods: Int32 = 0
    observed_generation: int = 0


class BudgetObject(ApiObject, frozen=True):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()

    def record(self) -> PodDisruptionBudget:
        # The API server refuses evictions until the budget's controller has seen its latest spec.
        is_stale = self.status.observed_generation < self.metadata.generation
        return PodDisruptionBudget(
            self.metadata.key,
            selector_of(self.spec.selector),
            0 if is_stale else self.status.disruptions_allowed,
            self.status.current_healthy,
            self.status.desired_healthy,
            self.spec.unhealthy_pod_eviction_policy,
            self.status.expected_pods,
        )


class NamespaceObject(ApiObject, frozen=True):
    def record(self) -> Namespace:
        name = self.metadata.name
        return Namespace(name, self.metadata.labels | {"kubernetes.io/metadata.name": name})


class ConfigMapObject(ApiObject, frozen=True):
    data: dict[str, str] = {}

    def record(self) -> Config | None:
        name = self.metadata.name
        return Config(name, self.data) if name in READ_CONFIGS else None
