"""What a group's nodes bring beyond their Node objects: DRA devices, local disks and capacity.

Drivers publish these some time after a node is Ready, and no cloud describes them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from nodeherd.model.devices import Device
from nodeherd.model.nodes import LocalResources, Node
from nodeherd.model.storage import CsiDriver, StorageCapacity, StorageClass, Volume
from nodeherd_planner.decide.fleet.totals import is_gpu_driver
from nodeherd_planner.decide.snapshot import Snapshot

T = TypeVar("T", Device, Volume, StorageCapacity)

_IDENTIFYING = ("uuid", "serial")


def is_in_use(snapshot: Snapshot) -> bool:
    """Whether any node of the cluster may have some."""
    return bool(snapshot.indexes.devices.slices_by_node or snapshot.indexes.storage) or any(
        driver.reports_capacity for driver in snapshot.records[CsiDriver].values()
    )


def has_gpus_by_dra(snapshot: Snapshot, node: str) -> bool:
    """Such a node advertises no resource for them."""
    slices = snapshot.indexes.devices.slices_by_node.get(node, {})
    return any(is_gpu_driver(one.driver) and one.devices for one in slices.values())


def observe(snapshot: Snapshot, node: Node) -> LocalResources:
    """What the node had before any pod used it."""
    indexes, classes = snapshot.indexes, snapshot.records[StorageClass]
    inventory, volumes = indexes.devices.on(node.key), indexes.storage.volumes_in(node)
    static = [
        replace(one, key="", disk=None, node_terms=None, claim="", available=True)
        for one in volumes
        if one.storage_class in classes and not classes[one.storage_class].provisions
    ]
    capacity = {
        one.storage_class: _when_empty(one, volumes) for one in indexes.storage.capacities_in(node)
    }
    devices = tuple(inventory.devices) if inventory.complete else ()
    return LocalResources(devices, tuple(static), tuple(capacity.values()))


def typical(snapshot: Snapshot, nodes: Sequence[Node], *, settled: bool) -> LocalResources:
    """For each driver and class: what the median node has of it.

    Most of the nodes must have some, unless they are so young that theirs may be yet to come.
    """
    quorum = len(nodes) // 2 + 1 if settled else 1
    seen = [observe(snapshot, node) for node in nodes]
    volumes = _median([one.volumes for one in seen], _total_size, quorum)
    return LocalResources(
        _anonymous(_median([one.devices for one in seen], len, quorum)),
        tuple(replace(volume, key=str(number)) for number, volume in enumerate(volumes)),
        _median([one.capacity for one in seen], lambda found: found[0].free or 0, quorum),
    )


def lacking(expected: LocalResources, present: LocalResources) -> LocalResources:
    """What is expected of the drivers and classes that have yet to publish anything."""
    return LocalResources(
        _unpublished(expected.devices, present.devices),
        _unpublished(expected.volumes, present.volumes),
        _unpublished(expected.capacity, present.capacity),
        expected.unseen,
    )


def awaits_drivers(snapshot: Snapshot, node: Node, expected: LocalResources | None) -> bool:
    if expected is None:
        return False
    missing = lacking(expected, observe(snapshot, node))
    return bool(missing.devices or missing.volumes or missing.capacity)


def with_expected(present: LocalResources, expected: LocalResources) -> LocalResources:
    more = lacking(expected, present)
    volumes = enumerate(present.volumes + more.volumes)
    return LocalResources(
        present.devices + more.devices,
        tuple(replace(volume, key=str(number)) for number, volume in volumes),
        present.capacity + more.capacity,
        expected.unseen,
    )


def _source(one: Device | Volume | StorageCapacity) -> str:
    return one.driver if isinstance(one, Device) else one.storage_class


def _unpublished(expected: tuple[T, ...], present: Iterable[T]) -> tuple[T, ...]:
    published = set(map(_source, present))
    return tuple(one for one in expected if _source(one) not in published)


def _median(
    by_node: Sequence[Sequence[T]], size: Callable[[list[T]], int], quorum: int
) -> tuple[T, ...]:
    by_source: dict[str, dict[int, list[T]]] = defaultdict(lambda: defaultdict(list))
    for node, found in enumerate(by_node):
        for one in found:
            by_source[_source(one)][node].append(one)
    return tuple(
        one
        for _, nodes in sorted(by_source.items())
        if len(nodes) >= quorum
        for one in sorted(nodes.values(), key=size)[(len(nodes) - 1) // 2]
    )


def _total_size(volumes: list[Volume]) -> int:
    return sum(volume.size for volume in volumes)


def _when_empty(capacity: StorageCapacity, volumes: Iterable[Volume]) -> StorageCapacity:
    name, free, largest = capacity.storage_class, capacity.free, capacity.largest_volume
    used = _total_size([volume for volume in volumes if volume.storage_class == name])
    if free is None or (largest is not None and largest >= free):
        # The largest volume is then only what is left, and no limit of the driver's.
        free, largest = (largest or 0) if free is None else free, None
    return StorageCapacity(name, name, free=free + used, largest_volume=largest)


def _anonymous(devices: Iterable[Device]) -> tuple[Device, ...]:
    """A new node's devices have other serial numbers, which agree wherever these do."""
    numbers: dict[object, int] = {}
    return tuple(
        replace(
            device,
            attributes={
                name: f"unknown-{numbers.setdefault(value, len(numbers))}"
                if isinstance(value, str) and name.lower().endswith(_IDENTIFYING)
                else value
                for name, value in device.attributes.items()
            },
        )
        for device in devices
    )
