"""A pod runs where its volumes are, or where they can be found or made."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from nodeherd.model.keys import LEGACY_ZONE, REGION, ZONE
from nodeherd.model.pods import Shape
from nodeherd.model.quantities import EPHEMERAL_STORAGE, format_quantity
from nodeherd.model.selectors import NodeTerm
from nodeherd.model.storage import Claim, StorageClass, Volume
from nodeherd_planner.decide.scheduling.arrays import Mask
from nodeherd_planner.decide.scheduling.disks import claims_of
from nodeherd_planner.decide.scheduling.layout import Binding, Layout
from nodeherd_planner.decide.scheduling.node_table import NodeTable
from nodeherd_planner.decide.scheduling.queries import Mounting
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal
from nodeherd_planner.decide.scheduling.rules import storage_supply
from nodeherd_planner.decide.scheduling.rules.claims import name_of
from nodeherd_planner.decide.scheduling.rules.node_affinity import (
    describe_unmet,
    meet_all,
    meet_any,
)

# The labels that place a volume, each with the one that stands in on a node that lacks it.
_PLACE_LABELS = {
    ZONE: ZONE,
    REGION: REGION,
    LEGACY_ZONE: ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}

# Volumes that a claim could take, each with the nodes on which it would take that one.
Offers = list[tuple[Volume, Mask]]


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    """For a shape whose claims are no obstacle."""
    if not shape.claims:
        return
    claims = claims_of(layout.records, shape)
    for claim in claims:
        binding = layout.bindings.get(claim.key)
        if claim.volume:
            volume = layout.records[Volume][claim.volume]
            yield _reaches(layout.nodes, claim, volume)
            yield from _in_labelled_places(layout.nodes, claim, volume)
        elif binding and binding.volume:
            yield _reaches(layout.nodes, claim, binding.volume)
        elif binding:
            yield _shares_place(layout.nodes, claim, binding)
        elif claim.selected_node:
            yield _is_selected_node(layout.nodes, claim)
    if matches := _match(layout, claims):
        new_disks = storage_supply.served_by_new_disks(layout, [claim for claim, _ in matches])
        for number, (claim, offers) in enumerate(matches):
            found = [new_disks >> number & 1 == 1, *(rows for _, rows in offers)]
            yield from _is_served(layout, claim, np.logical_or.reduce(found))


def bind(layout: Layout, shape: Shape, row: int) -> None:
    """Settle the waiting claims of a pod that is placed on this row."""
    matches = _match(layout, claims_of(layout.records, shape))
    new_disks = storage_supply.new_disks_for(layout, [claim for claim, _ in matches], row)
    for number, (claim, offers) in enumerate(matches):
        volume = next((volume for volume, rows in offers if rows[row]), None)
        binding = Binding(row, volume) if volume else new_disks.get(number)
        layout.bind(claim.key, binding or storage_supply.provision(layout, claim, row))


def release(layout: Layout, shape: Shape) -> None:
    """Let the claims that no placed pod uses any more wait again."""
    for claim in claims_of(layout.records, shape):
        users = Mounting(shape.namespace, name_of(claim))
        if claim.key in layout.bindings and not layout.tally(users).any():
            layout.unbind(claim.key)


def _reaches(nodes: NodeTable, claim: Claim, volume: Volume) -> Check:
    return Check(
        _within_reach(nodes, volume),
        lambda row: _refusal(claim, describe_unmet(volume.node_terms or (), nodes.hosts[row].node)),
    )


def _in_labelled_places(nodes: NodeTable, claim: Claim, volume: Volume) -> Iterator[Check]:
    for key in _PLACE_LABELS:
        places = [place.strip() for place in volume.labels.get(key, "").split("__")]
        if all(places):
            yield _is_in(nodes, claim, key, places)


def _within_reach(nodes: NodeTable, volume: Volume) -> Mask:
    passes = np.full(len(nodes), volume.node_terms is None)
    for term in volume.node_terms or ():
        # The scheduler shows a volume only the node's labels, so a term's fields always pass.
        if term.labels or term.fields:
            passes |= meet_all(nodes, term.labels)
    return passes


def _is_in(nodes: NodeTable, claim: Claim, key: str, places: list[str]) -> Check:
    # A node with none of these labels is taken to be in a cluster of one zone.
    unplaced = ~np.logical_or.reduce([nodes.has_label(label) for label in _PLACE_LABELS])
    stand_in = ~nodes.has_label(key) & nodes.label(_PLACE_LABELS[key]).among(places)
    return Check(
        unplaced | nodes.label(key).among(places) | stand_in,
        lambda _: _refusal(claim, f"needs {key}={' or '.join(places)}"),
    )


def _shares_place(nodes: NodeTable, claim: Claim, binding: Binding) -> Check:
    """Where a new volume will be usable is up to its driver. Cloud disks are zonal."""
    row = binding.row
    zone = None if binding.local else nodes.hosts[row].node.labels.get(ZONE)
    passes = np.arange(len(nodes)) == row if zone is None else nodes.label(ZONE).among([zone])
    place = f"on {nodes.names[row]}" if zone is None else f"in {zone}"
    return Check(passes, lambda _: _refusal(claim, f"gets its volume {place}, for another pod"))


def _is_selected_node(nodes: NodeTable, claim: Claim) -> Check:
    return Check(
        np.arange(len(nodes)) == nodes.rows.get(claim.selected_node, -1),
        lambda _: _refusal(claim, f"is being provisioned for the node {claim.selected_node}"),
    )


def _match(layout: Layout, claims: list[Claim]) -> list[tuple[Claim, Offers]]:
    """On each node the smallest claim chooses first, and takes the smallest volume that will do."""
    waiting = [claim for claim in claims if not claim.volume and claim.key not in layout.bindings]
    taken: dict[str, Mask] = {}
    matches = []
    for claim in sorted(waiting, key=attrgetter("size")):
        offers = []
        unserved = np.ones(len(layout.nodes), np.bool_)
        for volume in _candidates(layout, claim):
            rows = unserved & _within_reach(layout.nodes, volume)
            if volume.key in taken:
                rows &= ~taken[volume.key]
            if rows.any():
                offers.append((volume, rows))
                taken[volume.key] = rows | taken.get(volume.key, False)
                unserved &= ~rows
        matches.append((claim, offers))
    return matches


def _candidates(layout: Layout, claim: Claim) -> list[Volume]:
    """Smallest first. A volume that is reserved for the claim rules out all others."""

    def suitable(volumes: dict[str, Volume]) -> list[Volume]:
        return sorted(
            (
                volume
                for volume in volumes.values()
                if volume.size >= claim.size
                and (volume.storage_class, volume.block) == (claim.storage_class, claim.block)
            ),
            key=attrgetter("size", "key"),
        )

    if claim.selected_node:
        return []
    if reserved := suitable(layout.indexes.volumes_by_claim.get(claim.key, {})):
        return reserved[:1]
    free = suitable(layout.indexes.free_volumes_by_class.get(claim.storage_class, {}))
    if not free:
        return []
    used = {binding.volume.key for binding in layout.bindings.values() if binding.volume}
    return [one for one in free if one.key not in used and storage_supply.suits(one, claim)]


def _is_served(layout: Layout, claim: Claim, found: Mask) -> Iterator[Check]:
    """`found` marks the nodes on which a volume waits for it. Elsewhere one must be made."""
    nodes = layout.nodes
    storage_class = layout.records[StorageClass][claim.storage_class]
    provisions = storage_class.provisions
    allowed: tuple[NodeTerm, ...] = storage_class.allowed_topologies or ()
    passes = meet_any(nodes, allowed) if provisions and allowed else np.full(len(nodes), provisions)

    def refusal(row: int) -> Refusal:
        if provisions:
            return _refusal(claim, describe_unmet(allowed, nodes.hosts[row].node))
        return _refusal(claim, f"finds no free volume of the class {storage_class.key} there")

    yield Check(passes | found, refusal)
    if provisions and storage_supply.tracks_capacity(layout.records, storage_class):
        largest = storage_supply.largest_volume(layout, storage_class.key)
        yield Check(found | (largest >= claim.size), lambda row: _too_large(claim, largest[row]))


def _too_large(claim: Claim, largest: int) -> Refusal:
    needs, has = (format_quantity(EPHEMERAL_STORAGE, int(one)) for one in (claim.size, largest))
    message = f"its claim {name_of(claim)} needs {needs} of {claim.storage_class}, has {has} free"
    return Refusal(Cause.STORAGE_CAPACITY, message, name_of(claim))


def _refusal(claim: Claim, problem: str) -> Refusal:
    return Refusal(Cause.VOLUME_PLACE, f"its claim {name_of(claim)} {problem}", name_of(claim))
