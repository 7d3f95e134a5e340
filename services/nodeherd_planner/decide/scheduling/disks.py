"""The distinct volumes on each node, which count against its attach limits."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from nodeherd.model.pods import Disk, Pod, Shape
from nodeherd.model.records import Record, Records
from nodeherd.model.storage import Attachment, Claim, StorageClass, Volume


class NodeDisks(NamedTuple):
    # How many pods use each.
    mounted: Counter[Disk]
    # A volume stays attached for a while after its last pod has gone.
    attached: frozenset[Disk]
    by_driver: Counter[str]
    # The disks, and the types and keys of the records that were looked up to find them.
    sources: frozenset[Hashable]


NO_DISKS = NodeDisks(Counter(), frozenset(), Counter(), frozenset())


class DiskIndex:
    """A node is read when it is first asked about, and again only after a source has changed."""

    def __init__(
        self,
        records: Records,
        pods_by_node: dict[str, dict[str, Pod]],
        attachments_by_node: dict[str, dict[str, Attachment]],
    ) -> None:
        self._records = records
        self._pods_by_node = pods_by_node
        self._attachments_by_node = attachments_by_node
        self._by_node: dict[str, NodeDisks] = {}
        self._nodes_by_source: dict[Hashable, set[str]] = {}

    def on(self, node: str) -> NodeDisks:
        if node not in self._by_node:
            self._by_node[node] = self._read(node)
            for source in self._by_node[node].sources:
                self._nodes_by_source.setdefault(source, set()).add(node)
        return self._by_node[node]

    def nodes_mounting(self, disk: Disk) -> set[str]:
        """Of the nodes that `on` has been asked about."""
        return self._nodes_by_source.get(disk, set())

    def forget_node(self, node: str) -> None:
        for source in self._by_node.pop(node, NO_DISKS).sources:
            self._nodes_by_source[source].remove(node)
            if not self._nodes_by_source[source]:
                del self._nodes_by_source[source]

    def forget_readers_of(self, record: Record) -> None:
        for node in list(self._nodes_by_source.get((type(record), record.key), ())):
            self.forget_node(node)

    def _read(self, node: str) -> NodeDisks:
        records, shapes = self._records, self._records[Shape]
        mounted: Counter[Disk] = Counter()
        sources: set[Hashable] = set()
        for pod in self._pods_by_node.get(node, {}).values():
            shape = shapes[pod.shape]
            if shape.claims or shape.inline_disks:
                mounted.update(disks_of(records, shape))
                sources.update(_looked_up(records, shape))
        attached = set()
        for attachment in self._attachments_by_node.get(node, {}).values():
            sources.add((Volume, attachment.volume))
            if (volume := records[Volume].get(attachment.volume)) and volume.disk:
                attached.add(volume.disk)
        if not mounted and not sources:
            return NO_DISKS
        by_driver = Counter(disk.driver for disk in attached.union(mounted))
        return NodeDisks(mounted, frozenset(attached), by_driver, frozenset(sources.union(mounted)))


def disks_of(records: Records, shape: Shape) -> set[Disk]:
    """A claim that has no volume yet counts under its class's provisioner."""
    disks = set(shape.inline_disks)
    for claim in claims_of(records, shape):
        if volume := records[Volume].get(claim.volume):
            disks.update([volume.disk] if volume.disk else [])
        elif storage_class := records[StorageClass].get(claim.storage_class):
            disks.add(Disk(storage_class.provisioner, f"for the claim {claim.key}"))
    return disks


def claims_of(records: Records, shape: Shape) -> list[Claim]:
    """Those that exist."""
    found = ((name, records[Claim].get(f"{shape.namespace}/{name}")) for name in shape.claims)
    return [_anew(one) if name in shape.fresh_claims else one for name, one in found if one]


def _anew(claim: Claim) -> Claim:
    key = f"{claim.key} (new)"
    return replace(claim, key=key, volume="", selected_node="", lost=False, deleting=False)


def _looked_up(records: Records, shape: Shape) -> Iterator[tuple[type, str]]:
    for name in shape.claims:
        yield Claim, f"{shape.namespace}/{name}"
    for claim in claims_of(records, shape):
        yield Volume, claim.volume
        yield StorageClass, claim.storage_class
