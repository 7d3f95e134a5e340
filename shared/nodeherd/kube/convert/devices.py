"""DeviceClasses, ResourceSlices, and ResourceClaims with their templates.

A file from a cluster before 1.34 may have them as `v1beta1`, which nests two things differently.
"""

from collections.abc import Sequence

import msgspec

from nodeherd.kube.convert.objects import ApiObject, BadField, Count, Part, amounts
from nodeherd.kube.convert.selectors import NodeSelector, node_terms_of
from nodeherd.model.devices import (
    Allocation,
    ClaimSpec,
    Device,
    DeviceClass,
    DeviceRequest,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)


class _Cel(Part, frozen=True):
    expression: str


class _Selector(Part, frozen=True):
    cel: _Cel


def _expressions(selectors: Sequence[_Selector]) -> tuple[str, ...]:
    return tuple(selector.cel.expression for selector in selectors)


class _ClassSpec(Part, frozen=True):
    selectors: tuple[_Selector, ...] = ()


class DeviceClassObject(ApiObject, frozen=True):
    spec: _ClassSpec = _ClassSpec()

    def record(self) -> DeviceClass:
        return DeviceClass(self.metadata.name, _expressions(self.spec.selectors))


class _Attribute(Part, frozen=True):
    number: int | None = msgspec.field(name="int", default=None)
    truth: bool | None = msgspec.field(name="bool", default=None)
    string: str | None = None
    version: str | None = None


class _Capacity(Part, frozen=True):
    value: str | int | float


class _DeviceTaint(Part, frozen=True):
    effect: str = ""


class _Device(Part, frozen=True):
    name: str = ""
    basic: "_Device | None" = None
    attributes: dict[str, _Attribute] = {}
    capacity: dict[str, _Capacity] = {}
    consumes_counters: tuple[Part, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()
    taints: tuple[_DeviceTaint, ...] = ()

    def record(self, driver: str, selects_own_nodes: bool) -> Device:
        def qualified(name: str) -> str:
            return name if "/" in name else f"{driver}/{name}"

        about = self.basic or self
        attributes = {qualified(name): one for name, one in about.attributes.items()}
        capacity = {qualified(name): str(one.value) for name, one in about.capacity.items()}
        amounts({**capacity}, f"spec.devices[{self.name}].capacity")
        plain = {
            name: value
            for name, one in attributes.items()
            for value in (one.number, one.truth, one.string)
            if value is not None
        }
        features = {
            "partitionable devices": about.consumes_counters or selects_own_nodes,
            "devices with consumable capacity": about.allow_multiple_allocations,
            "devices with binding conditions": about.binding_conditions,
            "tainted devices": any(taint.effect != "None" for taint in about.taints),
        }
        return Device(
            driver,
            self.name,
            plain,
            {name: one.version for name, one in attributes.items() if one.version is not None},
            capacity,
            next((name for name, is_used in features.items() if is_used), ""),
        )


class _Pool(Part, frozen=True):
    name: str
    generation: int = 0
    resource_slice_count: Count = 1


class _SliceSpec(Part, frozen=True):
    driver: str
    pool: _Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    per_device_node_selection: bool = False
    devices: tuple[_Device, ...] = ()


class ResourceSliceObject(ApiObject, frozen=True):
    spec: _SliceSpec | None = None

    def record(self) -> ResourceSlice:
        if (spec := self.spec) is None:
            raise BadField("spec", "it is missing")
        return ResourceSlice(
            self.metadata.name,
            spec.driver,
            spec.pool.name,
            spec.pool.generation,
            spec.pool.resource_slice_count,
            tuple(one.record(spec.driver, spec.per_device_node_selection) for one in spec.devices),
            spec.node_name,
            node_terms_of(spec.node_selector),
        )


class _Request(Part, frozen=True):
    name: str = ""
    exactly: "_Request | None" = None
    first_available: "tuple[_Request, ...]" = ()
    device_class_name: str = ""
    selectors: tuple[_Selector, ...] = ()
    allocation_mode: str = ""
    count: Count = 1
    admin_access: bool = False
    capacity: Part | None = None

    @property
    def alternatives(self) -> "tuple[_Request, ...]":
        return self.first_available or (self.exactly or self,)


class _Constraint(Part, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""

    def covers(self, request: _Request, alternative: _Request) -> bool:
        names = {request.name, f"{request.name}/{alternative.name}"}
        return not self.requests or not names.isdisjoint(self.requests)


class _DeviceClaim(Part, frozen=True):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[_Constraint, ...] = ()

    def spec(self) -> ClaimSpec:
        return ClaimSpec(
            tuple(
                tuple(self._request(request, one) for one in request.alternatives)
                for request in self.requests
            ),
            tuple(constraint.match_attribute for constraint in self.constraints),
            self._unsupported(),
        )

    def _request(self, request: _Request, alternative: _Request) -> DeviceRequest:
        return DeviceRequest(
            alternative.device_class_name,
            _expressions(alternative.selectors),
            None if alternative.allocation_mode == "All" else alternative.count or 1,
            alternative.admin_access,
            tuple(n for n, one in enumerate(self.constraints) if one.covers(request, alternative)),
        )

    def _unsupported(self) -> str:
        for one in (one for request in self.requests for one in request.alternatives):
            if one.capacity is not None:
                return "consumable capacity"
            if one.allocation_mode not in ("", "ExactCount", "All"):
                return f"the allocation mode {one.allocation_mode}"
            if not one.device_class_name:
                return "devices of no class"
        if not all(constraint.match_attribute for constraint in self.constraints):
            return "a constraint other than matchAttribute"
        return ""


class _ClaimSpec(Part, frozen=True):
    devices: _DeviceClaim = _DeviceClaim()


class _Result(Part, frozen=True):
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class _Results(Part, frozen=True):
    results: tuple[_Result, ...] = ()


class _Allocation(Part, frozen=True):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None

    def record(self) -> Allocation:
        taken = (one for one in self.devices.results if not one.admin_access)
        devices = tuple((one.driver, one.pool, one.device) for one in taken)
        return Allocation(devices, node_terms_of(self.node_selector))


class _Consumer(Part, frozen=True):
    resource: str = "pods"


class _ClaimStatus(Part, frozen=True):
    allocation: _Allocation | None = None
    reserved_for: tuple[_Consumer, ...] = ()


class ResourceClaimObject(ApiObject, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()
    status: _ClaimStatus = _ClaimStatus()

    def record(self) -> ResourceClaim:
        status = self.status
        return ResourceClaim(
            self.metadata.key,
            self.spec.devices.spec(),
            status.allocation.record() if status.allocation else None,
            sum(consumer.resource != "pods" for consumer in status.reserved_for),
            self.metadata.deletion_timestamp is not None,
        )


class _TemplateSpec(Part, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class ResourceClaimTemplateObject(ApiObject, frozen=True):
    spec: _TemplateSpec = _TemplateSpec()

    def record(self) -> ResourceClaimTemplate:
        return ResourceClaimTemplate(self.metadata.key, self.spec.spec.devices.spec())
