"""Which of some pods are tied to each other, by affinity or by a claim that they share."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from nodeherd.model.keys import HOSTNAME
from nodeherd.model.pods import Shape
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.queries import QueryIndex, selected_by


def tied_together(layout: Layout, shapes: Sequence[Shape], on_one_node: bool) -> list[list[Shape]]:
    """In the order given. A shape is left out unless it is tied to another, or to itself."""
    wanted = {
        shape.key: selected_by(*shape.affinity)
        for shape in shapes
        if any(term.topology_key == HOSTNAME or not on_one_node for term in shape.affinity)
    }
    queries = QueryIndex(wanted.values())
    # By affinity or claim: the places in `shapes` of those that it ties.
    ties: dict[Hashable, list[int]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        for query in queries.matching(shape, layout.namespaces):
            ties[query].append(place)
        for claim in layout.devices.unallocated(shape) if shape.resource_claims else ():
            ties[claim.key].append(place)
    for place, shape in enumerate(shapes):
        if wanted.get(shape.key) in ties:
            ties[wanted[shape.key]].append(place)
    return [[shapes[place] for place in places] for places in _joined(ties.values())]


def _joined(ties: Collection[list[int]]) -> list[list[int]]:
    """The lists, with any that overlap made one."""
    leaders = {place: place for places in ties for place in places}

    def leader_of(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for first, *others in ties:
        for other in others:
            leaders[leader_of(other)] = leader_of(first)
    tied = defaultdict(list)
    for place in sorted(leaders):
        tied[leader_of(place)].append(place)
    return list(tied.values())
