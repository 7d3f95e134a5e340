"""What a node counts for in `--cores-total`, `--memory-total` and `--gpu-total`."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from nodeherd.model.devices import Device
from nodeherd.model.keys import ACCELERATOR_LABELS
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.policy.scale_up import GPUS_OF_TYPE
from nodeherd.model.quantities import CPU, MEMORY, Resources
from nodeherd.model.selectors import Labels

# Our name for GPUs that a node publishes as DRA devices, and not as a resource.
DRA_GPUS = "resource.k8s.io/gpu"

# A GPU has up to seven compute slices, and a MIG profile such as `3g.20gb` takes three of them.
SLICES_PER_GPU = 7
_MIG = re.compile(r"nvidia\.com/mig-(?:([1-7])c\.)?([1-7])g\.")
_OTHER_GPUS = ("nvidia.com/gpu.", "gpu.intel.com/i915", "gpu.intel.com/xe")


def accelerator(labels: Labels) -> str:
    return next((labels[key] for key in ACCELERATOR_LABELS if key in labels), "")


def count_gpus(resources: Resources) -> int:
    """MIG slices count as the GPUs that they are cut from, and time slices as one GPU each."""
    return math.ceil(count_gpu_slices(resources) / SLICES_PER_GPU)


def count_gpu_slices(resources: Resources) -> int:
    return sum(amount * _slices_in(name) for name, amount in resources.items())


@lru_cache(maxsize=256)
def _slices_in(resource: str) -> int:
    if profile := _MIG.match(resource):
        return int(profile[1] or profile[2])
    return SLICES_PER_GPU if resource.endswith("/gpu") or resource.startswith(_OTHER_GPUS) else 0


def is_gpu_driver(driver: str) -> bool:
    """Of DRA drivers, such as `gpu.nvidia.com` and `gpu.amd.com`."""
    return "gpu" in driver


def with_dra_gpus(size: Resources, devices: Sequence[Device]) -> Resources:
    """Unchanged if a device plugin advertises GPUs too, since those are the same ones."""
    gpus = {_gpu_of(device) for device in devices if is_gpu_driver(device.driver)}
    return size | {DRA_GPUS: len(gpus)} if gpus and not count_gpus(size) else size


def _gpu_of(device: Device) -> object:
    """NVIDIA's driver publishes each MIG slice as a device, which names the GPU that it is in."""
    named = (device.attributes.get(f"{device.driver}/{key}") for key in ("parentUUID", "uuid"))
    return device.driver, next(filter(None, named), device.name)


def size_of(node: Node | NodeTemplate, devices: Sequence[Device] = ()) -> Resources:
    """`devices` are those of a Node. A template has its own."""
    if isinstance(node, NodeTemplate) and node.brings:
        devices = node.brings.devices
    size = node.allocatable | node.capacity
    return with_dra_gpus(size, devices) if devices else size


def share_of_totals(node: Node | NodeTemplate, devices: Sequence[Device] = ()) -> Resources:
    size = size_of(node, devices)
    share = {CPU: size.get(CPU, 0), MEMORY: size.get(MEMORY, 0)}
    if gpu_type := accelerator(node.labels):
        share[GPUS_OF_TYPE + gpu_type] = count_gpus(size)
    return share
