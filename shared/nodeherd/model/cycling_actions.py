"""The writes of cycling, and `Annotate`, which other disruptions use too."""

from nodeherd.model.base import Tagged, Value
from nodeherd.model.cycling import NewRequest, RequestStatus
from nodeherd.model.cycling_spec import Call, HealthCheck
from nodeherd.model.keys import AUTOSCALER

SCALE_DOWN_DISABLED = AUTOSCALER + "scale-down-disabled"
# Says that the annotation above is a cycle's, and not a person's.
SCALE_DOWN_DISABLED_MARKER = "cyclops.atlassian.com/annotation-managed"


class CreateRequest(Tagged, frozen=True, tag="CreateRequest"):
    request: NewRequest


class UpdateRequest(Tagged, frozen=True, tag="UpdateRequest"):
    """Write a request's status and its CycleNodeStatuses, unless the request has changed."""

    request: str
    resource_version: str
    standing: RequestStatus
    # Detached instances whose Nodes are gone. Nothing else knows of them, so they end first.
    discard: tuple[str, ...] = ()


class CancelRequest(Tagged, frozen=True, tag="CancelRequest"):
    request: str
    by: str


class DeleteRequest(Tagged, frozen=True, tag="DeleteRequest"):
    request: str
    uid: str


class Detach(Tagged, frozen=True, tag="Detach"):
    """Take a node's instance out of its group, which launches another for it."""

    request: str
    request_uid: str
    node: str
    group: str
    provider_id: str


class Attach(Tagged, frozen=True, tag="Attach"):
    node: str
    group: str
    provider_id: str


class CheckHealth(Tagged, frozen=True, tag="CheckHealth"):
    request: str
    request_uid: str
    # By node.
    addresses: dict[str, str]
    checks: tuple[HealthCheck, ...]
    # Whether each check is tried for its wait period, or once.
    patient: bool
    # These are not called. One that the actuator would refuse fails the action.
    to_vet: tuple[Call, ...] = ()


class DeletionCost(Value, frozen=True):
    pod: str
    uid: str
    # None removes ours.
    cost: str | None


class Annotate(Tagged, frozen=True, tag="ShieldNodes"):
    """Set or remove our annotations: those of nodes, or else the deletion costs of pods."""

    # The nodes that gain and lose scale-down-disabled, which keeps another autoscaler off them.
    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()
    # By node: its disruption mark. None removes it.
    marks: dict[str, str | None] = {}
    # For history, when these marks begin a disruption or give one up.
    message: str = ""
    costs: tuple[DeletionCost, ...] = ()


CycleIntent = (
    Attach
    | CancelRequest
    | CheckHealth
    | CreateRequest
    | DeleteRequest
    | Detach
    | Annotate
    | UpdateRequest
)


def describe_cycling(intent: CycleIntent) -> str:
    match intent:
        case CreateRequest(request):
            return f"create CycleNodeRequest {request.namespace}/{request.name}"
        case UpdateRequest():
            return f"update CycleNodeRequest {intent.request}: {intent.standing.phase}"
        case CancelRequest():
            return f"cancel CycleNodeRequest {intent.request}"
        case DeleteRequest():
            return f"delete CycleNodeRequest {intent.request}"
        case Detach():
            return f"detach {intent.node} from {intent.group}"
        case Attach():
            return f"attach {intent.node} to {intent.group}"
        case CheckHealth():
            return f"check the health of nodes: {len(intent.addresses)}"
        case Annotate() if intent.costs:
            return f"set the deletion costs of pods: {len(intent.costs)}"
        case Annotate():
            nodes = len(intent.on) + len(intent.off) + len(intent.marks)
            return intent.message or f"annotate nodes: {nodes}"
