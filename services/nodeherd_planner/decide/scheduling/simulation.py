"""A cheap what-if copy of a snapshot, which answers as kube-scheduler's filters would."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nodeherd.model.keys import HOSTNAME, RETIRING_TAINT
from nodeherd.model.nodes import UNSEEN, LocalResources, Node, NodeTemplate
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels, Taint, untolerated
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED, Amounts, Mask
from nodeherd_planner.decide.scheduling.devices.claims import why_unsupported
from nodeherd_planner.decide.scheduling.devices.selectors import Selectors
from nodeherd_planner.decide.scheduling.disks import claims_of, disks_of
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.node_table import Host
from nodeherd_planner.decide.scheduling.queries import Peers, Query, QueryIndex, selected_by
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal
from nodeherd_planner.decide.scheduling.rules import (
    attach_limits,
    claims,
    host_ports,
    node_affinity,
    pod_affinity,
    resource_claims,
    resources,
    spread,
    taints,
    volumes,
)
from nodeherd_planner.decide.scheduling.ties import tied_together

if TYPE_CHECKING:
    from nodeherd_planner.decide.snapshot import Snapshot

# A refusal names the first rule that fails, so what rules a node out for good comes first.
_RULES = (
    node_affinity.check,
    taints.check,
    volumes.check,
    host_ports.check,
    resources.check,
    attach_limits.check,
    resource_claims.check,
    spread.check,
    pod_affinity.check,
)
_SIMPLE_RULES = (node_affinity.check, taints.check, resources.check)
# No real node's name has a space.
_NEW_NODE = "a new node"


class Simulation:
    """Nodes are rows: the real ones in order of name, then those that were added.

    Bound pods start in their places. Shapes must be keyed. It is valid until the snapshot changes.
    """

    def __init__(self, snapshot: "Snapshot") -> None:
        self._snapshot = snapshot
        self._layout = Layout(snapshot.indexes)

    def __len__(self) -> int:
        return len(self._layout.nodes.hosts)

    def row_of(self, name: str) -> int:
        return self._layout.nodes.rows[name]

    def node(self, row: int) -> Node:
        return self._layout.nodes.hosts[row].node

    def attach_limits(self, row: int) -> dict[str, int]:
        return self._layout.nodes.hosts[row].attach_limits

    def bought_in(self, row: int) -> str:
        return self._layout.nodes.hosts[row].bought_in

    def allocatable(self, resource: str) -> Amounts:
        return self._layout.space.allocatable.of(resource, len(self)).copy()

    def free(self, resource: str) -> Amounts:
        """Negative on an overcommitted node."""
        return self._layout.space.free.of(resource, len(self)).copy()

    def free_shares(self) -> NDArray[np.float64]:
        """The part of each node's CPU that is free, plus that of its memory."""
        return self._layout.space.free_shares(len(self)).copy()

    def tainted(self, key: str) -> Mask:
        return self._layout.nodes.column(_has_taint, key).among([True])

    # Nodes

    def add_node(
        self,
        name: str,
        template: NodeTemplate,
        daemon_pods: Iterable[Shape] = (),
        attach_limits: Mapping[str, int] | None = None,
        bought_in: str = "",
    ) -> int:
        """The name becomes its hostname. `daemon_pods` are its DaemonSet and static pods."""
        node = Node(
            name,
            labels={**template.labels, HOSTNAME: name},
            taints=template.taints,
            allocatable=template.allocatable,
            capacity=template.capacity,
            ready=True,
        )
        limits, brings = dict(attach_limits or {}), template.brings or UNSEEN
        row = self._layout.add_host(Host(node, limits, brings=brings, bought_in=bought_in))
        for shape in daemon_pods:
            if shape.resource_claims:
                resource_claims.bind(self._layout, shape, row, 1)
            self._layout.add_pods(shape, row, 1)
        return row

    def overlay(
        self,
        row: int,
        *,
        labels: Labels | None = None,
        taints: Iterable[Taint] | None = None,
        allocatable: Resources | None = None,
        attach_limits: Mapping[str, int] | None = None,
        brings: LocalResources | None = None,
    ) -> None:
        """Show a node as it will be. Whatever is given replaces the node's own."""
        host = self._layout.nodes.hosts[row]
        node = replace(
            host.node,
            labels=host.node.labels if labels is None else labels,
            taints=host.node.taints if taints is None else tuple(taints),
            allocatable=host.node.allocatable if allocatable is None else allocatable,
        )
        limits = host.attach_limits if attach_limits is None else dict(attach_limits)
        host = replace(host, node=node, attach_limits=limits, brings=brings or host.brings)
        self._layout.replace_host(row, host)

    def taint(self, row: int, taint: Taint) -> None:
        self.overlay(row, taints=(*self.node(row).taints, taint))

    def close(self, row: int) -> None:
        """Place nothing more here, not even pods that tolerate every taint."""
        self._layout.replace_host(row, replace(self._layout.nodes.hosts[row], closed=True))

    def drain(self, row: int) -> None:
        """Tainted and empty, not absent: the scheduler still counts it as a spread domain."""
        self.fence(row)
        self.empty(row)

    def fence(self, row: int) -> None:
        """The first half of a drain."""
        host = self._layout.nodes.hosts[row]
        node = replace(host.node, taints=(*host.node.taints, Taint(RETIRING_TAINT, "NoSchedule")))
        self._layout.replace_host(row, replace(host, node=node, closed=True))

    def empty(self, row: int) -> None:
        layout, had_devices = self._layout, False
        for shape, _, _ in layout.empty(row):
            if shape.claims:
                volumes.release(layout, shape)
            if shape.resource_claims:
                had_devices = True
                resource_claims.release_shared(layout, shape, row)
        if had_devices:
            layout.devices.release_own(self._snapshot.pods_on(layout.nodes.names[row]), row)
            layout.devices.release_planned(row)

    # Pods

    def place(self, shape: Shape, row: int, count: int = 1) -> None:
        """Whether they fit or not."""
        if shape.claims and count:
            volumes.bind(self._layout, shape, row)
        if shape.resource_claims:
            resource_claims.bind(self._layout, shape, row, count)
        self._layout.add_pods(shape, row, count)

    def lift_pod(self, pod: Pod) -> None:
        shape, row = self._snapshot.shape_of(pod), self.row_of(pod.node)
        self._layout.add_pods(shape, row, -1, pod.deleted_at is not None)
        if shape.claims:
            volumes.release(self._layout, shape)
        if shape.resource_claims:
            self._layout.devices.release_own([pod], row)
            resource_claims.release_shared(self._layout, shape, row)

    def hold(self, pod: Pod) -> int | None:
        """Place an unbound pod on the node that it is pinned or nominated to, if that exists."""
        row = self._layout.nodes.rows.get(pod.pinned_node or pod.nominated_node)
        if row is not None:
            shape = self._snapshot.shape_of(pod)
            self.place(shape, row)
            if not pod.pinned_node:
                self._layout.yield_to_higher_priority(shape, row)
        return row

    def mark(self) -> int:
        return self._layout.mark()

    def rollback(self, mark: int) -> None:
        """Undo every change since the mark. Later marks become void."""
        self._layout.rollback(mark)

    # Questions

    def accepts(self, shape: Shape) -> Mask:
        first, *others = self._checks(shape)
        passes = first.passes.copy()
        for check in others:
            passes &= check.passes
        return passes

    def room(self, shape: Shape) -> Amounts:
        """How many copies each node would take, one after another, if no other node took any."""
        room = np.full(len(self), self._most_copies(shape), np.int64)
        for check in self._checks(shape):
            np.minimum(room, check.copies(), out=room)
            room *= check.passes
        return room

    def room_on(self, shape: Shape, row: int) -> int:
        """One entry of `room`. For a simple shape it looks at no other node."""
        copies = resources.copies_on(self._layout, shape, row)
        if not copies:
            return 0
        host = self._layout.nodes.hosts[row]
        if host.closed or not runs_on(shape, host.node):
            return 0
        if self.is_simple(shape) and not host.node.cordoned:
            return copies
        room = self._room_or_refusal(shape, row)
        return room if isinstance(room, int) else 0

    def is_simple(self, shape: Shape) -> bool:
        """Whether labels, taints and free resources alone say where it fits."""
        return not (
            shape.spread
            or shape.anti_affinity
            or shape.affinity
            or shape.claims
            or shape.inline_disks
            or shape.host_ports
            or shape.resource_claims
            or shape.unsupported
            or self._layout.terms_against(shape)
        )

    def refusal(self, shape: Shape, row: int) -> Refusal | None:
        failed = (check for check in self._checks(shape) if not check.passes[row])
        return next((check.refusal(row) for check in failed), None)

    def obstacle(self, shape: Shape) -> Refusal | None:
        """Why no node, old or new, can take the pod."""
        if unsupported := why_unsupported(self._layout.indexes, shape):
            return Refusal(Cause.UNSUPPORTED, f"cannot be simulated: {unsupported}")
        return claims.obstacle(self._layout, shape) or resource_claims.obstacle(self._layout, shape)

    def probe(
        self,
        shapes: Iterable[Shape],
        template: NodeTemplate,
        daemon_pods: Iterable[Shape] = (),
        attach_limits: Mapping[str, int] | None = None,
    ) -> list[int | Refusal]:
        """For each shape by itself: how many copies one new node would take, or why none."""
        mark = self.mark()
        row = self.add_node(_NEW_NODE, template, daemon_pods, attach_limits)
        answers = [self._room_or_refusal(shape, row) for shape in shapes]
        self.rollback(mark)
        return answers

    def depends_on_others(self, shape: Shape) -> bool:
        """Whether the pods on other nodes have a say in where this one fits."""
        return (
            bool(shape.affinity or shape.anti_affinity or shape.spread)
            or any(
                not claim.volume or claims.is_exclusive(claim)
                for claim in claims_of(self._layout.records, shape)
            )
            or pod_affinity.is_repelled(self._layout, shape)
            or resource_claims.depends_on_others(self._layout, shape)
        )

    def entangled(self, shapes: Iterable[Shape]) -> set[str]:
        """Keys of the shapes that depend on others, or that a rule of one of `shapes` counts."""
        shapes = list(shapes)
        counted = QueryIndex(query for shape in shapes for query in _counted_by(shape))
        return {
            shape.key
            for shape in shapes
            if self.depends_on_others(shape) or counted.matching(shape, self._layout.namespaces)
        }

    def tied_together(self, shapes: Sequence[Shape], *, on_one_node: bool) -> list[list[Shape]]:
        """The sets of these shapes that affinity or an unallocated ResourceClaim ties together."""
        return tied_together(self._layout, shapes, on_one_node)

    def must_join_others(self, shape: Shape) -> bool:
        """Whether its affinity, or a claim that is allocated, has already settled its nodes."""
        layout = self._layout
        if any(term.topology_key == HOSTNAME for term in shape.affinity):
            return bool(layout.tally(selected_by(*shape.affinity)).any())
        shared = layout.devices.claims_of(shape).shared if shape.resource_claims else []
        return any(map(layout.devices.allocation_of, shared))

    def devices(self, shape: Shape, pods: int) -> dict[Selectors, int]:
        """By selectors: how many matching devices each of so many pods takes at least."""
        return resource_claims.devices_needed(self._layout, shape, pods)

    def free_devices(self, selectors: Selectors, row: int) -> int:
        reach = self._layout.devices.reach(row)
        return (reach.matching(selectors).usable & reach.free).bit_count()

    def disks(self, shape: Shape) -> dict[str, int]:
        """How many volumes it attaches, by driver."""
        disks = disks_of(self._layout.records, shape)
        return dict(Counter(sorted(disk.driver for disk in disks)))

    def _checks(self, shape: Shape) -> Iterator[Check]:
        is_simple = self.is_simple(shape)
        if not is_simple and (obstacle := self.obstacle(shape)):
            yield Check(np.zeros(len(self), np.bool_), lambda _: obstacle)
            return
        for rule in _SIMPLE_RULES if is_simple else _RULES:
            yield from rule(self._layout, shape)

    def _room_or_refusal(self, shape: Shape, row: int) -> int | Refusal:
        room = self._most_copies(shape)
        for check in self._checks(shape):
            if not check.passes[row]:
                return check.refusal(row)
            copies = check.copies()
            room = min(room, copies if isinstance(copies, int) else int(copies[row]))
        return room

    def _most_copies(self, shape: Shape) -> int:
        exclusive = any(map(claims.is_exclusive, claims_of(self._layout.records, shape)))
        return 1 if exclusive else UNLIMITED


def runs_on(shape: Shape, node: Node | NodeTemplate) -> bool:
    """Whether a DaemonSet of this shape wants a pod there, by labels and taints."""
    if not (node.taints or shape.node_selector) and shape.node_terms is None:
        return True
    name = node.key if isinstance(node, Node) else _NEW_NODE
    labels = node.labels if isinstance(node, Node) else {**node.labels, HOSTNAME: name}
    terms = shape.node_terms
    return (
        shape.node_selector.items() <= labels.items()
        and (terms is None or any(term.holds(name, labels) for term in terms))
        and untolerated(node.taints, shape.tolerations) is None
    )


def _has_taint(host: Host, key: str) -> bool:
    return host.node.has_taint(key)


def _counted_by(shape: Shape) -> Iterator[Query]:
    if shape.affinity:
        yield selected_by(*shape.affinity)
    for term in shape.anti_affinity:
        yield selected_by(term)
    for constraint in shape.spread:
        if constraint.selector:
            yield Peers(shape.namespace, constraint.selector)
