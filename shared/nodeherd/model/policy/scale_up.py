import re
from enum import StrEnum
from typing import Annotated

from nodeherd.model.base import Value
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd.model.setting import Section, duration, parse_names, setting

# In totals, the GPUs of one type are a resource of this name plus the type.
GPUS_OF_TYPE = "gpus:"


class Expander(StrEnum):
    LEAST_NODES = "least-nodes"
    LEAST_WASTE = "least-waste"
    MOST_PODS = "most-pods"
    PRICE = "price"
    PRIORITY = "priority"
    RANDOM = "random"


class Bounds(Value, frozen=True):
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.low}:{self.high}"


class GpuBounds(Value, frozen=True):
    type: str
    bounds: Bounds

    def __str__(self) -> str:
        return f"{self.type}:{self.bounds}"


def _parse_bounds(text: str) -> Bounds:
    match = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", text)
    if match is None or int(match[1]) > int(match[2]):
        raise ValueError(f"{text!r} is not MIN:MAX, such as 0:100")
    return Bounds(int(match[1]), int(match[2]))


def _parse_gpu_bounds(text: str) -> GpuBounds:
    gpu_type, _, bounds = text.partition(":")
    if not gpu_type or ":" not in bounds:
        raise ValueError(f"{text!r} is not TYPE:MIN:MAX, such as nvidia-l4:0:16")
    return GpuBounds(gpu_type, _parse_bounds(bounds))


def _parse_cap(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", text):
        raise ValueError(f"{text!r} is not an amount such as 250 or 12.5")
    return float(text)


def _parse_chain(text: str) -> str:
    names = parse_names(text)
    for name in names:
        if name not in tuple(Expander):
            raise ValueError(f"{name!r} is not supported: use {', '.join(Expander)}")
    return ",".join(names)


class ScaleUpPolicy(Section, frozen=True):
    """Adding nodes"""

    scaling: Annotated[bool, setting("Add and remove nodes as pods come and go.")] = True
    max_nodes_total: Annotated[
        int, setting("Most nodes in the cluster, counting those on their way. 0 is no limit.", ge=0)
    ] = 0
    max_nodes_per_scaleup: Annotated[
        int, setting("Most nodes that one plan adds. 0 is no limit.", ge=0)
    ] = 1000
    cores_total: Annotated[
        Bounds,
        setting("Fewest and most cores in the cluster.", parse=_parse_bounds, metavar="MIN:MAX"),
    ] = Bounds(0, 320_000)
    memory_total: Annotated[
        Bounds,
        setting("Least and most GiB in the cluster.", parse=_parse_bounds, metavar="MIN:MAX"),
    ] = Bounds(0, 6_400_000)
    gpu_total: Annotated[
        tuple[GpuBounds, ...],
        setting(
            "Fewest and most GPUs of the type that a node's accelerator label names.",
            parse=_parse_gpu_bounds,
            metavar="TYPE:MIN:MAX",
        ),
    ] = ()
    max_price_per_hour: Annotated[
        float | None,
        setting(
            "Most that the groups' nodes may cost an hour, counting those on their way.",
            parse=_parse_cap,
            metavar="AMOUNT",
        ),
    ] = None
    enforce_node_group_min_size: Annotated[
        bool, setting("Grow a group that is below its minimum size.")
    ] = False
    expendable_pods_priority_cutoff: Annotated[
        int, setting("Pods of a lower priority buy no node, and keep none.")
    ] = -10
    allowed_scheduler_names: Annotated[
        tuple[str, ...],
        setting(
            "Buy nodes only for these schedulers' pods, and move theirs too. Unset, any pod buys.",
            parse=parse_names,
            metavar="NAME,...",
        ),
    ] = ()
    new_pod_scale_up_delay: Annotated[float, duration("How old a pod must be to buy a node.")] = 0.0
    expander: Annotated[
        str,
        setting(
            f"Choose groups by a chain of {', '.join(Expander)}. Unset, the cheapest mix wins.",
            parse=_parse_chain,
            metavar="NAME,...",
        ),
    ] = ""
    prefer_spot: Annotated[
        bool, setting("Let spot groups win on price. Otherwise they serve what no other group can.")
    ] = False
    balance_similar_node_groups: Annotated[
        bool, setting("Keep similar groups at the same size, whatever their prices.")
    ] = False
    balancing_ignore_label: Annotated[
        tuple[str, ...], setting("A label in which similar groups may differ.", metavar="KEY")
    ] = ()
    balancing_label: Annotated[
        tuple[str, ...], setting("Judge groups similar by these labels alone.", metavar="KEY")
    ] = ()
    nominate_pods: Annotated[
        bool, setting("Tell the scheduler which starting node each pod was planned for.")
    ] = True
    max_node_hold: Annotated[
        float,
        duration("The longest that a ready new node is kept closed for nominations. 0 is off."),
    ] = 15.0
    batch_idle_duration: Annotated[
        float, duration("While more pods are expected, buy once none has come for this long.")
    ] = 1.0
    batch_max_duration: Annotated[
        float, duration("The longest that a purchase waits for more pods.")
    ] = 10.0

    def problems(self) -> list[str]:
        if self.balancing_label and self.balancing_ignore_label:
            return ["--balancing-label and --balancing-ignore-label cannot be used together"]
        return []

    def expanders(self) -> list[Expander]:
        return [Expander(name) for name in self.expander.split(",") if name]

    def total_bounds(self) -> dict[str, Bounds]:
        """By resource, in the model's units."""
        return {
            CPU: Bounds(self.cores_total.low * 1000, self.cores_total.high * 1000),
            MEMORY: Bounds(self.memory_total.low << 30, self.memory_total.high << 30),
        } | {GPUS_OF_TYPE + gpus.type: gpus.bounds for gpus in self.gpu_total}
