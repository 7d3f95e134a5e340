"""The devices that drivers publish, by node, and the claims that hold them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nodeherd.model.devices import Device, DeviceId, ResourceClaim, ResourceSlice
from nodeherd.model.selectors import NodeTerm
from nodeherd_planner.decide.scheduling.devices.selectors import Selectors, selector
from nodeherd_planner.decide.scheduling.filing import file_record

_KEPT_MATCHES = 64


class Matches(NamedTuple):
    """Sets of devices, as the allocator takes them."""

    usable: int
    # Those that match, but cannot be simulated.
    unsupported: int
    # Those on which the selector ends in an error.
    failing: int


class Inventory:
    """Devices that the same nodes reach: those inside one node, or those of one shared slice."""

    def __init__(
        self,
        devices: Sequence[Device],
        # Empty for a node that is not there yet, whose devices no claim can hold.
        ids: Sequence[DeviceId] = (),
        *,
        shared: bool = False,
        node_terms: tuple[NodeTerm, ...] | None = None,
        complete: bool = True,
    ) -> None:
        self.devices, self.ids = devices, ids
        self.shared, self.node_terms = shared, node_terms
        # False while a driver has published only some slices of a pool.
        self.complete = complete
        self._matches: dict[Selectors, Matches] = {}

    def matching(self, selectors: Selectors) -> Matches:
        """As in the scheduler, each selector sees only the devices that passed those before it."""
        if selectors not in self._matches:
            if len(self._matches) >= _KEPT_MATCHES:
                self._matches.clear()
            self._matches[selectors] = self._match(selectors)
        return self._matches[selectors]

    def _match(self, selectors: Selectors) -> Matches:
        if not selectors:
            odd = sum(1 << index for index, one in enumerate(self.devices) if one.unsupported)
            return Matches((1 << len(self.devices)) - 1 - odd, odd, 0)
        usable, unsupported, failing = self.matching(selectors[:-1])
        selects, passing = selector(selectors[-1]).selects, 0
        for index, device in enumerate(self.devices):
            if (usable | unsupported) >> index & 1:
                if (answer := selects(device)) is None:
                    failing |= 1 << index
                elif answer:
                    passing |= 1 << index
        return Matches(usable & passing, unsupported & passing, failing)

    def first_of(self, devices: int) -> Device:
        return self.devices[(devices & -devices).bit_length() - 1]


NO_DEVICES = Inventory(())


class DeviceIndex:
    """A node's inventory is made when it is first asked for, and again after its slices change."""

    def __init__(self) -> None:
        # By device: the keys of the claims that it is allocated to.
        self.holders: dict[DeviceId, set[str]] = {}
        # Shared slices are under "".
        self.slices_by_node: dict[str, dict[str, ResourceSlice]] = {}
        self._by_pool: dict[tuple[str, str], dict[str, ResourceSlice]] = {}
        self._inventories: dict[str, Inventory] = {}
        self._shared: list[Inventory] | None = None
        self._unsupported: dict[Selectors, str] = {}

    def count_slice(self, found: ResourceSlice, sign: int) -> None:
        pool = found.driver, found.pool
        file_record(self.slices_by_node, found.node, found, sign)
        file_record(self._by_pool, pool, found, sign)
        # A new generation outdates the pool's other slices.
        for node in {found.node, *(one.node for one in self._by_pool.get(pool, {}).values())}:
            self._inventories.pop(node, None)
            self._shared = self._shared if node else None
        self._unsupported.clear()

    def count_claim(self, claim: ResourceClaim, sign: int) -> None:
        for device in set(claim.allocation.devices if claim.allocation else ()):
            if sign > 0:
                self.holders.setdefault(device, set()).add(claim.key)
                continue
            self.holders[device].remove(claim.key)
            if not self.holders[device]:
                del self.holders[device]

    def on(self, node: str) -> Inventory:
        if node not in self.slices_by_node:
            return NO_DEVICES
        if node not in self._inventories:
            self._inventories[node] = self._inventory(list(self._current(node)))
        return self._inventories[node]

    @property
    def shared(self) -> list[Inventory]:
        if self._shared is None:
            self._shared = [self._inventory([found]) for found in self._current("")]
        return self._shared

    def only_unsupported(self, selectors: Selectors) -> str:
        """What kind of devices match, if some do and none of them can be simulated."""
        if selectors not in self._unsupported:
            if len(self._unsupported) >= _KEPT_MATCHES:
                self._unsupported.clear()
            inventories = (self.on(node) for node in self.slices_by_node if node)
            self._unsupported[selectors] = _only_unsupported(
                [*inventories, *self.shared], selectors
            )
        return self._unsupported[selectors]

    def _current(self, node: str) -> Iterator[ResourceSlice]:
        for _, found in sorted(self.slices_by_node.get(node, {}).items()):
            if found.generation == max(one.generation for one in self._pool_of(found)):
                yield found

    def _pool_of(self, found: ResourceSlice) -> Iterable[ResourceSlice]:
        return self._by_pool[found.driver, found.pool].values()

    def _is_complete(self, found: ResourceSlice) -> bool:
        published = sum(one.generation == found.generation for one in self._pool_of(found))
        return published == found.slices_in_pool

    def _inventory(self, slices: Sequence[ResourceSlice]) -> Inventory:
        by_id = {(one.driver, one.pool, d.name): d for one in slices for d in one.devices}
        shared = next((one for one in slices if not one.node), None)
        return Inventory(
            list(by_id.values()),
            list(by_id),
            shared=shared is not None,
            node_terms=shared.node_terms if shared else None,
            complete=all(map(self._is_complete, slices)),
        )


def agreeing(inventories: Sequence[Inventory], attribute: str) -> tuple[int, ...]:
    """The sets of devices that have the same value. Their bits run on through the inventories."""
    sets: dict[object, int] = defaultdict(int)
    for index, device in enumerate(one for each in inventories for one in each.devices):
        if attribute in device.versions:
            sets["version", device.versions[attribute]] |= 1 << index
        elif (value := device.attributes.get(attribute)) is not None:
            sets[type(value), value] |= 1 << index
    return tuple(sets.values())


def _only_unsupported(inventories: Iterable[Inventory], selectors: Selectors) -> str:
    kinds = set()
    for inventory in inventories:
        matches = inventory.matching(selectors)
        if matches.usable:
            return ""
        if matches.unsupported:
            kinds.add(inventory.first_of(matches.unsupported).unsupported)
    return min(kinds, default="")
