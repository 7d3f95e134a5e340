"""The kinds of pods that rules count, and tags that find them without a scan.

A shape has tags: its namespace, each label, and so on. A query names its *leads*: sets of tags,
such that every shape it matches has a tag from each set. Any one lead is enough to search by.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sized
from typing import Generic, TypeVar

from msgspec.structs import replace

from nodeherd.model.base import Value
from nodeherd.model.pods import HostPort, PodTerm, Shape
from nodeherd.model.selectors import Selector, selects
from nodeherd.model.workloads import Namespace

Tag = Hashable
Lead = list[Tag]
Namespaces = Mapping[str, Namespace]

_ANY_POD = ()
_ANY_ADDRESS = "0.0.0.0"


class Selected(Value, frozen=True):
    """Pods that all of these affinity terms select."""

    terms: tuple[PodTerm, ...]

    def matches(self, shape: Shape, namespaces: Namespaces) -> bool:
        return all(
            selects(term.selector, shape.labels) and _covers(term, shape.namespace, namespaces)
            for term in self.terms
        )

    def leads(self) -> Iterator[Lead]:
        for term in self.terms:
            yield from _label_leads(term.selector)
            if term.namespace_selector is None:
                yield list(term.namespaces)


class Peers(Value, frozen=True):
    """Pods that a spread constraint counts. Alone among the queries, it skips terminating ones."""

    namespace: str
    selector: Selector

    def matches(self, shape: Shape, namespaces: Namespaces) -> bool:
        return shape.namespace == self.namespace and selects(self.selector, shape.labels)

    def leads(self) -> Iterator[Lead]:
        yield from _label_leads(self.selector)
        yield [self.namespace]


class Repelling(Value, frozen=True):
    """Pods that have this anti-affinity term."""

    term: PodTerm

    def matches(self, shape: Shape, namespaces: Namespaces) -> bool:
        return self.term in shape.anti_affinity

    def leads(self) -> Iterator[Lead]:
        yield [self.term]


class Listening(Value, frozen=True):
    """Pods with a host port that clashes with this one."""

    port: HostPort

    def matches(self, shape: Shape, namespaces: Namespaces) -> bool:
        return any(
            (port.port, port.protocol) == (self.port.port, self.port.protocol)
            and (
                port.address == self.port.address
                or _ANY_ADDRESS in (port.address, self.port.address)
            )
            for port in shape.host_ports
        )

    def leads(self) -> Iterator[Lead]:
        yield [self.port.port]


class Mounting(Value, frozen=True):
    """Pods that use a claim."""

    namespace: str
    claim: str

    def matches(self, shape: Shape, namespaces: Namespaces) -> bool:
        return shape.namespace == self.namespace and self.claim in shape.claims

    def leads(self) -> Iterator[Lead]:
        yield [("claim", self.namespace, self.claim)]


class Sharing(Value, frozen=True):
    """Pods that name a ResourceClaim."""

    key: str

    def matches(self, shape: Shape, namespaces: Namespaces) -> bool:
        return any(f"{shape.namespace}/{one.claim}" == self.key for one in shape.resource_claims)

    def leads(self) -> Iterator[Lead]:
        yield [self]


Query = Selected | Peers | Repelling | Listening | Mounting | Sharing
Q = TypeVar("Q", bound=Query)


def selected_by(*terms: PodTerm) -> Selected:
    """The pods that these terms select for the pod that is being scheduled.

    kube-scheduler 1.34 also tries their namespace selectors on no labels at all, so one made only
    of NotIn and DoesNotExist selects every namespace (kubernetes/kubernetes#141526).
    """
    return Selected(
        tuple(
            replace(term, namespace_selector=()) if selects(term.namespace_selector, {}) else term
            for term in terms
        )
    )


def tags_of(shape: Shape) -> list[Tag]:
    tags: list[Tag] = [_ANY_POD, shape.namespace, *shape.labels.items(), *shape.anti_affinity]
    for port in shape.host_ports:
        tags.append(port.port)
    for claim in shape.claims:
        tags.append(("claim", shape.namespace, claim))
    for reference in shape.resource_claims:
        if reference.claim:
            tags.append(Sharing(f"{shape.namespace}/{reference.claim}"))
    return tags


def narrowest_lead(query: Query, filed: Mapping[Tag, Sized]) -> Lead:
    """The lead under whose tags the least is filed."""
    return min(
        query.leads(),
        key=lambda lead: sum(len(filed.get(tag, ())) for tag in lead),
        default=[_ANY_POD],
    )


class QueryIndex(Generic[Q]):
    """A set of queries, which finds those that match a shape."""

    def __init__(self, queries: Iterable[Q] = ()) -> None:
        self._leads: dict[Q, Lead] = {}
        self._by_tag: dict[Tag, set[Q]] = {}
        for query in queries:
            self.add(query)

    def add(self, query: Q) -> None:
        if query not in self._leads:
            self._leads[query] = narrowest_lead(query, self._by_tag)
            for tag in self._leads[query]:
                self._by_tag.setdefault(tag, set()).add(query)

    def remove(self, query: Q) -> None:
        for tag in set(self._leads.pop(query, ())):
            self._by_tag[tag].remove(query)
            if not self._by_tag[tag]:
                del self._by_tag[tag]

    def matching(self, shape: Shape, namespaces: Namespaces) -> list[Q]:
        """In no particular order."""
        if not self._by_tag:
            return []
        candidates = {query for tag in tags_of(shape) for query in self._by_tag.get(tag, ())}
        return [query for query in candidates if query.matches(shape, namespaces)]


def _label_leads(selector: Selector) -> Iterator[Lead]:
    if selector is None:
        yield []
    for requirement in selector or ():
        if requirement.operator == "In":
            yield [(requirement.key, value) for value in requirement.values]


def _covers(term: PodTerm, namespace: str, namespaces: Namespaces) -> bool:
    if namespace in term.namespaces:
        return True
    # A file may lack the Namespace, but the API server would give it this label.
    known = namespaces.get(namespace)
    labels = {"kubernetes.io/metadata.name": namespace, **(known.labels if known else {})}
    return selects(term.namespace_selector, labels)
