"""Everything that a plan may know, with the indexes that keep planning fast."""

import zlib
from collections.abc import Iterable, Sequence
from operator import attrgetter

from nodeherd.model.ledger import LedgerView
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.records import RECORD_TYPES, Change, Records
from nodeherd_planner.decide.scheduling.indexes import Indexes

_NO_LEDGER = LedgerView()


class Snapshot:
    """Change its records only through `apply`, and only between plans."""

    def __init__(self, records: Records, ledger: LedgerView = _NO_LEDGER) -> None:
        self.records = records
        self.ledger = ledger
        self.indexes = Indexes(records)

    def apply(self, change: Change) -> None:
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
        return self.records[Shape][pod.shape]


def digest(value: object) -> str:
    return str(zlib.crc32(repr(value).encode()))
