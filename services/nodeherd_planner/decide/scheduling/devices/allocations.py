"""Which devices are free on each node of a simulation, as its pods come and go."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from nodeherd.model.devices import Allocation, ClaimSpec, DeviceRequest, ResourceClaim
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.selectors import NodeTerm, Requirement
from nodeherd_planner.decide.scheduling.arrays import Amounts
from nodeherd_planner.decide.scheduling.devices.allocator import (
    Option,
    Pick,
    Problem,
    allocate,
    count_copies,
    taken_by,
)
from nodeherd_planner.decide.scheduling.devices.claims import (
    PodClaims,
    read_claims,
    selectors_of,
)
from nodeherd_planner.decide.scheduling.devices.inventory import Inventory, Matches, agreeing
from nodeherd_planner.decide.scheduling.devices.selectors import Selectors
from nodeherd_planner.decide.scheduling.indexes import Indexes
from nodeherd_planner.decide.scheduling.node_table import NodeTable

Specs = tuple[ClaimSpec, ...]


class _Place(NamedTuple):
    """An inventory. New nodes of a group have the same one, so there the row tells them apart."""

    inventory: Inventory
    row: int | None


class _Taken(NamedTuple):
    place: _Place
    devices: int


class Reach(NamedTuple):
    """All that one node reaches. The bits of a set of devices run on through its places."""

    places: list[_Place]
    free: int

    def matching(self, selectors: Selectors) -> Matches:
        if len(self.places) == 1:
            return self.places[0].inventory.matching(selectors)
        sums, offset = [0, 0, 0], 0
        for inventory, _ in self.places:
            for kind, devices in enumerate(inventory.matching(selectors)):
                sums[kind] |= devices << offset
            offset += len(inventory.devices)
        return Matches(*sums)


class Allocations:
    """Holds only its differences from the snapshot, and hands `undo` a way back from each."""

    def __init__(
        self, indexes: Indexes, nodes: NodeTable, undo: Callable[[Callable[[], object]], None]
    ) -> None:
        self._indexes, self._nodes, self._undo = indexes, nodes, undo
        # Keys of the snapshot's claims that hold their devices no longer. A pod that is still to be
        # placed gets its own anew.
        self._released = {
            key for pod in indexes.pods_by_node.get("", {}).values() for key in _generated(pod)
        }
        # By claim key: what this plan has allocated to a shared claim.
        self._planned: dict[str, tuple[Allocation, list[_Taken]]] = {}
        # By row: what this plan has allocated to the own claims of its pods.
        self._own: dict[int, list[_Taken]] = defaultdict(list)
        self._taken: dict[_Place, int] = defaultdict(int)
        self._held: dict[Inventory, int] = {}
        # By the identity of a template's devices, which the inventory keeps alive.
        self._of_templates: dict[int, Inventory] = {}
        self._claims: dict[str, PodClaims] = {}
        self._selectors: dict[DeviceRequest, Selectors] = {}

    def claims_of(self, shape: Shape) -> PodClaims:
        if shape.key not in self._claims:
            self._claims[shape.key] = read_claims(self._indexes, shape)
        return self._claims[shape.key]

    def allocation_of(self, claim: ResourceClaim) -> Allocation | None:
        if claim.key in self._planned:
            return self._planned[claim.key][0]
        return None if claim.key in self._released else claim.allocation

    def unallocated(self, shape: Shape) -> list[ResourceClaim]:
        """Of the claims that it shares."""
        return [one for one in self.claims_of(shape).shared if self.allocation_of(one) is None]

    def selectors_of(self, request: DeviceRequest) -> Selectors:
        if request not in self._selectors:
            self._selectors[request] = selectors_of(self._indexes.records, request)
        return self._selectors[request]

    def reach(self, row: int) -> Reach:
        host, index = self._nodes.hosts[row], self._indexes.devices
        places = []
        if (own := index.on(host.node.key)).devices:
            places.append(_Place(own, None))
        if host.brings and (devices := host.brings.devices):
            if id(devices) not in self._of_templates:
                self._of_templates[id(devices)] = Inventory(devices)
            places.append(_Place(self._of_templates[id(devices)], row))
        for shared in index.shared:
            terms = shared.node_terms
            if terms is None or any(term.holds(host.node.key, host.node.labels) for term in terms):
                places.append(_Place(shared, None))
        free = offset = 0
        for place in places:
            size = len(place.inventory.devices)
            in_use = self._held_in(place.inventory) | self._taken.get(place, 0)
            free |= ((1 << size) - 1 & ~in_use) << offset
            offset += size
        return Reach(places, free)

    def copies(self, shared: Specs, own: Specs) -> Amounts:
        """By row: how many pods would get their own devices, beside those that all share."""

        def on(row: int) -> int:
            reach = self.reach(row)
            if (first := self._problem(reach, shared + own)) is None:
                return 0
            further = self._problem(reach, own) if shared else first
            return count_copies(first, further or first, reach.free)

        return self._nodes.derived(("devices", shared, own), on)

    def place(self, shape: Shape, row: int, count: int) -> None:
        """A pod that does not fit gets nothing."""
        for _ in range(count):
            shared, reach = self.unallocated(shape), self.reach(row)
            specs = (*(claim.spec for claim in shared), *self.claims_of(shape).own)
            problem = self._problem(reach, specs)
            if not specs or problem is None or (picks := allocate(problem, reach.free)) is None:
                return
            for number, claim in enumerate(shared):
                self._allocate(claim, row, reach, [pick for pick in picks if pick.claim == number])
            own = _taken(reach, [pick for pick in picks if pick.claim >= len(shared)])
            self._change(partial(self._give_to_pods, row, own))

    def release_own(self, pods: Iterable[Pod], row: int) -> None:
        """For pods of the snapshot that have left their row."""
        for key in (key for pod in pods for key in _generated(pod)):
            self._release(key, row)

    def release_planned(self, row: int) -> None:
        """For a row that every pod has left."""
        if own := list(self._own.get(row, ())):
            self._change(lambda sign: self._give_to_pods(row, own, -sign))

    def release_shared(self, claim: ResourceClaim, row: int) -> None:
        """For a claim whose last pod has left that row."""
        if planned := self._planned.get(claim.key):
            self._change(lambda sign: self._give_to_claim(claim.key, row, planned, -sign))
        else:
            self._release(claim.key, row)

    def _problem(self, reach: Reach, specs: Specs) -> Problem | None:
        """None where the scheduler would end in an error."""
        options: list[tuple[Option, ...]] = []
        sets: list[tuple[int, ...]] = []
        for number, spec in enumerate(specs):
            for alternatives in spec.requests:
                made = []
                for request in alternatives:
                    usable, unsupported, failing = reach.matching(self.selectors_of(request))
                    if failing & reach.free:
                        return None
                    if (wanted := request.count) is None:
                        complete = all(place.inventory.complete for place in reach.places)
                        wanted = (usable | unsupported).bit_count() * complete
                    constraints = tuple(len(sets) + index for index in request.constraints)
                    made.append(Option(number, usable, wanted, request.admin_access, constraints))
                options.append(tuple(made))
            for attribute in spec.match_attributes:
                sets.append(agreeing([place.inventory for place in reach.places], attribute))
        return Problem(tuple(options), tuple(sets))

    def _allocate(self, claim: ResourceClaim, row: int, reach: Reach, picks: list[Pick]) -> None:
        """The claim can be used wherever all of its devices are within reach."""
        used = _taken(reach, [pick._replace(admin_access=False) for pick in picks])
        inventories = [one.place.inventory for one in used]
        terms = [term for inventory in inventories for term in inventory.node_terms or ()]
        if not all(inventory.shared for inventory in inventories):
            terms = [NodeTerm((), (Requirement("metadata.name", "In", (self._nodes.names[row],)),))]
        merged = NodeTerm(
            tuple(one for term in terms for one in term.labels),
            tuple(one for term in terms for one in term.fields),
        )
        planned = Allocation((), (merged,) if terms else None), _taken(reach, picks)
        self._change(partial(self._give_to_claim, claim.key, row, planned))

    def _release(self, key: str, row: int) -> None:
        def release(sign: int) -> None:
            self._released ^= {key}
            self._held.pop(self._indexes.devices.on(self._nodes.names[row]), None)
            for inventory in shared:
                self._held.pop(inventory, None)
            self._nodes.touch(range(len(self._nodes)) if shared else [row])

        claim = self._indexes.records[ResourceClaim].get(key)
        if claim and claim.allocation and key not in self._released:
            devices = set(claim.allocation.devices)
            shared = [one for one in self._indexes.devices.shared if devices.intersection(one.ids)]
            self._change(release)

    def _change(self, change: Callable[[int], None]) -> None:
        change(+1)
        self._undo(lambda: change(-1))

    def _give_to_pods(self, row: int, taken: list[_Taken], sign: int) -> None:
        for one in taken:
            (self._own[row].append if sign > 0 else self._own[row].remove)(one)
        self._flip(row, taken)

    def _give_to_claim(
        self, key: str, row: int, planned: tuple[Allocation, list[_Taken]], sign: int
    ) -> None:
        if sign > 0:
            self._planned[key] = planned
        else:
            del self._planned[key]
        self._flip(row, planned[1])

    def _flip(self, row: int, taken: Sequence[_Taken]) -> None:
        for place, devices in taken:
            self._taken[place] ^= devices
            self._nodes.touch(range(len(self._nodes)) if place.inventory.shared else [row])

    def _held_in(self, inventory: Inventory) -> int:
        """The devices that the snapshot's claims hold."""
        if inventory not in self._held:
            holders, released = self._indexes.devices.holders, self._released
            self._held[inventory] = sum(
                1 << index
                for index, device in enumerate(inventory.ids)
                if device in holders and not holders[device] <= released
            )
        return self._held[inventory]


def _generated(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{name}" for name in pod.generated_claims.values()]


def _taken(reach: Reach, picks: Sequence[Pick]) -> list[_Taken]:
    devices, taken = taken_by(picks), []
    for place in reach.places:
        size = len(place.inventory.devices)
        if own := devices & (1 << size) - 1:
            taken.append(_Taken(place, own))
        devices >>= size
    return taken
