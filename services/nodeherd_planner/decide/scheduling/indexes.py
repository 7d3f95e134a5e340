"""What a snapshot keeps up to date, record by record, so that no plan has to scan all pods."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from nodeherd.model.devices import ResourceClaim, ResourceSlice
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.records import Record, Records
from nodeherd.model.storage import Attachment, Claim, CsiNode, StorageCapacity, StorageClass, Volume
from nodeherd.model.workloads import Namespace
from nodeherd_planner.decide.scheduling.arrays import Amounts, zeros
from nodeherd_planner.decide.scheduling.census import Census, Counts
from nodeherd_planner.decide.scheduling.devices.inventory import DeviceIndex
from nodeherd_planner.decide.scheduling.disks import DiskIndex
from nodeherd_planner.decide.scheduling.filing import file_record
from nodeherd_planner.decide.scheduling.node_storage import StorageIndex
from nodeherd_planner.decide.scheduling.node_table import Host, NodeTable
from nodeherd_planner.decide.scheduling.queries import Query
from nodeherd_planner.decide.scheduling.usage import Usage, footprint


class Indexes:
    """Sums are kept by *slot*, a number that a node's name has while a node or pod mentions it.

    Slots depend on history, so they stay in here: answers are by row, in order of name.
    """

    def __init__(self, records: Records) -> None:
        self.records = records
        # Unbound pods are under "".
        self.pods_by_node: dict[str, dict[str, Pod]] = {}
        self.attachments_by_node: dict[str, dict[str, Attachment]] = {}
        self.volumes_by_claim: dict[str, dict[str, Volume]] = {}
        self.free_volumes_by_class: dict[str, dict[str, Volume]] = {}
        # By node: what a plan has worked out from it and its pods. Dropped when either changes.
        self.notes: dict[str, tuple[object, Any]] = {}
        self.census = Census(records[Namespace])
        self.disks = DiskIndex(records, self.pods_by_node, self.attachments_by_node)
        self.devices = DeviceIndex()
        self.storage = StorageIndex()
        self._usage = Usage()
        self._slots = _Slots()
        self._table: NodeTable | None = None
        self._pods_by_owner: Counter[tuple[str, Owner | None]] | None = None
        self._slot_by_row = zeros(0)
        self._load_pods()
        for kind in (Node, Attachment, Volume, StorageCapacity, ResourceSlice, ResourceClaim):
            for record in records[kind].values():
                self.add(record)

    @property
    def table(self) -> NodeTable:
        """Read again, a column at a time, after any number of changes to nodes."""
        if self._table is None:
            nodes, drivers = self.records[Node], self.records[CsiNode]
            names = sorted(nodes)
            self._slot_by_row = np.array([self._slots.by_name[name] for name in names], np.int64)
            self._table = NodeTable(
                [
                    Host(nodes[name], drivers[name].attach_limits if name in drivers else {})
                    for name in names
                ]
            )
        return self._table

    @property
    def pods_by_owner(self) -> Counter[tuple[str, Owner | None]]:
        """By namespace and owner, without terminating pods. Counted when first needed."""
        if self._pods_by_owner is None:
            staying = (pod for pod in self.records[Pod].values() if pod.deleted_at is None)
            self._pods_by_owner = Counter((pod.namespace, pod.owner) for pod in staying)
        return self._pods_by_owner

    def requested(self, resource: str) -> Amounts:
        """A new array, by row of the latest `table`."""
        if resource not in self._usage:
            return zeros(len(self._slot_by_row))
        return self._usage.of(resource, self._slots.count).take(self._slot_by_row)

    def tally(self, query: Query) -> Amounts:
        """A new array, by row of the latest `table`."""
        return self.census.tally(query, self._slots.count).take(self._slot_by_row)

    def add(self, record: Record) -> None:
        self._count(record, +1)

    def remove(self, record: Record) -> None:
        """Call it while the record, and a pod's shape, are still among the records."""
        self._count(record, -1)

    def _count(self, record: Record, sign: int) -> None:
        match record:
            case Pod():
                self.notes.pop(record.node, None)
                self._count_pod(record, sign)
            case Node():
                self.notes.pop(record.key, None)
                self._table = None
                self._slots.mention(record.key, sign)
                self.disks.forget_node(record.key)
            case CsiNode():
                self._table = None
            case Namespace():
                self.census.forget_tallies()
            case ResourceSlice():
                self.devices.count_slice(record, sign)
            case ResourceClaim():
                self.devices.count_claim(record, sign)
            case _:
                self._count_storage(record, sign)

    def _count_storage(self, record: Record, sign: int) -> None:
        match record:
            case StorageCapacity():
                self.storage.count_capacity(record, sign)
            case Attachment():
                file_record(self.attachments_by_node, record.node, record, sign)
                self.disks.forget_node(record.node)
            case Claim() | StorageClass():
                self.disks.forget_readers_of(record)
            case Volume():
                self.disks.forget_readers_of(record)
                self.storage.count_volume(record, sign)
                if record.claim:
                    file_record(self.volumes_by_claim, record.claim, record, sign)
                elif record.available:
                    file_record(self.free_volumes_by_class, record.storage_class, record, sign)

    def _count_pod(self, pod: Pod, sign: int) -> None:
        file_record(self.pods_by_node, pod.node, pod, sign)
        if self._pods_by_owner is not None and pod.deleted_at is None:
            self._pods_by_owner[pod.namespace, pod.owner] += sign
            if not self._pods_by_owner[pod.namespace, pod.owner]:
                del self._pods_by_owner[pod.namespace, pod.owner]
        if not pod.node:
            return
        shape = self.records[Shape][pod.shape]
        slot = self._slots.mention(pod.node, sign)
        self.census.add(shape, slot, sign, terminating=pod.deleted_at is not None)
        self._usage.add(slot, footprint(shape), sign)
        if sign < 0:
            self._usage.drop_unused(slot, footprint(shape))
        if shape.claims or shape.inline_disks:
            self.disks.forget_node(pod.node)

    def _load_pods(self) -> None:
        """What `add` would do for every pod, many times faster."""
        by_node: dict[str, dict[str, Pod]] = defaultdict(dict)
        for key, pod in self.records[Pod].items():
            by_node[pod.node][key] = pod
        self.pods_by_node.update(by_node)
        by_node.pop("", None)

        staying: Counts = defaultdict(dict)
        terminating: Counts = defaultdict(dict)
        for node, pods in by_node.items():
            slot = self._slots.mention(node, len(pods))
            for pod in pods.values():
                counts = (staying if pod.deleted_at is None else terminating)[pod.shape]
                counts[slot] = counts.get(slot, 0) + 1
        shapes = self.records[Shape]
        self.census.load(shapes, dict(staying), dict(terminating))
        for pods_by_shape in (staying, terminating):
            self._usage.load(shapes, pods_by_shape, self._slots.count)


class _Slots:
    """Small numbers for node names. A name that no record mentions gives its number back."""

    def __init__(self) -> None:
        self.by_name: dict[str, int] = {}
        self._mentions: list[int] = []
        self._spare: list[int] = []

    @property
    def count(self) -> int:
        return len(self._mentions)

    def mention(self, name: str, times: int) -> int:
        if name not in self.by_name:
            if not self._spare:
                self._spare.append(self.count)
                self._mentions.append(0)
            self.by_name[name] = self._spare.pop()
        slot = self.by_name[name]
        self._mentions[slot] += times
        if not self._mentions[slot]:
            self._spare.append(self.by_name.pop(name))
        return slot
