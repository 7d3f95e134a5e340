"""What a waiting claim may use up on a node: a disk that it brings, or its driver's capacity."""

from collections.abc import Hashable, Sequence

import numpy as np
from msgspec.structs import replace

from nodeherd.model.records import Listed, Records
from nodeherd.model.selectors import selects
from nodeherd.model.storage import Claim, CsiDriver, StorageCapacity, StorageClass, Volume
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED, Amounts, zeros
from nodeherd_planner.decide.scheduling.layout import Binding, Layout
from nodeherd_planner.decide.scheduling.node_table import Host
from nodeherd_planner.decide.scheduling.rules.node_affinity import meet_all

# The answers for a pod's claims are the bits of one number.
_MOST_CLAIMS = 62
_UNKNOWN = -1


def suits(volume: Volume, claim: Claim) -> bool:
    return (
        volume.size >= claim.size
        and (volume.storage_class, volume.block) == (claim.storage_class, claim.block)
        and set(claim.access_modes) <= set(volume.access_modes)
        and selects(claim.selector, volume.labels)
    )


def served_by_new_disks(layout: Layout, claims: Sequence[Claim]) -> Amounts:
    """By row: a bit for each of the claims that gets a disk which the node has yet to publish."""

    def on(row: int) -> int:
        return sum(1 << number for number in new_disks_for(layout, claims, row))

    if not layout.nodes.column(_brings_disks).among([True]).any():
        return zeros(len(layout.nodes))
    alike = tuple(replace(claim, key="") for claim in claims)
    return layout.nodes.derived(("disks", alike), on)


def new_disks_for(layout: Layout, claims: Sequence[Claim], row: int) -> dict[int, Binding]:
    """By the claim's place in `claims`. Each in turn takes the smallest disk that will do."""
    brings = layout.nodes.hosts[row].brings
    if not (brings and brings.volumes):
        return {}
    free = [one for one in brings.volumes if not layout.storage_used[row, one.key]]
    bindings = {}
    for number, claim in enumerate(claims[:_MOST_CLAIMS]):
        suitable = [] if claim.selected_node else [one for one in free if suits(one, claim)]
        if suitable:
            free.remove(disk := min(suitable, key=lambda one: one.size))
            bindings[number] = Binding(row, None, (row, disk.key), 1, local=True)
    return bindings


def tracks_capacity(records: Records, storage_class: StorageClass) -> bool:
    # The scheduler looks the driver up by the name that the class gives.
    driver = None if storage_class.in_tree else records[CsiDriver].get(storage_class.provisioner)
    known = bool(records[StorageCapacity]) or "CSIStorageCapacity" in records[Listed]
    return known and driver is not None and driver.reports_capacity


def largest_volume(layout: Layout, storage_class: str) -> Amounts:
    """By row: the most that the driver could provision for one claim."""

    def on(row: int) -> int:
        if rooms := [_room(layout, *one) for one in _local(layout, storage_class, row)]:
            return max(rooms)
        brings = layout.nodes.hosts[row].brings
        return _UNKNOWN if brings and brings.unseen else 0

    largest = layout.nodes.derived(("capacity", storage_class), on)
    for one in layout.indexes.storage.shared_capacities.get(storage_class, {}).values():
        reached = meet_all(layout.nodes, one.topology or ())
        largest = np.where(reached, largest.clip(_room(layout, one.key, one)), largest)
    # Only a first node can show what a group's machines have, so that one is worth buying.
    return np.where(largest == _UNKNOWN, UNLIMITED, largest)


def provision(layout: Layout, claim: Claim, row: int) -> Binding:
    storage_class = layout.records[StorageClass].get(claim.storage_class)
    if storage_class and tracks_capacity(layout.records, storage_class):
        for source, one in _local(layout, claim.storage_class, row):
            if _room(layout, source, one) >= claim.size:
                return Binding(row, None, source, claim.size, local=True)
        labels = layout.nodes.hosts[row].node.labels
        shared = layout.indexes.storage.shared_capacities.get(claim.storage_class, {})
        for key, one in sorted(shared.items()):
            if selects(one.topology, labels) and _room(layout, key, one) >= claim.size:
                return Binding(row, None, key, claim.size)
    return Binding(row, None)


def _brings_disks(host: Host, _: str) -> bool:
    return bool(host.brings and host.brings.volumes)


def _local(layout: Layout, storage_class: str, row: int) -> list[tuple[Hashable, StorageCapacity]]:
    """The capacity inside a node, each with its key in `Layout.storage_used`."""
    host = layout.nodes.hosts[row]
    published = layout.indexes.storage.capacities_in(host.node)
    found: list[tuple[Hashable, StorageCapacity]] = [(one.key, one) for one in published]
    found += (
        [((row, "capacity", one.key), one) for one in host.brings.capacity] if host.brings else []
    )
    return [(source, one) for source, one in found if one.storage_class == storage_class]


def _room(layout: Layout, source: Hashable, capacity: StorageCapacity) -> int:
    """The scheduler reads only one figure. The driver lowers both once a volume has been made."""
    free, largest, planned = capacity.free, capacity.largest_volume, layout.storage_used[source]
    limit = (free or 0) if largest is None else largest
    return max(0, min(limit, free - planned)) if planned and free is not None else limit
