"""Instance types and images, and what is left of them for pods."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from nodeherd.clouds.aws.api import Aws
from nodeherd.clouds.aws.groups import Requirements, Shape
from nodeherd.clouds.aws.launches import Disk
from nodeherd.clouds.hints import GIB, MIB
from nodeherd.model.errors import NotFound
from nodeherd.model.quantities import CPU, EPHEMERAL_STORAGE, GPU, MEMORY, PODS, Resources

# What the hypervisor and the kernel keep. It varies by type, and AWS does not publish it.
_MEMORY_UNSEEN = 0.05
_GPU_RESOURCES = {"nvidia": GPU, "amd": "amd.com/gpu"}
# The EKS image keeps this many thousandths of each of the first cores, and 2.5 of the others.
_CPU_KEPT = (60, 10, 5, 5)


class _Cpus(Shape, frozen=True):
    default_v_cpus: int = 0


class _Memory(Shape, frozen=True):
    size_in_mi_b: int = 0


class _Processor(Shape, frozen=True):
    supported_architectures: tuple[str, ...] = ()


class _Device(Shape, frozen=True):
    count: int = 0


class _Gpu(_Device, frozen=True):
    manufacturer: str = ""
    name: str = ""


class _Gpus(Shape, frozen=True):
    gpus: tuple[_Gpu, ...] = ()


class _Neuron(_Device, frozen=True):
    core_info: _Device = _Device()


class _Neurons(Shape, frozen=True):
    neuron_devices: tuple[_Neuron, ...] = ()


class _Card(Shape, frozen=True):
    network_card_index: int = 0
    maximum_network_interfaces: int = 0


class _Efa(Shape, frozen=True):
    maximum_efa_interfaces: int = 0


class _Network(Shape, frozen=True):
    default_network_card_index: int = 0
    network_cards: tuple[_Card, ...] = ()
    ipv4_addresses_per_interface: int = 0
    efa_info: _Efa = _Efa()


class _InstanceType(Shape, frozen=True):
    instance_type: str = ""
    burstable_performance_supported: bool = False
    v_cpu_info: _Cpus = _Cpus()
    memory_info: _Memory = _Memory()
    processor_info: _Processor = _Processor()
    gpu_info: _Gpus = _Gpus()
    neuron_info: _Neurons = _Neurons()
    network_info: _Network = _Network()


class Image(Shape, frozen=True):
    name: str = ""
    architecture: str = ""
    platform: str = ""
    root_device_name: str = ""
    block_device_mappings: tuple[Disk, ...] = ()


@dataclass(frozen=True)
class Hardware:
    cores: int
    memory: int
    devices: Resources
    # Empty where only the image tells.
    architecture: str = ""
    # How many pods the VPC network plugin has addresses for, if known.
    eni_pods: int | None = None
    # The same for Windows, which uses only one network interface.
    windows_addresses: int = 0
    most_efa_interfaces: int = 0
    gpu_name: str = ""
    burstable: bool = False

    @property
    def visible_memory(self) -> int:
        return int(self.memory * (1 - _MEMORY_UNSEEN)) // MIB * MIB


def allocatable_of(capacity: Resources, *, eks: bool) -> Resources:
    """Less the kubelet's default eviction thresholds and, with `eks`, what its images reserve."""
    kept = Counter({MEMORY: 100 * MIB, EPHEMERAL_STORAGE: capacity.get(EPHEMERAL_STORAGE, 0) // 10})
    if eks:
        cores = capacity.get(CPU, 0) // 1000
        kept[CPU] += sum(_CPU_KEPT[:cores]) + max(cores - len(_CPU_KEPT), 0) * 5 // 2
        kept[MEMORY] += (255 + 11 * capacity.get(PODS, 0)) * MIB
        kept[EPHEMERAL_STORAGE] += GIB
    return {name: max(amount - kept[name], 0) for name, amount in capacity.items()}


def describe_type(aws: Aws, name: str) -> Hardware:
    action = "ec2:DescribeInstanceTypes"
    for found in aws.page(action, "InstanceTypes", _InstanceType, InstanceTypes=[name]):
        return _hardware(found)
    raise NotFound(f"there is no instance type {name}")


def linux_types(aws: Aws) -> Iterator[tuple[str, Hardware]]:
    """All of the region's, by name. A Mac has an architecture of its own."""
    action = "ec2:DescribeInstanceTypes"
    for found in aws.items(action, "InstanceTypes", _InstanceType, MaxResults=100):
        if {"arm64", "x86_64"}.intersection(found.processor_info.supported_architectures):
            yield found.instance_type, _hardware(found)


def _hardware(found: _InstanceType) -> Hardware:
    return Hardware(
        found.v_cpu_info.default_v_cpus,
        found.memory_info.size_in_mi_b * MIB,
        _devices(found),
        "arm64" if "arm64" in found.processor_info.supported_architectures else "amd64",
        _eni_pods(found.network_info),
        max(found.network_info.ipv4_addresses_per_interface - 1, 0),
        found.network_info.efa_info.maximum_efa_interfaces,
        next((gpu.name for gpu in found.gpu_info.gpus), ""),
        found.burstable_performance_supported,
    )


def describe_image(aws: Aws, image_id: str) -> Image:
    for found in aws.page("ec2:DescribeImages", "Images", Image, ImageIds=[image_id]):
        return found
    raise NotFound(f"there is no image {image_id}")


def least_hardware(requirements: Requirements) -> Hardware:
    """The least that AWS may pick for a group that asks by attributes."""
    makers = [_GPU_RESOURCES.get(maker) for maker in requirements.accelerator_manufacturers]
    resource = makers[0] if len(makers) == 1 else None
    return Hardware(
        requirements.v_cpu_count.min,
        requirements.memory_mi_b.min * MIB,
        {resource: requirements.accelerator_count.min} if resource else {},
    )


def _devices(found: _InstanceType) -> Resources:
    neurons = found.neuron_info.neuron_devices
    devices = {
        "aws.amazon.com/neuron": sum(one.count for one in neurons),
        "aws.amazon.com/neuroncore": sum(one.count * one.core_info.count for one in neurons),
    }
    for maker, resource in _GPU_RESOURCES.items():
        gpus = found.gpu_info.gpus
        devices[resource] = sum(gpu.count for gpu in gpus if gpu.manufacturer.lower() == maker)
    return devices


def _eni_pods(network: _Network) -> int | None:
    for card in network.network_cards:
        if card.network_card_index == network.default_network_card_index:
            return card.maximum_network_interfaces * (network.ipv4_addresses_per_interface - 1) + 2
    return None
