"""The groups that could be added: each is one of today's, on another instance type."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nodeherd.model.catalog import Catalog, InstanceType, gpu_model_of
from nodeherd.model.groups import Group, Price
from nodeherd.model.keys import (
    ACCELERATOR_LABELS,
    ARCH,
    GROUP_LABEL,
    INSTANCE_TYPE,
    INSTANCE_TYPE_LABELS,
    OS,
)
from nodeherd.model.nodes import LocalResources, NodeTemplate
from nodeherd.model.pods import Shape
from nodeherd.model.quantities import CPU, MEMORY, PODS, Resources
from nodeherd.model.selectors import Labels
from nodeherd_planner.decide.bill.list_prices import own_type
from nodeherd_planner.decide.fleet.learning import is_platform_label
from nodeherd_planner.decide.fleet.prices import SPOT_SHARE
from nodeherd_planner.decide.fleet.totals import count_gpus
from nodeherd_planner.decide.fleet.zones import depends_on_zone
from nodeherd_planner.decide.group_advice.blank_slate import EmptyGroup

# The cloud or eksctl sets these to the group's name.
_NAME_LABELS = ("eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name")
# No new group can share these with its model.
OWN_LABELS = frozenset({*_NAME_LABELS, *INSTANCE_TYPE_LABELS})
_CAPACITY_TYPE = "eks.amazonaws.com/capacityType"
_GPU_LABELS = (*ACCELERATOR_LABELS, "nvidia.com/gpu.product")
_LONGEST_NAME = 56
_USUAL_MAX_SIZE = 100


class Freedom(StrEnum):
    """A way in which a new group may differ from its model, if asked."""

    ARM = "arm"
    BURSTABLE = "burstable"
    OTHER_GPUS = "other-gpus"
    SPOT = "spot"


@dataclass(frozen=True)
class NewGroup(EmptyGroup):
    modelled_on: str


@dataclass(frozen=True)
class Model:
    """One of today's groups, as far as new ones are like it."""

    source: EmptyGroup
    node: NodeTemplate
    own_type: InstanceType | None
    architecture: str
    gpu_model: str

    @property
    def name(self) -> str:
        return self.source.group.key

    @property
    def pod_limit(self) -> float:
        """A group that takes fewer pods than its type allows has a limit set."""
        pods = self.node.allocatable.get(PODS, 0)
        return pods if self.own_type and pods < self.own_type.allocatable[PODS] else math.inf


def model_of(source: EmptyGroup, catalog: Catalog) -> Model | str:
    """Or else why no group can be modelled on it."""
    node = source.group.template
    assert node is not None
    if node.labels.get(OS, "linux") != "linux":
        return "the catalog's prices are for Linux"
    own, gpus = own_type(source.group, node, catalog), count_gpus(node.allocatable)
    if own and gpus != count_gpus(own.allocatable):
        return f"its nodes offer {gpus} GPUs, and a {own.name} has {count_gpus(own.allocatable)}"
    gpu_model = own.gpu_model if own else _gpu_model_in(node.labels, catalog)
    if gpus and not gpu_model:
        return f"its GPU model is unknown; give it the label {INSTANCE_TYPE}"
    architecture = node.labels.get(ARCH) or (own.architecture if own else "amd64")
    return Model(source, node, own, architecture, gpu_model)


def _gpu_model_in(labels: Labels, catalog: Catalog) -> str:
    """Such as `t4` for `nvidia-tesla-t4`."""
    named = [f"-{gpu_model_of(labels[key])}-" for key in _GPU_LABELS if key in labels]
    known = sorted({one.gpu_model for one in catalog.types.values()})
    return max((one for one in known if any(f"-{one}-" in x for x in named)), key=len, default="")


