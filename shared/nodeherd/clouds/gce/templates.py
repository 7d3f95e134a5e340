"""Instance templates and machine types, and the node that they would make."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nodeherd.clouds.gce.api import Compute, Resource
from nodeherd.clouds.gce.kube_env import KubeEnv, read_kube_env
from nodeherd.clouds.gce.location import Location
from nodeherd.clouds.hints import GIB, KUBELET_MAX_PODS, MIB, HintReader, template_of
from nodeherd.model import keys
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import (
    CPU,
    EPHEMERAL_STORAGE,
    GPU,
    MEMORY,
    PODS,
    Resources,
    least,
    parse_quantity,
)

PREPAID_KEY = "nodeherd-prepaid"
PRICE_KEY = "nodeherd-price-per-hour"

# The shared-core E2 types have a name in place of their two CPUs.
_CUSTOM_TYPE = re.compile(r"(?:.+-)?custom-(?:([0-9]+)|micro|small|medium)-([0-9]+)(?:-ext)?")
_LOCAL_SSD_COUNT = "ephemeral_storage_local_ssd_count"
_LOCAL_SSD_SIZE = 375 * GIB
_CLIENTS_PER_GPU = "cloud.google.com/gke-max-shared-clients-per-gpu"
_EVICTION_SIGNALS = {"memory.available": MEMORY, "nodefs.available": EPHEMERAL_STORAGE}
_DEFAULT_EVICTION = {"memory.available": "100Mi", "nodefs.available": "10%"}
# An allowance for the operating system's partitions and the file system itself.
_DISK_UNSEEN = 0.02
_DISK_FOR_THE_SYSTEM = 4 * GIB


class _Item(Resource, frozen=True):
    key: str
    value: str = ""


class _Metadata(Resource, frozen=True):
    items: tuple[_Item, ...] = ()


class _DiskParameters(Resource, frozen=True):
    disk_size_gb: int = 0


class _Disk(Resource, frozen=True):
    boot: bool = False
    initialize_params: _DiskParameters = _DiskParameters()


class _Accelerator(Resource, frozen=True):
    accelerator_type: str = ""
    accelerator_count: int = 0


class _Scheduling(Resource, frozen=True):
    preemptible: bool = False
    provisioning_model: str = ""


class _Features(Resource, frozen=True):
    threads_per_core: int = 0
    visible_core_count: int = 0

    def visible_cpus(self, advertised: int) -> int:
        """A machine type counts two threads for each core."""
        if not (self.threads_per_core or self.visible_core_count):
            return advertised
        cores = self.visible_core_count or max(advertised // 2, 1)
        return min(cores * (self.threads_per_core or 2), advertised)


class _Properties(Resource, frozen=True):
    machine_type: str = ""
    metadata: _Metadata = _Metadata()
    disks: tuple[_Disk, ...] = ()
    guest_accelerators: tuple[_Accelerator, ...] = ()
    scheduling: _Scheduling = _Scheduling()
    advanced_machine_features: _Features = _Features()


class _Template(Resource, frozen=True):
    properties: _Properties = _Properties()


class _BuiltInAccelerator(Resource, frozen=True):
    guest_accelerator_type: str = ""
    guest_accelerator_count: int = 0


class MachineType(Resource, frozen=True):
    guest_cpus: int
    memory_mb: int
    architecture: str = ""
    accelerators: tuple[_BuiltInAccelerator, ...] = ()


@dataclass(frozen=True)
class Launch:
    """What we need of an instance template."""

    machine_type: str
    spot: bool
    gpus: int
    disk: int
    features: _Features
    env: KubeEnv
    price: str | None = None
    prepaid: str | None = None

    def with_metadata(self, metadata: dict[str, str]) -> "Launch":
        env = read_kube_env(metadata["kube-env"]) if "kube-env" in metadata else self.env
        price, prepaid = (
            metadata.get(PRICE_KEY, self.price),
            metadata.get(PREPAID_KEY, self.prepaid),
        )
        return replace(self, env=env, price=price, prepaid=prepaid)


def describe_template(compute: Compute, path: str) -> Launch:
    found = compute.get(path, _Template).properties
    return Launch(
        found.machine_type.rpartition("/")[2],
        found.scheduling.preemptible or found.scheduling.provisioning_model == "SPOT",
        sum(
            a.accelerator_count for a in found.guest_accelerators if "nvidia-" in a.accelerator_type
        ),
        sum(disk.initialize_params.disk_size_gb for disk in found.disks if disk.boot) * GIB,
        found.advanced_machine_features,
        KubeEnv(),
    ).with_metadata({item.key: item.value for item in found.metadata.items})


def describe_machine_type(compute: Compute, which: tuple[Location, str]) -> MachineType:
    location, name = which
    if custom := _CUSTOM_TYPE.fullmatch(name):
        return MachineType(int(custom[1] or 2), int(custom[2]))
    return compute.get(f"{location.path}/machineTypes/{name}", MachineType)


def next_node(
    location: Location,
    launch: Launch,
    machines: dict[str, MachineType | None],
    max_pods: str | int,
    hints: HintReader,
) -> tuple[NodeTemplate | None, Resources]:
    """The template, and the nominal size of what it guesses at."""
    env = launch.env
    if env.fault:
        hints.warn(f"ignoring kube-env: {env.fault}")
    pods = max_pods if isinstance(max_pods, int) else env.max_pods or KUBELET_MAX_PODS
    disk = _count(env.variables, _LOCAL_SSD_COUNT, hints) * _LOCAL_SSD_SIZE or launch.disk
    clients_per_gpu = _count(env.labels, _CLIENTS_PER_GPU, hints) or 1
    sizes = [_advertised(launch, found, disk) if found else {} for found in machines.values()]
    advertised = least(sizes)
    capacity = advertised and _capacity(advertised, launch, clients_per_gpu) | {PODS: pods}
    arm = any(found and found.architecture == "ARM64" for found in machines.values())
    labels = {
        keys.OS: env.variables.get("os", "linux"),
        keys.ARCH: env.variables.get("arch", "arm64" if arm else "amd64"),
        keys.REGION: location.region,
        keys.ZONE: location.zone,
        "topology.gke.io/zone": location.zone,
    }
    if len(machines) == 1:
        labels[keys.INSTANCE_TYPE] = next(iter(machines))
    stated = hints.resources(env.resources)
    allocatable = {PODS: pods} | _allocatable(capacity, env, hints) | stated
    # Unlike memory and disk, CPUs lose nothing but what is reserved.
    exact = {GPU, *stated, *({CPU} & env.pairs("kube_reserved").keys())}
    return (
        template_of(allocatable, capacity, labels | env.labels, hints.taints(env.taints)),
        {name: amount for name, amount in advertised.items() if name not in exact},
    )


def _count(texts: Mapping[str, str], name: str, hints: HintReader) -> int:
    text = texts.get(name) or "0"
    if not re.fullmatch(r"[0-9]{1,4}", text):
        hints.warn(f"ignoring {name}: {text!r} is not a count")
        return 0
    return int(text)


def _advertised(launch: Launch, machine: MachineType, disk: int) -> Resources:
    amounts = {
        CPU: machine.guest_cpus * 1000,
        MEMORY: machine.memory_mb * MIB,
        EPHEMERAL_STORAGE: disk,
        GPU: launch.gpus or _built_in_gpus(machine.accelerators),
    }
    return {name: amount for name, amount in amounts.items() if amount > 0}


def _capacity(advertised: Resources, launch: Launch, clients_per_gpu: int) -> Resources:
    """What the kubelet sees of the machine."""
    cpu, memory, disk, gpus = (advertised.get(n, 0) for n in (CPU, MEMORY, EPHEMERAL_STORAGE, GPU))
    kernel = memory // 64 + 16 * MIB + min(memory * 175 // 100_000, 248 * MIB)
    if memory > 3 * GIB:
        kernel += 64 * MIB
    amounts = {
        CPU: launch.features.visible_cpus(cpu // 1000) * 1000,
        MEMORY: memory - kernel,
        EPHEMERAL_STORAGE: int(disk * (1 - _DISK_UNSEEN)) - _DISK_FOR_THE_SYSTEM,
        GPU: gpus * clients_per_gpu,
    }
    return {name: amount for name, amount in amounts.items() if amount > 0}


def _built_in_gpus(accelerators: Sequence[_BuiltInAccelerator]) -> int:
    nvidia = (a for a in accelerators if a.guest_accelerator_type.startswith("nvidia-"))
    return sum(accelerator.guest_accelerator_count for accelerator in nvidia)


def _allocatable(capacity: Resources, env: KubeEnv, hints: HintReader) -> Resources:
    def threshold(resource: str, text: str) -> int:
        if text.endswith("%"):
            return capacity.get(resource, 0) * parse_quantity(CPU, text[:-1]) // 100_000
        return parse_quantity(resource, text)

    signals = _DEFAULT_EVICTION | env.pairs("evictionHard")
    texts = {resource: signals[signal] for signal, resource in _EVICTION_SIGNALS.items()}
    eviction = hints.each("the eviction threshold of", texts, threshold)
    reserved = hints.resources(env.pairs("kube_reserved"))
    return {
        name: max(amount - reserved.get(name, 0) - eviction.get(name, 0), 0)
        for name, amount in capacity.items()
    }
