"""How many pods of a kind are on each node."""

from collections import OrderedDict
from collections.abc import Callable

from nodeherd.model.pods import PodTerm, Shape
from nodeherd_planner.decide.scheduling.arrays import Amounts, padded, zeros
from nodeherd_planner.decide.scheduling.queries import (
    Namespaces,
    Peers,
    Query,
    QueryIndex,
    Selected,
    Tag,
    narrowest_lead,
    tags_of,
)

KEPT_TALLIES = 256

# By shape key, then by the node's number. No count is zero.
Counts = dict[str, dict[int, int]]


class Census:
    """A query is first answered from the shapes that its tags lead to, then kept up to date.

    A simulation's census holds only its differences, negative ones too, from what is `beneath`.
    """

    def __init__(
        self, namespaces: Namespaces, beneath: Callable[[Query], Amounts] | None = None
    ) -> None:
        self.shapes: dict[str, Shape] = {}
        self._namespaces = namespaces
        self._beneath = beneath
        self._staying: Counts = {}
        self._terminating: Counts = {}
        self._shapes_by_tag: dict[Tag, set[str]] = {}
        self._anti_affinities = QueryIndex[Selected]()
        self._tallies: OrderedDict[Query, Amounts] = OrderedDict()
        self._tallied = QueryIndex[Query]()
        # By the key of a counted shape, and worked out when first needed.
        self._tallied_in: dict[str, set[Query]] = {}
        self._terms_against: dict[str, frozenset[PodTerm]] = {}

    def load(self, shapes: dict[str, Shape], staying: Counts, terminating: Counts) -> None:
        """Fill an empty census at once."""
        self._staying, self._terminating = staying, terminating
        for key in staying.keys() | terminating.keys():
            self._add_shape(shapes[key])

    def add(self, shape: Shape, node: int, count: int, terminating: bool) -> None:
        key = shape.key
        queries = self._tallied_in.get(key)
        if queries is None:
            if key not in self.shapes:
                self._add_shape(shape)
            queries = self._tallied_in[key] = set(self._tallied.matching(shape, self._namespaces))
        for query in queries:
            if not (terminating and isinstance(query, Peers)):
                tally = self._tallies[query] = padded(self._tallies[query], node + 1)
                tally[node] += count

        counts = self._terminating if terminating else self._staying
        by_node = counts.setdefault(key, {})
        if total := by_node.pop(node, 0) + count:
            by_node[node] = total
        elif not by_node:
            del counts[key]
            # A simulation is short-lived, and its differences come to nothing after each move.
            if self._beneath is None and key not in self._staying and key not in self._terminating:
                self._remove_shape(shape)

    def tally(self, query: Query, size: int) -> Amounts:
        """For nodes 0 to `size` - 1. Do not change it."""
        if query not in self._tallies:
            if len(self._tallies) >= KEPT_TALLIES:
                self._forget(next(iter(self._tallies)))
            self._tallies[query] = self._count(query, size)
            self._tallied.add(query)
        self._tallies.move_to_end(query)
        tally = self._tallies[query] = padded(self._tallies[query], size)
        return tally[:size]

    def forget_tallies(self) -> None:
        self._tallies.clear()
        self._tallied = QueryIndex()
        self._tallied_in.clear()
        self._terms_against.clear()

    def has_term(self, term: PodTerm) -> bool:
        """Whether a counted pod has this anti-affinity term."""
        return term in self._shapes_by_tag

    def terms_against(self, shape: Shape) -> frozenset[PodTerm]:
        """The anti-affinity terms of counted pods that select this shape."""
        terms = self._terms_against.get(shape.key)
        if terms is None:
            found = self._anti_affinities.matching(shape, self._namespaces)
            terms = frozenset(query.terms[0] for query in found)
            if shape.key in self.shapes:
                self._terms_against[shape.key] = terms
        return terms

    def _count(self, query: Query, size: int) -> Amounts:
        tally = padded(self._beneath(query), size) if self._beneath else zeros(size)
        for key in self._matching(query):
            if key in self._tallied_in:
                self._tallied_in[key].add(query)
            for node, count in self._staying.get(key, {}).items():
                tally[node] += count
            if not isinstance(query, Peers):
                for node, count in self._terminating.get(key, {}).items():
                    tally[node] += count
        return tally

    def _forget(self, query: Query) -> None:
        del self._tallies[query]
        self._tallied.remove(query)
        for key in self._matching(query):
            self._tallied_in.pop(key, None)

    def _matching(self, query: Query) -> list[str]:
        lead = narrowest_lead(query, self._shapes_by_tag)
        keys = {key for tag in lead for key in self._shapes_by_tag.get(tag, ())}
        return [key for key in keys if query.matches(self.shapes[key], self._namespaces)]

    def _add_shape(self, shape: Shape) -> None:
        self.shapes[shape.key] = shape
        for tag in tags_of(shape):
            if (keys := self._shapes_by_tag.get(tag)) is not None:
                keys.add(shape.key)
                continue
            self._shapes_by_tag[tag] = {shape.key}
            if isinstance(tag, PodTerm):
                self._anti_affinities.add(Selected((tag,)))
                self._terms_against.clear()

    def _remove_shape(self, shape: Shape) -> None:
        del self.shapes[shape.key], self._tallied_in[shape.key]
        self._terms_against.pop(shape.key, None)
        for tag in set(tags_of(shape)):
            self._shapes_by_tag[tag].remove(shape.key)
            if not self._shapes_by_tag[tag]:
                del self._shapes_by_tag[tag]
                if isinstance(tag, PodTerm):
                    self._anti_affinities.remove(Selected((tag,)))
                    self._terms_against.clear()
