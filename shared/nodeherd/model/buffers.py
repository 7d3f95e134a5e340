"""CapacityBuffers, which ask for spare room, and the PodTemplates that they name."""

from enum import StrEnum

from nodeherd.model.base import Tagged, Value
from nodeherd.model.disruption_budgets import Window
from nodeherd.model.pods import Owner, Shape
from nodeherd.model.quantities import Resources

BUFFER_KIND = "CapacityBuffer"
BUFFER_GROUP = "autoscaling.x-k8s.io"
BUFFER_VERSION = "v1beta1"
ACTIVE_STRATEGY = "buffer.x-k8s.io/active-capacity"
WINDOW_ANNOTATION = "nodeherd/window"
# The types of its conditions.
RESOLVED = "ReadyForProvisioning"
PROVISIONING = "Provisioning"


class PodTemplate(Tagged, frozen=True, tag="PodTemplate"):
    key: str  # namespace/name
    shape: Shape
    generation: int = 0


class BufferCondition(Value, frozen=True):
    type: str
    holds: bool
    reason: str
    message: str


class BufferSize(Value, frozen=True):
    replicas: int
    template: str = ""
    template_generation: int = 0


class BufferStatus(Value, frozen=True):
    size: BufferSize | None = None
    conditions: tuple[BufferCondition, ...] = ()


class CapacityBuffer(Tagged, frozen=True, tag="CapacityBuffer"):
    key: str  # namespace/name
    uid: str = ""
    # The name of a PodTemplate, or else a workload.
    template: str = ""
    scalable: Owner | None = None
    replicas: int | None = None
    percentage: int | None = None
    limits: Resources = {}
    window: Window | None = None
    # What is wrong with the object itself.
    fault: str = ""
    status: BufferStatus = BufferStatus()


class WriteBufferStatus(Tagged, frozen=True, tag="WriteBufferStatus"):
    """Conditions of other types stay. So does the size, unless the condition RESOLVED is given."""

    buffer: str
    uid: str
    status: BufferStatus


class BufferReason(StrEnum):
    ROOM_KEPT = "RoomKept"
    NO_ROOM = "NoRoom"
    OUTSIDE_WINDOW = "OutsideWindow"
    EMPTY = "BufferIsEmpty"
    INVALID = "NotReadyForProvisioning"
    DISABLED = "Disabled"


class BufferVerdict(Value, frozen=True):
    buffer: str
    reason: BufferReason
    message: str
    replicas: int = 0
