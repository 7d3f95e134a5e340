"""What the API server's admission plug-ins would add to a pod that it has not seen."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.kube.convert.objects import ApiObject, Int32, Json, Part, Quantities, amounts, decode
from nodeherd.kube.convert.pod_spec import Container, PodSpec, Requirements
from nodeherd.kube.convert.selectors import ApiToleration
from nodeherd.model.selectors import Labels

_DEFAULT_TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class _PriorityClass(ApiObject, frozen=True):
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: str = ""


_BUILT_IN_PRIORITIES = {
    "system-cluster-critical": _PriorityClass(value=2_000_000_000),
    "system-node-critical": _PriorityClass(value=2_000_001_000),
}


class _Limit(Part, frozen=True):
    type: str = ""
    min: Quantities = {}
    max: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}


class _Limits(Part, frozen=True):
    limits: tuple[_Limit, ...] = ()


class _LimitRange(ApiObject, frozen=True):
    spec: _Limits = _Limits()


class _Overhead(Part, frozen=True):
    pod_fixed: Quantities = {}


class _Scheduling(Part, frozen=True):
    node_selector: Labels = {}
    tolerations: tuple[ApiToleration, ...] = ()


class _RuntimeClass(ApiObject, frozen=True):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


@dataclass
class Admission:
    """Teach it every object before converting pods: a converter caches what it has admitted."""

    priorities: dict[str, _PriorityClass] = field(default_factory=_BUILT_IN_PRIORITIES.copy)
    default_priority: _PriorityClass | None = None
    # By namespace, then by LimitRange.
    default_requests: dict[str, dict[str, Quantities]] = field(default_factory=dict)
    runtimes: dict[str, _RuntimeClass] = field(default_factory=dict)
    default_storage_class: str = ""
    # Pairs of kind and name that a pod asked for in vain.
    missing: set[tuple[str, str]] = field(default_factory=set)

    def learn(self, kind: str, raw: Json) -> None:
        """`kind` is one of `ADMISSION_KINDS`. Raises BadField."""
        if kind == "PriorityClass":
            self._learn_priority(decode(raw, _PriorityClass))
        elif kind == "LimitRange":
            self._learn_limits(decode(raw, _LimitRange))
        else:
            runtime = decode(raw, _RuntimeClass)
            amounts(runtime.overhead.pod_fixed, "overhead.podFixed")
            self.runtimes[runtime.metadata.name] = runtime

    def admit(self, namespace: str, spec: PodSpec) -> PodSpec:
        if spec.priority is not None:
            return spec
        requests: Quantities = {}
        for _, defaults in sorted(self.default_requests.get(namespace, {}).items()):
            requests = defaults | requests
        runtime = self._runtime(spec.runtime_class_name)
        priority = self._priority(spec.priority_class_name)
        return replace(
            spec,
            priority=priority.value,
            preemption_policy=spec.preemption_policy or priority.preemption_policy,
            containers=_with_requests(spec.containers, requests),
            init_containers=_with_requests(spec.init_containers, requests),
            overhead=spec.overhead or runtime.overhead.pod_fixed,
            node_selector=runtime.scheduling.node_selector | spec.node_selector,
            tolerations=_with_default_tolerations(spec.tolerations)
            + runtime.scheduling.tolerations,
        )

    def _learn_priority(self, found: _PriorityClass) -> None:
        self.priorities[found.metadata.name] = found
        if found.global_default and (
            self.default_priority is None or found.value < self.default_priority.value
        ):
            self.default_priority = found

    def _learn_limits(self, found: _LimitRange) -> None:
        requests: Quantities = {}
        for index, limit in enumerate(found.spec.limits):
            if limit.type == "Container":
                # Each of these stands in for the next, where that one leaves a resource out.
                requests |= limit.min | limit.max | limit.default | limit.default_request
                amounts(requests, f"spec.limits[{index}]")
        self.default_requests.setdefault(found.metadata.home, {})[found.metadata.name] = requests

    def _priority(self, name: str) -> _PriorityClass:
        if name and name not in self.priorities:
            self.missing.add(("PriorityClass", name))
        return (self.priorities.get(name) if name else self.default_priority) or _PriorityClass()

    def _runtime(self, name: str) -> _RuntimeClass:
        if name and name not in self.runtimes:
            self.missing.add(("RuntimeClass", name))
        return self.runtimes.get(name, _RuntimeClass())


def _with_requests(
    containers: tuple[Container, ...], defaults: Quantities
) -> tuple[Container, ...]:
    """A container's own limit stands for its request before a LimitRange is asked."""
    admitted = []
    for container in containers:
        own = container.resources
        unset = {name: amount for name, amount in defaults.items() if name not in own.limits}
        admitted.append(
            replace(container, resources=Requirements(unset | own.requests, own.limits))
        )
    return tuple(admitted)


def _with_default_tolerations(own: tuple[ApiToleration, ...]) -> tuple[ApiToleration, ...]:
    return own + tuple(
        ApiToleration(key, "Exists", effect="NoExecute")
        for key in _DEFAULT_TOLERATED
        if not any(each.key in ("", key) and each.effect in ("", "NoExecute") for each in own)
    )
