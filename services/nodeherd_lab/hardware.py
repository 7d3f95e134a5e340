"""The kind of machine that a group of the groups file stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodeherd.model import keys
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources
from nodeherd.model.selectors import Labels

_GIB = 2**30
_LEAST_RESERVED_MEMORY = 256 * 2**20
_DEFAULT_POD_LIMIT = 110
_MOST_FIRST_MACHINES = 1000


@dataclass(frozen=True)
class Hardware:
    instance_type: str
    zones: tuple[str, ...]
    # Has a capacity, and every label but the zone and the hostname.
    node: NodeTemplate


def check_groups(groups: Sequence[Group]) -> list[str]:
    """What a groups file may say for `nodeherd plan`, but no cloud could hold."""
    problems = []
    for group in groups:
        if group.template is None:
            problems.append(f"group {group.key}: template: the lab builds its machines from it")
        size = group.min_size if group.target_size is None else group.target_size
        if not group.min_size <= size <= group.max_size:
            problems.append(f"group {group.key}: targetSize: must be between minSize and maxSize")
        elif size > _MOST_FIRST_MACHINES:
            problems.append(
                f"group {group.key}: the lab starts a group with at most "
                f"{_MOST_FIRST_MACHINES} machines, not {size}"
            )
    return problems


def hardware_of(group: Group, region: str, default_zone: str) -> Hardware:
    if group.template is None:
        raise BadInput(*check_groups([group]))
    allocatable = {CPU: 0, MEMORY: 0, PODS: _DEFAULT_POD_LIMIT} | group.template.allocatable
    capacity = _capacity_above(allocatable) | group.template.capacity
    size = f"lab.{capacity[CPU] // 1000}c{capacity[MEMORY] // _GIB}g"
    extras = sorted(set(capacity) - {CPU, MEMORY, PODS, EPHEMERAL_STORAGE})
    size += "".join(f"-{capacity[name]}gpu" for name in extras if name.endswith("/gpu"))
    given = (group.node_selector or {}) | group.template.labels
    labels = {
        keys.OS: "linux",
        keys.ARCH: "amd64",
        keys.REGION: region,
        keys.INSTANCE_TYPE: group.instance_type
        or size + (f"-{given[keys.ARCH]}" if keys.ARCH in given else ""),
    } | given
    labels.pop(keys.HOSTNAME, None)
    zone = labels.pop(keys.ZONE, default_zone)
    node = NodeTemplate(allocatable, labels, group.template.taints, capacity)
    return Hardware(labels[keys.INSTANCE_TYPE], group.zones or (zone,), node)


def beta_labels(labels: Labels, zone: str) -> Labels:
    """The old names under which the kubelet and the cloud controller manager repeat labels."""
    return {
        "beta.kubernetes.io/arch": labels[keys.ARCH],
        "beta.kubernetes.io/instance-type": labels[keys.INSTANCE_TYPE],
        "beta.kubernetes.io/os": labels[keys.OS],
        "failure-domain.beta.kubernetes.io/region": labels[keys.REGION],
        "failure-domain.beta.kubernetes.io/zone": zone,
    }


def _capacity_above(allocatable: Resources) -> Resources:
    """Whole cores and whole GiB, with something always left for the system."""
    capacity = allocatable | {
        CPU: (allocatable[CPU] // 1000 + 1) * 1000,
        MEMORY: ((allocatable[MEMORY] + _LEAST_RESERVED_MEMORY) // _GIB + 1) * _GIB,
    }
    if EPHEMERAL_STORAGE in allocatable:
        capacity[EPHEMERAL_STORAGE] = (allocatable[EPHEMERAL_STORAGE] * 10 // 9 // _GIB + 1) * _GIB
    return capacity
