"""Nodes."""

import msgspec

from nodeherd.kube.convert.objects import (
    ApiObject,
    Instant,
    Part,
    Quantities,
    amounts,
    read_annotations,
    seconds,
)
from nodeherd.kube.convert.selectors import ApiTaint
from nodeherd.model.nodes import Node

_FAULTS = ("DiskPressure", "NetworkUnavailable")
_ALL_IS_WELL = {
    "Ready=True",
    *(f"{fault}=False" for fault in (*_FAULTS, "MemoryPressure", "PIDPressure")),
}


class _Spec(Part, frozen=True):
    provider_id: str = msgspec.field(name="providerID", default="")
    taints: tuple[ApiTaint, ...] = ()
    unschedulable: bool = False


class _Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    last_transition_time: Instant = None


class _Address(Part, frozen=True):
    type: str = ""
    address: str = ""


class _Status(Part, frozen=True):
    allocatable: Quantities = {}
    capacity: Quantities = {}
    conditions: tuple[_Condition, ...] = ()
    addresses: tuple[_Address, ...] = ()


class NodeObject(ApiObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def states_readiness(self) -> bool:
        return any(
            each.type == "Ready" and each.status in ("True", "False", "Unknown")
            for each in self.status.conditions
        )

    def record(self) -> Node:
        meta, status = self.metadata, self.status
        conditions = {condition.type: condition for condition in status.conditions}
        true = {name for name, condition in conditions.items() if condition.status == "True"}
        changed = conditions["Ready"].last_transition_time if "Ready" in conditions else None
        capacity = amounts(status.capacity, "status.capacity")
        internal = (each.address for each in status.addresses if each.type == "InternalIP")
        return Node(
            meta.name,
            uid=meta.uid,
            provider_id=self.spec.provider_id,
            labels=meta.labels,
            annotations=read_annotations(meta.annotations),
            taints=tuple(taint.taint() for taint in self.spec.taints),
            allocatable=amounts(status.allocatable, "status.allocatable") or capacity,
            capacity=capacity,
            cordoned=self.spec.unschedulable,
            ready="Ready" in true,
            ready_changed_at=seconds(changed or meta.creation_timestamp),
            faults=tuple(fault for fault in _FAULTS if fault in true),
            created_at=seconds(meta.creation_timestamp),
            deleting=meta.deletion_timestamp is not None,
            internal_ip=next(internal, ""),
            conditions={
                state: seconds(one.last_transition_time or meta.creation_timestamp)
                for one in conditions.values()
                if (state := f"{one.type}={one.status}") not in _ALL_IS_WELL
            },
        )
