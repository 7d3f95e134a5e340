"""Everything that a plan may know, with the indexes that keep planning fast."""

import zlib
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec.structs import replace

from nodeherd.model.ledger import LedgerView
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.records import RECORD_TYPES, Change, Records
from nodeherd_planner.decide.scheduling.devices.claims import why_unsupported
from nodeherd_planner.decide.scheduling.indexes import Indexes
from nodeherd_planner.decide.scheduling.successors import successor_shape

_NO_LEDGER = LedgerView()


class Snapshot:
    """Change its records only through `apply`, and only between plans."""

    def __init__(self, records: Records, ledger: LedgerView = _NO_LEDGER) -> None:
        self.records = records
        self.ledger = ledger
        self.indexes = Indexes(records)
        # By a pod's shape and owner: the key of its successor's shape. And those shapes, by key.
        self._successors: dict[tuple[str, Owner | None], str] = {}
        self._successor_shapes: dict[str, Shape] = {}

    def apply(self, change: Change) -> None:
        self._successors.clear()
        self._successor_shapes.clear()
        touched = dict.fromkeys(
            [(type(record), record.key) for record in change.puts]
            + [(RECORD_TYPES[kind], key) for kind, key in change.deletes]
        )
        for kind, key in touched:
            if old := self.records[kind].get(key):
                self.indexes.remove(old)
        self.records.apply(change)
        for kind, key in touched:
            if new := self.records[kind].get(key):
                self.indexes.add(new)

    def node_names(self) -> Sequence[str]:
        """Sorted, as the rows of a simulation are."""
        return self.indexes.table.names

    def pods_on(self, node: str) -> list[Pod]:
        """Sorted by key."""
        return sorted(self.unsorted_pods_on(node), key=attrgetter("key"))

    def unsorted_pods_on(self, node: str) -> Iterable[Pod]:
        """For sums. The order follows history, so no decision may depend on it."""
        return self.indexes.pods_by_node.get(node, {}).values()

    def layout(self) -> str:
        """A digest of the nodes, and of how many pods each has."""
        pods = self.indexes.pods_by_node
        return digest([(name, len(pods.get(name, ()))) for name in self.node_names()])

    def unbound_pods(self) -> list[Pod]:
        return self.pods_on("")

    def pods_of(self, namespace: str, owner: Owner) -> int:
        """How many pods it has that are not terminating."""
        return self.indexes.pods_by_owner[namespace, owner]

    def shape_of(self, pod: Pod) -> Shape:
        return self.records[Shape].get(pod.shape) or self._successor_shapes[pod.shape]

    def shape(self, key: str) -> Shape:
        """A pod's, or that of a successor which this plan has asked for."""
        return self.records[Shape].get(key) or self._successor_shapes[key]

    def successor_of(self, pod: Pod) -> Pod:
        """The pod with the shape that it would have if its owner made it again."""
        if (key := self._successors.get((pod.shape, pod.owner))) is None:
            shape = successor_shape(self.records, self.shape_of(pod), pod.owner)
            key = self._successors[pod.shape, pod.owner] = shape.key
            if key != pod.shape:
                self._successor_shapes[key] = shape
        return pod if key == pod.shape else replace(pod, shape=key)

    def why_unsupported(self, shape: Shape) -> str:
        """Why the pod cannot be simulated. Empty if it can."""
        return why_unsupported(self.indexes, shape)


def digest(value: object) -> str:
    return str(zlib.crc32(repr(value).encode()))
