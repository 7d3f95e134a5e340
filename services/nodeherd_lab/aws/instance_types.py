"""Instance types: some of EC2's own, and those that the lab makes up for its groups."""

import math
from dataclasses import dataclass, replace

from msgspec import structs

from nodeherd.model import keys
from nodeherd.model.quantities import CPU, GPU, MEMORY, PODS, Resources
from nodeherd_lab.hardware import Hardware

EFA = "vpc.amazonaws.com/efa"
NEURON = "aws.amazon.com/neuron"
NEURON_CORE = "aws.amazon.com/neuroncore"
CORES_PER_NEURON = 2
_MIB = 2**20


@dataclass(frozen=True)
class InstanceType:
    name: str
    vcpus: int
    mebibytes: int
    # Network interfaces on each card, and IPv4 addresses on each interface.
    interfaces: int
    addresses: int
    cards: int = 1
    efas: int = 0
    gpus: int = 0
    gpu_name: str = "T4"
    neurons: int = 0
    neuron_name: str = "Inferentia2"
    # As Kubernetes names it.
    architecture: str = "amd64"

    @property
    def size(self) -> Resources:
        return {CPU: self.vcpus * 1000, MEMORY: self.mebibytes * _MIB}

    @property
    def devices(self) -> Resources:
        cores = self.neurons * CORES_PER_NEURON
        return {GPU: self.gpus, EFA: self.efas, NEURON: self.neurons, NEURON_CORE: cores}

    @property
    def pod_limit(self) -> int:
        """By the VPC CNI's rule, which counts only the first network card."""
        return self.interfaces * (self.addresses - 1) + 2


# The figures are those that DescribeInstanceTypes gives.
REAL_TYPES = {
    each.name: each
    for each in (
        InstanceType("t3.medium", 2, 4096, 3, 6),
        InstanceType("t3.large", 2, 8192, 3, 12),
        InstanceType("m5.large", 2, 8192, 3, 10),
        InstanceType("m5.xlarge", 4, 16384, 4, 15),
        InstanceType("m5a.xlarge", 4, 16384, 4, 15),
        InstanceType("m5.2xlarge", 8, 32768, 4, 15),
        InstanceType("m5.metal", 96, 393216, 15, 50),
        InstanceType("m6g.xlarge", 4, 16384, 4, 15, architecture="arm64"),
        InstanceType("c5.xlarge", 4, 8192, 4, 15),
        InstanceType("c5.2xlarge", 8, 16384, 4, 15),
        InstanceType("c5n.18xlarge", 72, 196608, 15, 50, efas=1),
        InstanceType("r5.xlarge", 4, 32768, 4, 15),
        InstanceType("g5.8xlarge", 32, 131072, 8, 30, efas=1, gpus=1, gpu_name="A10G"),
        InstanceType("p4d.24xlarge", 96, 1179648, 15, 50, 4, efas=4, gpus=8, gpu_name="A100"),
        InstanceType("inf2.xlarge", 4, 16384, 4, 15, neurons=1),
        InstanceType(
            "trn1.32xlarge", 128, 524288, 5, 50, 8, efas=8, neurons=16, neuron_name="Trainium"
        ),
    )
}
# Dollars an hour, for a few of them.
LIST_PRICES = {
    "t3.medium": 0.0416,
    "m5.large": 0.096,
    "m5.xlarge": 0.192,
    "m5a.xlarge": 0.172,
    "m5.2xlarge": 0.384,
    "m6g.xlarge": 0.154,
    "c5.xlarge": 0.17,
    "c5.2xlarge": 0.34,
    "r5.xlarge": 0.252,
    "g5.8xlarge": 2.448,
}


def type_of(hardware: Hardware) -> InstanceType:
    """EC2's type of that name if the node fits in it. Otherwise one of the node's capacity."""
    node = hardware.node
    real = REAL_TYPES.get(hardware.instance_type)
    if real and all(node.allocatable[name] < amount for name, amount in real.size.items()):
        return real
    interfaces = 4
    return InstanceType(
        hardware.instance_type,
        node.capacity[CPU] // 1000,
        node.capacity[MEMORY] // _MIB,
        interfaces,
        addresses=math.ceil(max(node.capacity[PODS] - 2, 1) / interfaces) + 1,
        efas=node.capacity.get(EFA, 0),
        gpus=node.capacity.get(GPU, 0),
        neurons=node.capacity.get(NEURON, node.capacity.get(NEURON_CORE, 0) // CORES_PER_NEURON),
        architecture=node.labels[keys.ARCH],
    )


def moved_to(new: InstanceType, hardware: Hardware, old: InstanceType) -> Hardware:
    """The node that the same kubelet settings give on another type: it reserves as much."""
    node = hardware.node

    def resized(resources: Resources) -> Resources:
        sizes = {
            name: max(amount - (old.size[name] - resources[name]), 0)
            for name, amount in new.size.items()
        }
        if resources[PODS] == old.pod_limit:
            sizes[PODS] = new.pod_limit
        others = {name: amount for name, amount in resources.items() if name not in new.devices}
        return others | sizes | {name: count for name, count in new.devices.items() if count}

    node = structs.replace(
        node,
        allocatable=resized(node.allocatable),
        capacity=resized(node.capacity) | new.size,
        labels=node.labels | {keys.INSTANCE_TYPE: new.name, keys.ARCH: new.architecture},
    )
    return replace(hardware, instance_type=new.name, node=node)
