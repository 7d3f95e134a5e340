"""Dynamic resource allocation (DRA): the devices that drivers publish, and the claims on them."""

from nodeherd.model.base import Tagged, Value
from nodeherd.model.selectors import NodeTerm

# All of these must have been listed before a pod with resource claims can be simulated.
DEVICE_KINDS = ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate")

# A driver, one of its pools, and a device's name in that pool.
DeviceId = tuple[str, str, str]


class Device(Value, frozen=True):
    driver: str
    name: str
    # These three are by fully qualified name, such as `gpu.example.com/model`.
    attributes: dict[str, bool | int | str] = {}
    versions: dict[str, str] = {}
    capacity: dict[str, str] = {}
    # What it is, if it cannot be simulated: "partitionable devices". It is then never allocated.
    unsupported: str = ""


class ResourceSlice(Tagged, frozen=True, tag="ResourceSlice"):
    key: str  # name
    driver: str
    pool: str
    generation: int = 0
    # How many slices the pool has once this generation is complete.
    slices_in_pool: int = 1
    devices: tuple[Device, ...] = ()
    # The node that the devices are in. Without one, `node_terms` select those that reach them.
    node: str = ""
    node_terms: tuple[NodeTerm, ...] | None = None


class DeviceClass(Tagged, frozen=True, tag="DeviceClass"):
    key: str  # name
    # CEL expressions, all of which must hold.
    selectors: tuple[str, ...] = ()


class DeviceRequest(Value, frozen=True):
    device_class: str
    selectors: tuple[str, ...] = ()
    # None asks for all that match.
    count: int | None = 1
    # It watches devices, in use or not, and takes them from nobody.
    admin_access: bool = False
    # The indexes of the claim's `match_attributes` that apply to it.
    constraints: tuple[int, ...] = ()


class ClaimSpec(Value, frozen=True):
    # Each request lists its alternatives, of which the first that is available is taken.
    requests: tuple[tuple[DeviceRequest, ...], ...] = ()
    # For each constraint: the attribute in which its devices must agree.
    match_attributes: tuple[str, ...] = ()
    # What it asks for that cannot be simulated.
    unsupported: str = ""


class Allocation(Value, frozen=True):
    # Without those for admin access.
    devices: tuple[DeviceId, ...] = ()
    # The nodes on which the claim can be used. None stands for all.
    node_terms: tuple[NodeTerm, ...] | None = None


class ResourceClaim(Tagged, frozen=True, tag="ResourceClaim"):
    key: str  # namespace/name
    spec: ClaimSpec = ClaimSpec()
    allocation: Allocation | None = None
    # How many things other than pods it is reserved for.
    other_consumers: int = 0
    deleting: bool = False


class ResourceClaimTemplate(Tagged, frozen=True, tag="ResourceClaimTemplate"):
    key: str  # namespace/name
    spec: ClaimSpec = ClaimSpec()
