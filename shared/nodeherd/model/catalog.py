"""The instance types that a cloud sells."""

from dataclasses import dataclass, field

from nodeherd.model.quantities import Resources


@dataclass(frozen=True)
class InstanceType:
    name: str
    # As Kubernetes names it.
    architecture: str
    # CPU, memory, pods and GPUs.
    allocatable: Resources
    # On demand, with Linux.
    price_per_hour: float
    # Empty where only allocatable is known.
    capacity: Resources = field(default_factory=dict)
    # In lower case, such as `a10g`. A type with a part of a GPU has a model, and no whole GPU.
    gpu_model: str = ""
    burstable: bool = False
    spot_price_per_hour: float | None = None


@dataclass(frozen=True)
class Catalog:
    # By name.
    types: dict[str, InstanceType]
    warnings: tuple[str, ...] = ()


def gpu_model_of(name: str) -> str:
    return "-".join(name.lower().split())
