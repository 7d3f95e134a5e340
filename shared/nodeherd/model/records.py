"""The set of all records, and changes to it."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, get_args

from nodeherd.model.base import Tagged, Value, tag_of
from nodeherd.model.buffers import CapacityBuffer, PodTemplate
from nodeherd.model.cycling import CycleRequest, CyclopsLock, NodeGroup, OutsideAutoscaler, Revision
from nodeherd.model.deployments import Deployment
from nodeherd.model.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape, share_equal_parts
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.model.storage import (
    Attachment,
    Claim,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    StorageClass,
    Volume,
)
from nodeherd.model.workloads import Controller, DaemonSet, Namespace, PodDisruptionBudget


class Config(Tagged, frozen=True, tag="Config"):
    """One of the ConfigMaps in `keys.READ_CONFIGS`."""

    key: str  # name
    data: dict[str, str] = {}


class Listed(Tagged, frozen=True, tag="Listed"):
    """Says that all objects of an API kind were read, so that a missing one does not exist."""

    key: str  # the kind, such as ReplicaSet


Record = (
    Attachment
    | CapacityBuffer
    | Claim
    | CloudPoll
    | Config
    | Controller
    | CsiDriver
    | CsiNode
    | CycleRequest
    | CyclopsLock
    | DaemonSet
    | Deployment
    | DeviceClass
    | Group
    | Listed
    | Namespace
    | Node
    | NodeGroup
    | OutsideAutoscaler
    | Pod
    | PodDisruptionBudget
    | PodTemplate
    | ResourceClaim
    | ResourceClaimTemplate
    | ResourceSlice
    | Revision
    | ScalingLease
    | Shape
    | StorageCapacity
    | StorageClass
    | Volume
)
RECORD_TYPES: dict[str, type[Record]] = {tag_of(kind): kind for kind in get_args(Record)}

R = TypeVar("R", bound=Record)


class Change(Value, frozen=True):
    """Puts come first, then deletes. A pod's shape is put no later than the pod."""

    puts: tuple[Record, ...] = ()
    # Pairs of a record type's tag and a key.
    deletes: tuple[tuple[str, str], ...] = ()

    def compacted(self) -> "Change":
        """For one that has been decoded, and whose records are to be kept."""
        for record in self.puts:
            if isinstance(record, Pod):
                share_equal_parts(record)
        return self


class Records:
    """One table for each record type: `records[Node]["n1"]`. Their order means nothing."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._tables: dict[type, dict[str, Any]] = {kind: {} for kind in RECORD_TYPES.values()}
        for record in records:
            self._tables[type(record)][record.key] = record

    def __getitem__(self, kind: type[R]) -> dict[str, R]:
        return self._tables[kind]

    def __iter__(self) -> Iterator[Record]:
        for table in self._tables.values():
            yield from table.values()

    def apply(self, change: Change) -> None:
        for record in change.puts:
            self._tables[type(record)][record.key] = record
        for kind, key in change.deletes:
            # A kind that only a newer release knows has no table here.
            if kind in RECORD_TYPES:
                self._tables[RECORD_TYPES[kind]].pop(key, None)

    def config(self, name: str) -> dict[str, str]:
        found = self[Config].get(name)
        return found.data if found else {}
