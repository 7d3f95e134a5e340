"""Finds the storage that belongs to a node: local volumes, and capacity for new ones."""

from collections.abc import Iterable, Iterator

from nodeherd.model.keys import HOSTNAME
from nodeherd.model.nodes import Node
from nodeherd.model.selectors import Requirement, selects
from nodeherd.model.storage import StorageCapacity, Volume
from nodeherd_planner.decide.scheduling.filing import file_record

Label = tuple[str, str]


class StorageIndex:
    def __init__(self) -> None:
        # By class: the capacity of a zone, say.
        self.shared_capacities: dict[str, dict[str, StorageCapacity]] = {}
        # These two are by the label that names their node.
        self._capacities: dict[Label, dict[str, StorageCapacity]] = {}
        self._local_volumes: dict[Label, dict[str, Volume]] = {}

    def __bool__(self) -> bool:
        return bool(self._capacities or self._local_volumes)

    def count_capacity(self, capacity: StorageCapacity, sign: int) -> None:
        if label := next(_node_labels(capacity.topology or ()), None):
            file_record(self._capacities, label, capacity, sign)
        elif capacity.topology is not None:
            file_record(self.shared_capacities, capacity.storage_class, capacity, sign)

    def count_volume(self, volume: Volume, sign: int) -> None:
        if volume.node_terms and len(volume.node_terms) == 1:
            for label in set(_node_labels(volume.node_terms[0].labels)):
                file_record(self._local_volumes, label, volume, sign)

    def capacities_in(self, node: Node) -> list[StorageCapacity]:
        """Those that are not shared, in order of key."""
        found = (
            capacity
            for label in node.labels.items()
            for capacity in self._capacities.get(label, {}).values()
            if selects(capacity.topology, node.labels)
        )
        return sorted(found, key=lambda capacity: capacity.key)

    def volumes_in(self, node: Node) -> list[Volume]:
        """Those that no other node reaches, free or not."""
        found: dict[str, Volume] = {}
        for label in node.labels.items():
            if names_node(label, node):
                found |= self._local_volumes.get(label, {})
        return [found[key] for key in sorted(found)]


def may_name_node(key: str) -> bool:
    """CSI drivers for local disks each have a label of their own for the node's name."""
    return key.lower().endswith(("name", "node", "nodeid"))


def names_node(label: Label, node: Node) -> bool:
    key, value = label
    return may_name_node(key) and value in (node.key, node.labels.get(HOSTNAME))


def _node_labels(requirements: Iterable[Requirement]) -> Iterator[Label]:
    for one in requirements:
        if one.operator == "In" and len(one.values) == 1 and may_name_node(one.key):
            yield one.key, one.values[0]
