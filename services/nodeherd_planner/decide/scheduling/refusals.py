"""What a rule answers: which nodes pass, and why one does not."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from nodeherd.model.base import Value
from nodeherd.model.quantities import CPU, PODS, format_quantity
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED, Amounts, Mask


class Cause(StrEnum):
    UNSUPPORTED = "Unsupported"
    CLAIM = "Claim"
    RESOURCE_CLAIM = "ResourceClaim"
    CLOSED = "Closed"
    CORDONED = "Cordoned"
    TAINT = "Taint"
    NODE_AFFINITY = "NodeAffinity"
    VOLUME_PLACE = "VolumePlace"
    STORAGE_CAPACITY = "StorageCapacity"
    HOST_PORT = "HostPort"
    RESOURCES = "Resources"
    ATTACH_LIMIT = "AttachLimit"
    DEVICES = "Devices"
    SPREAD = "Spread"
    POD_AFFINITY = "PodAffinity"
    POD_ANTI_AFFINITY = "PodAntiAffinity"


class Refusal(Value, frozen=True):
    cause: Cause
    message: str
    # The resource, taint, port, claim, driver or label that the message is about.
    subject: str = ""
    # For resources, in the model's units, and for attach limits.
    needed: int = 0
    available: int = 0

    @property
    def need(self) -> str:
        """Of a refusal for resources: `6 CPU`, `20Gi memory`."""
        return describe_amount(self.subject, self.needed)


def describe_amount(resource: str, amount: int) -> str:
    name = {CPU: "CPU", PODS: "pod slot"}.get(resource, resource)
    return f"{format_quantity(resource, amount)} {name}"


class Check(Struct, frozen=True):
    """One condition, on every node at once. Its functions hold until the layout changes."""

    passes: Mask
    refusal: Callable[[int], Refusal]
    # How many copies of the pod a node that passes can take.
    copies: Callable[[], Amounts | int] = lambda: UNLIMITED
