"""A pod's effective request, as the scheduler adds it up."""

from collections import Counter

from msgspec.structs import replace

from nodeherd.kube.convert.objects import amounts
from nodeherd.kube.convert.pod_spec import Container, PodSpec, PodStatus
from nodeherd.model.quantities import CPU, LARGEST_AMOUNT, MEMORY, Resources


def effective_requests(spec: PodSpec, status: PodStatus) -> Resources:
    # For counters, `|` is the larger of each resource.
    running: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for index, container in enumerate(spec.init_containers):
        asked = _asked(container, f"spec.initContainers[{index}]")
        if container.is_sidecar:
            running.update(_resized(container, asked, status))
        else:
            starting |= running + asked
    for index, container in enumerate(spec.containers):
        asked = _asked(container, f"spec.containers[{index}]")
        running.update(_resized(container, asked, status))
    total = Counter({**(running | starting), **_pod_level(spec)})
    total.update(amounts(spec.overhead, "spec.overhead"))
    return {name: min(total[name], LARGEST_AMOUNT) for name in sorted(total) if total[name]}


def _asked(container: Container, field: str) -> Counter[str]:
    """A limit with no request stands for the request."""
    limits = amounts(container.resources.limits, f"{field}.resources.limits")
    return Counter(limits | amounts(container.resources.requests, f"{field}.resources.requests"))


def _resized(container: Container, asked: Counter[str], status: PodStatus) -> Counter[str]:
    """During an in-place resize, a container holds the most of what it had and what it wants."""
    for found in status.container_statuses + status.init_container_statuses:
        if found.name == container.name and found.resources is not None:
            field = f"status.containerStatuses[{found.name}]"
            held = Counter(amounts(found.resources.requests, f"{field}.resources.requests"))
            held |= Counter(amounts(found.allocated_resources, f"{field}.allocatedResources"))
            return held if status.resize_infeasible else held | asked
    return asked


def _pod_level(spec: PodSpec) -> Resources:
    return {
        name: amount
        for name, amount in amounts(spec.resources.requests, "spec.resources.requests").items()
        if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }


def with_pod_level_defaults(spec: PodSpec) -> PodSpec:
    """A pod's limit stands for its request, unless containers ask for that CPU or memory."""
    own = spec.resources
    if not own.limits:
        return spec
    by_containers = {CPU, MEMORY}.intersection(
        name
        for container in spec.containers + spec.init_containers
        for name in container.resources.requests | container.resources.limits
    )
    amounts(own.limits, "spec.resources.limits")
    defaults = {name: limit for name, limit in own.limits.items() if name not in by_containers}
    return replace(spec, resources=replace(own, requests=defaults | own.requests))
