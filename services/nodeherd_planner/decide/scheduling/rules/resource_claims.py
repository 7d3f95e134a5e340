"""A pod runs where its resource claims are allocated, or can be."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from nodeherd.model.devices import DeviceClass, DeviceRequest, ResourceClaim
from nodeherd.model.pods import Shape
from nodeherd.model.selectors import NodeTerm
from nodeherd_planner.decide.scheduling.arrays import Amounts
from nodeherd_planner.decide.scheduling.devices.allocations import Reach, Specs
from nodeherd_planner.decide.scheduling.devices.claims import requests_of, why_unsupported
from nodeherd_planner.decide.scheduling.devices.selectors import Selectors
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.queries import Sharing
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal
from nodeherd_planner.decide.scheduling.rules.node_affinity import describe_unmet, meet_any

# The API's limit for one claim.
_MOST_CONSUMERS = 256


def obstacle(layout: Layout, shape: Shape) -> Refusal | None:
    if not shape.resource_claims:
        return None
    claims = layout.devices.claims_of(shape)
    faults = [claims.fault] if claims.fault else []
    faults += [
        f"its DRA claim names the DeviceClass {request.device_class}, which does not exist"
        for request in requests_of(*_unallocated(layout, shape), *claims.own)
        if request.device_class not in layout.records[DeviceClass]
    ]
    faults += [
        f"its ResourceClaim {_name_of(claim)} has {_MOST_CONSUMERS} consumers already"
        for claim in claims.shared
        if _consumers(layout, claim) >= _MOST_CONSUMERS
    ]
    return Refusal(Cause.RESOURCE_CLAIM, faults[0]) if faults else None


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    """For a shape whose claims are no obstacle."""
    if not shape.resource_claims:
        return
    claims = layout.devices.claims_of(shape)
    for claim in claims.shared:
        allocation = layout.devices.allocation_of(claim)
        if allocation and (terms := allocation.node_terms) is not None:
            yield Check(meet_any(layout.nodes, terms), partial(_out_of_reach, layout, claim, terms))
    shared = _unallocated(layout, shape)
    copies = layout.devices.copies(shared, claims.own)

    def most() -> Amounts:
        taken = max((_consumers(layout, claim) for claim in claims.shared), default=None)
        return copies if taken is None else copies.clip(max=_MOST_CONSUMERS - taken)

    yield Check(copies > 0, partial(_shortage, layout, shared + claims.own), most)


def bind(layout: Layout, shape: Shape, row: int, count: int) -> None:
    """Allocate devices for pods that are placed on this row."""
    if not (why_unsupported(layout.indexes, shape) or obstacle(layout, shape)):
        layout.devices.place(shape, row, count)


def release_shared(layout: Layout, shape: Shape, row: int) -> None:
    """Deallocate the shared claims that nothing uses, now that pods have left this row."""
    for claim in layout.devices.claims_of(shape).shared:
        if not _consumers(layout, claim):
            layout.devices.release_shared(claim, row)


def depends_on_others(layout: Layout, shape: Shape) -> bool:
    """Whether a pod on another node could settle its claim, or take the devices that it needs."""
    if not shape.resource_claims or obstacle(layout, shape):
        return False
    return bool(layout.devices.unallocated(shape)) or any(
        inventory.matching(layout.devices.selectors_of(request)).usable
        for inventory in layout.indexes.devices.shared
        for request in requests_of(*layout.devices.claims_of(shape).own)
    )


def devices_needed(layout: Layout, shape: Shape, pods: int) -> Counter[Selectors]:
    """By selectors: how many matching devices each of so many pods takes at least."""
    needed: Counter[Selectors] = Counter()
    if why_unsupported(layout.indexes, shape) or obstacle(layout, shape):
        return needed
    specs = layout.devices.claims_of(shape).own
    # A claim that several pods share is allocated once, and cannot be counted against each.
    if pods == 1:
        specs += _unallocated(layout, shape)
    for request, *alternatives in (options for spec in specs for options in spec.requests):
        if not (alternatives or request.admin_access):
            of_class = DeviceRequest(request.device_class)
            for selectors in set(map(layout.devices.selectors_of, (request, of_class))):
                needed[selectors] += request.count or 1
    return needed


def _unallocated(layout: Layout, shape: Shape) -> Specs:
    return tuple(claim.spec for claim in layout.devices.unallocated(shape))


def _name_of(claim: ResourceClaim) -> str:
    return claim.key.partition("/")[2]


def _consumers(layout: Layout, claim: ResourceClaim) -> int:
    return int(layout.tally(Sharing(claim.key)).sum()) + claim.other_consumers


def _out_of_reach(
    layout: Layout, claim: ResourceClaim, terms: tuple[NodeTerm, ...], row: int
) -> Refusal:
    unmet = describe_unmet(terms, layout.nodes.hosts[row].node)
    message = f"its ResourceClaim {_name_of(claim)} is allocated, and {unmet}"
    return Refusal(Cause.DEVICES, message, _name_of(claim))


def _shortage(layout: Layout, specs: Specs, row: int) -> Refusal:
    reach = layout.devices.reach(row)
    for alternatives in (options for spec in specs for options in spec.requests):
        lacks = [_lack(layout, reach, request) for request in alternatives]
        if all(lacks):
            return Refusal(Cause.DEVICES, lacks[0], alternatives[0].device_class)
    agree = sorted({attribute for spec in specs for attribute in spec.match_attributes})
    message = "the free devices cannot serve all of its DRA requests together"
    return Refusal(Cause.DEVICES, message + (f", with the same {agree[0]}" if agree else ""))


def _lack(layout: Layout, reach: Reach, request: DeviceRequest) -> str:
    """Empty if the request could be served by itself."""
    selectors = layout.devices.selectors_of(request)
    usable, _, failing = reach.matching(selectors)
    of_class = f"of the class {request.device_class}"
    if failing & reach.free:
        return f"its selector for devices {of_class} ends in an error on one of the node's"
    has, free = usable.bit_count(), (usable & reach.free).bit_count()
    if (has if request.admin_access else free) >= (request.count or max(has, 1)):
        return ""
    kind = "matching device" if request.selectors else "device"
    wanted = f"1 {kind}" if request.count == 1 else f"{request.count or 'all'} {kind}s"
    message = f"needs {wanted} {of_class}, has {f'{free} of {has} free' if has else 'none'}"
    for inventory, _ in reach.places:
        if unsupported := inventory.matching(selectors).unsupported:
            return f"{message}; its {inventory.first_of(unsupported).unsupported} are not simulated"
    return message
