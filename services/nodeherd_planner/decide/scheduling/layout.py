"""Which nodes there are and which pods are on them: what the rules read, and a plan changes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property, partial

import numpy as np

from nodeherd.model.base import Value
from nodeherd.model.pods import Disk, PodTerm, Shape
from nodeherd.model.quantities import Resources
from nodeherd.model.storage import Volume
from nodeherd.model.workloads import Namespace
from nodeherd_planner.decide.scheduling.arrays import Amounts
from nodeherd_planner.decide.scheduling.census import Census
from nodeherd_planner.decide.scheduling.devices.allocations import Allocations
from nodeherd_planner.decide.scheduling.disks import NO_DISKS, NodeDisks, disks_of
from nodeherd_planner.decide.scheduling.indexes import Indexes
from nodeherd_planner.decide.scheduling.node_table import Host
from nodeherd_planner.decide.scheduling.queries import Query, QueryIndex, Selected
from nodeherd_planner.decide.scheduling.space import Space
from nodeherd_planner.decide.scheduling.usage import Usage, footprint


class Binding(Value, frozen=True):
    """What became of a waiting claim when its first pod was placed."""

    row: int
    # None for a volume that is yet to be provisioned.
    volume: Volume | None
    # What it uses up, as a key of `Layout.storage_used`, and how much.
    source: Hashable = None
    amount: int = 0
    # Whether that is inside the node.
    local: bool = False


class Layout:
    """Holds only its differences from the snapshot, and knows how to undo each."""

    def __init__(self, indexes: Indexes) -> None:
        self.indexes = indexes
        self.records = indexes.records
        self.namespaces = indexes.records[Namespace]
        self.nodes = indexes.table.fork()
        # By claim key.
        self.bindings: dict[str, Binding] = {}
        self.storage_used: Counter[Hashable] = Counter()
        self.space = Space(indexes)
        self._census = Census(self.namespaces, indexes.tally)
        self._held_by_priority: dict[int, Usage] = defaultdict(Usage)
        # By row: pods placed less pods lifted, by shape key and whether they are terminating.
        self._moved: dict[int, dict[tuple[str, bool], int]] = defaultdict(dict)
        self._moved_shapes: dict[str, Shape] = {}
        self._footprints: dict[str, Resources] = {}
        # Anti-affinity terms that no pod of the snapshot has. A rollback leaves them.
        self._new_terms = QueryIndex[Selected]()
        self._terms_against: dict[str, frozenset[PodTerm]] = {}
        self._moved_disks: dict[Disk, Counter[int]] = defaultdict(Counter)
        self._disks_by_driver = Usage(self._disks_at_first)
        self._undo: list[Callable[[], object]] = []

    @cached_property
    def devices(self) -> Allocations:
        return Allocations(self.indexes, self.nodes, self._undo.append)

    def free(self, resource: str, priority: int) -> Amounts:
        """For a pod of this priority, which may take room held for lesser ones. Read only."""
        free = self.space.free.of(resource, len(self.nodes.hosts))
        for holder, held in self._held_by_priority.items():
            if holder < priority:
                free = free + held.of(resource, len(self.nodes))
        return free

    def free_on(self, row: int, resource: str, priority: int) -> int:
        if self._held_by_priority:
            return self.free(resource, priority).item(row)
        return self.space.free.at(resource, row)

    def tally(self, query: Query) -> Amounts:
        return self._census.tally(query, len(self.nodes))

    def terms_against(self, shape: Shape) -> frozenset[PodTerm]:
        """Anti-affinity terms that select the shape. The pods that have one may be lifted."""
        terms = self._terms_against.get(shape.key)
        if terms is None:
            new = {query.terms[0] for query in self._new_terms.matching(shape, self.namespaces)}
            terms = self._terms_against[shape.key] = self.indexes.census.terms_against(shape) | new
        return terms

    def disk_counts(self, driver: str) -> Amounts:
        return self._disks_by_driver.of(driver, len(self.nodes))

    def rows_mounting(self, disk: Disk) -> list[int]:
        self.disk_counts(disk.driver)  # Has the index read every node.
        rows = {self.nodes.rows[node] for node in self.indexes.disks.nodes_mounting(disk)}
        return [row for row in rows.union(self._moved_disks[disk]) if self._mounts(disk, row)]

    def pods_on(self, row: int) -> list[tuple[Shape, bool, int]]:
        """Shapes in order of key, each with whether those pods are terminating, and how many."""
        bound = self.indexes.pods_by_node.get(self.nodes.names[row], {}).values()
        counts = self._moved.get(row, {}).copy()
        for pod in bound if row < len(self.indexes.table) else ():
            kind = pod.shape, pod.deleted_at is not None
            counts[kind] = counts.get(kind, 0) + 1
        shapes = self.records[Shape]
        return [
            (shapes.get(key) or self._moved_shapes[key], terminating, count)
            for (key, terminating), count in sorted(counts.items())
            if count
        ]

    def add_host(self, host: Host) -> int:
        row = self.nodes.append(host)
        self._undo.append(self.nodes.pop)
        self._give(row, host, 1)
        return row

    def replace_host(self, row: int, host: Host) -> None:
        old = self.nodes.hosts[row]
        self.nodes.put(row, host)
        self._undo.append(lambda: self.nodes.put(row, old))
        if host.node.allocatable is not old.node.allocatable:
            self._give(row, old, -1)
            self._give(row, host, 1)

    def add_pods(self, shape: Shape, row: int, count: int, terminating: bool = False) -> None:
        """A negative count lifts them."""
        self._move(shape, row, count, terminating)
        self._undo.append(partial(self._move, shape, row, -count, terminating))

    def empty(self, row: int) -> list[tuple[Shape, bool, int]]:
        """Lift every pod, at less cost than one by one. Returns them as `pods_on` does."""
        pods = self.pods_on(row)
        requests: Resources = defaultdict(int)
        for shape, _, count in pods:
            for resource, amount in self._footprint(shape).items():
                requests[resource] += amount * count

        def move_all(sign: int) -> None:
            self.space.use(row, requests, sign)
            for shape, terminating, count in pods:
                self._count(shape, row, sign * count, terminating)

        move_all(-1)
        self._undo.append(partial(move_all, +1))
        return pods

    def yield_to_higher_priority(self, shape: Shape, row: int) -> None:
        held = self._held_by_priority[shape.priority]
        held.add(row, footprint(shape), 1)
        self._undo.append(lambda: held.add(row, footprint(shape), -1))

    def bind(self, claim: str, binding: Binding) -> None:
        self._settle(claim, binding, +1)
        self._undo.append(partial(self._settle, claim, binding, -1))

    def unbind(self, claim: str) -> None:
        old = self.bindings[claim]
        self._settle(claim, old, -1)
        self._undo.append(partial(self._settle, claim, old, +1))

    def mark(self) -> int:
        return len(self._undo)

    def rollback(self, mark: int) -> None:
        while len(self._undo) > mark:
            self._undo.pop()()

    def _settle(self, claim: str, binding: Binding, sign: int) -> None:
        if sign > 0:
            self.bindings[claim] = binding
        else:
            del self.bindings[claim]
        if binding.amount:
            self.storage_used[binding.source] += sign * binding.amount
            self.nodes.touch([binding.row])

    def _give(self, row: int, host: Host, times: int) -> None:
        self.space.give(row, host.node.allocatable, times)
        self._undo.append(lambda: self.space.give(row, host.node.allocatable, -times))

    def _footprint(self, shape: Shape) -> Resources:
        if shape.key not in self._footprints:
            self._meet(shape)
        return self._footprints[shape.key]

    def _meet(self, shape: Shape) -> None:
        self._moved_shapes[shape.key] = shape
        self._footprints[shape.key] = footprint(shape)
        for term in shape.anti_affinity:
            if not self.indexes.census.has_term(term):
                self._new_terms.add(Selected((term,)))
                self._terms_against.clear()

    def _move(self, shape: Shape, row: int, count: int, terminating: bool) -> None:
        self.space.use(row, self._footprint(shape), count)
        self._count(shape, row, count, terminating)

    def _count(self, shape: Shape, row: int, count: int, terminating: bool) -> None:
        self._census.add(shape, row, count, terminating)
        moved, kind = self._moved[row], (shape.key, terminating)
        moved[kind] = moved.get(kind, 0) + count
        if shape.claims or shape.inline_disks:
            for disk in disks_of(self.records, shape):
                self._move_disk(disk, row, count)

    def _move_disk(self, disk: Disk, row: int, count: int) -> None:
        was_mounted = self._mounts(disk, row)
        self._moved_disks[disk][row] += count
        if disk not in self._disks_on(row).attached:
            self._disks_by_driver.add(row, {disk.driver: 1}, self._mounts(disk, row) - was_mounted)

    def _mounts(self, disk: Disk, row: int) -> bool:
        return self._disks_on(row).mounted[disk] + self._moved_disks[disk][row] > 0

    def _disks_on(self, row: int) -> NodeDisks:
        """As the snapshot has them."""
        is_real = row < len(self.indexes.table)
        return self.indexes.disks.on(self.nodes.names[row]) if is_real else NO_DISKS

    def _disks_at_first(self, driver: str) -> Amounts:
        on = self.indexes.disks.on
        return np.array(
            [on(n).by_driver.get(driver, 0) for n in self.indexes.table.names], np.int64
        )