class Modeller:
    def __init__(self, models: Sequence[Model], shapes: Sequence[Shape], taken: Iterable[str]):
        """`shapes` are those of all pods and DaemonSets, and `taken` the names of all groups."""
        self._read_labels = {key for shape in shapes for key in _labels_read_by(shape)}
        self._requested = {name for shape in shapes for name in shape.requests}
        self._zones_matter = any(map(depends_on_zone, shapes))
        self._taken = set(taken)
        alike: dict[object, Model] = {}
        for model in models:
            alike.setdefault(self._what_pods_see(model), model)
        self._models = list(alike.values())

    def candidates(
        self, types: Sequence[InstanceType], freedoms: Collection[Freedom], bill: float
    ) -> list[NewGroup]:
        """Each may grow until it alone costs `bill`."""
        offers: dict[str, list[tuple[Model, InstanceType, bool]]] = defaultdict(list)
        for model in self._models:
            markets = {model.source.group.spot, model.source.group.spot or Freedom.SPOT in freedoms}
            for spot in sorted(markets):
                suitable = [one for one in types if _suits(model, one, freedoms)]
                for one in _undominated(model, suitable, spot):
                    offers[_as_name(one.name + "-spot" * spot)].append((model, one, spot))
        found, taken = [], set(self._taken)
        for short, alike in offers.items():
            for model, one, spot in alike:
                is_telling = len(alike) == 1 and short not in taken
                prefix = model.name[: max(_LONGEST_NAME - len(short), 1)]
                name = _unused(short if is_telling else _as_name(f"{prefix}-{short}"), taken)
                taken.add(name)
                found.append(self._candidate(name, model, one, spot, bill))
        return found

    def _what_pods_see(self, model: Model) -> object:
        """Models that agree in this give the same candidates, so one of them is enough."""
        group, node = model.source.group, model.node
        read = self._read_labels - OWN_LABELS
        resources = _apart_from_the_type(node.allocatable)
        return (
            tuple(sorted(item for item in node.labels.items() if item[0] in read)),
            tuple(sorted(item for item in resources.items() if item[0] in self._requested)),
            (frozenset(node.taints), frozenset(model.source.daemon_pods), model.pod_limit),
            (model.architecture, model.gpu_model, group.spot, self._zones_matter and group.zones),
        )

    def _candidate(
        self, name: str, model: Model, kind: InstanceType, spot: bool, bill: float
    ) -> NewGroup:
        source, node, price = model.source, model.node, _price(model, kind, spot)
        labels = node.labels | _hardware_labels(model, kind, spot)
        labels |= {key: name for key in _NAME_LABELS if key in labels}
        # The label that names the model names the new group too, unless a pod relies on it.
        selector = {
            key: name
            for key in source.group.node_selector or ()
            if key in _NAME_LABELS
            or (len(source.group.node_selector or ()) == 1 and self._is_only_a_name(key))
        } or {GROUP_LABEL: name}
        pods = {PODS: int(min(kind.allocatable[PODS], model.pod_limit))}
        template = NodeTemplate(
            _apart_from_the_type(node.allocatable) | kind.allocatable | pods,
            labels | selector,
            node.taints,
            kind.capacity and _apart_from_the_type(node.capacity) | kind.capacity | pods,
            # Devices and local disks come with the type, and the catalog does not know them.
            node.brings and LocalResources(unseen=node.brings.unseen),
        )
        usual_size = min(source.group.max_size, _USUAL_MAX_SIZE)
        group = Group(
            name,
            0,
            min(max(usual_size, math.ceil(bill / price.per_hour), 1), 10**6),
            node_selector=selector,
            template=template,
            price=price,
            instance_type=kind.name,
            zones=source.group.zones,
            spot=spot,
        )
        return NewGroup(group, source.daemon_pods, source.attach_limits, model.name)

    def _is_only_a_name(self, key: str) -> bool:
        is_hardware = key in (*INSTANCE_TYPE_LABELS, *_GPU_LABELS, _CAPACITY_TYPE)
        return not (key in self._read_labels or is_platform_label(key) or is_hardware)


def _labels_read_by(shape: Shape) -> Iterator[str]:
    yield from shape.selected_labels
    yield from (term.topology_key for term in (*shape.affinity, *shape.anti_affinity))
    yield from (constraint.topology_key for constraint in shape.spread)


def _suits(model: Model, kind: InstanceType, freedoms: Collection[Freedom]) -> bool:
    to_arm = Freedom.ARM in freedoms and kind.architecture == "arm64"
    devices = [{key for key in one if count_gpus({key: one[key]})} for one in _sizes(model, kind)]
    other_gpu = Freedom.OTHER_GPUS in freedoms and bool(devices[0])
    return (
        (kind.architecture == model.architecture or to_arm)
        and (kind.gpu_model == model.gpu_model or other_gpu)
        and devices[0] == devices[1]
        and (not kind.burstable or Freedom.BURSTABLE in freedoms)
    )


def _sizes(model: Model, kind: InstanceType) -> tuple[Resources, Resources]:
    return model.node.allocatable, kind.allocatable


def _undominated(model: Model, types: list[InstanceType], spot: bool) -> Iterator[InstanceType]:
    """Leaves out a type if one that pods see as alike is as large, and costs no more."""
    alike = defaultdict(list)
    for one in sorted(types, key=lambda one: (_price(model, one, spot).per_hour, one.name)):
        alike[one.architecture, one.gpu_model].append(one)
    for cheapest_first in alike.values():
        sizes = np.array(
            [
                (size[CPU], size[MEMORY], min(size[PODS], model.pod_limit), count_gpus(size))
                for size in (one.allocatable for one in cheapest_first)
            ]
        )
        for index, one in enumerate(cheapest_first):
            is_the_model = one is model.own_type and spot == model.source.group.spot
            if not (is_the_model or (sizes[:index] >= sizes[index]).all(axis=1).any()):
                yield one


def _price(model: Model, kind: InstanceType, spot: bool) -> Price:
    if not spot:
        return Price(kind.price_per_hour)
    if kind.spot_price_per_hour:
        return Price(kind.spot_price_per_hour, estimated=True)
    group, share = model.source.group, SPOT_SHARE
    if group.spot and group.price and group.price.per_hour and model.own_type:
        share = group.price.per_hour / model.own_type.price_per_hour
    return Price(max(round(kind.price_per_hour * share, 6), 1e-6), estimated=True)


def _hardware_labels(model: Model, kind: InstanceType, spot: bool) -> Labels:
    labels = {INSTANCE_TYPE: kind.name, ARCH: kind.architecture}
    if_present = {f"beta.{ARCH}": kind.architecture} | dict.fromkeys(
        INSTANCE_TYPE_LABELS, kind.name
    )
    if spot:
        if_present[_CAPACITY_TYPE] = "SPOT"
    if kind.gpu_model != model.gpu_model:
        if_present |= dict.fromkeys(_GPU_LABELS, kind.gpu_model)
    return labels | {key: value for key, value in if_present.items() if key in model.node.labels}


def _apart_from_the_type(resources: Resources) -> Resources:
    """Such as the disk. Devices come with the type, and the catalog knows only GPUs."""
    of_the_type = (CPU, MEMORY, PODS)
    return {
        key: n for key, n in resources.items() if n and "/" not in key and key not in of_the_type
    }


def _as_name(text: str) -> str:
    """Fit for a label's value, and for eksctl."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")
    return (name if name[:1].isalpha() else f"g-{name}")[: _LONGEST_NAME + 1].rstrip("-")


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return next(one for one in (name, *numbered) if one not in taken) if name in taken else name
