"""What a plan says about each node."""

from enum import StrEnum

from nodeherd.model.base import Value


class NodeOutcome(StrEnum):
    KEEP = "keep"
    REMOVE = "remove"


class NodeReason(StrEnum):
    # Why it goes.
    EMPTY = "Empty"
    UNDERUSED = "Underused"
    UNREADY = "Unready"
    REPLACED = "Replaced"
    UNHEALTHY = "Unhealthy"
    RETIRING = "Retiring"
    LEAVING = "Leaving"

    # The node itself.
    UNMANAGED = "Unmanaged"
    BUSY = "Busy"
    STARTING = "Starting"
    NOT_READY = "NotReady"
    INTERRUPTED = "Interrupted"
    PROTECTED = "Protected"
    SPARED = "Spared"
    TAINTED_BY_ANOTHER = "TaintedByAnother"
    RECEIVES_PODS = "ReceivesPods"
    SPARE_ROOM = "HoldsSpareRoom"
    MAKING_ROOM = "MakingRoom"

    # One of its pods. Where Cluster Autoscaler has the same reason, the name is the same.
    CONTROLLER_NOT_FOUND = "ControllerNotFound"
    MIN_REPLICAS_REACHED = "MinReplicasReached"
    NOT_REPLICATED = "NotReplicated"
    LOCAL_STORAGE = "LocalStorageRequested"
    NOT_SAFE_TO_EVICT = "NotSafeToEvictAnnotation"
    SYSTEM_POD = "UnmovableKubeSystemPod"
    NOT_ENOUGH_PDB = "NotEnoughPdb"
    OVERLAPPING_PDBS = "OverlappingPdbs"
    UNSUPPORTED_POD = "UnsupportedPod"
    NO_PLACE_TO_MOVE_PODS = "NoPlaceToMovePods"

    # Its group, or the cluster.
    DISABLED = "ScaleDownDisabled"
    PAUSED = "Paused"
    LEASE_NOT_HELD = "LeaseNotHeld"
    GROUP_MINIMUM = "GroupMinimum"
    CLUSTER_MINIMUM = "ClusterMinimum"
    GROUP_CANNOT_SHRINK = "GroupCannotShrink"
    TOO_MANY_UNREADY = "TooManyUnready"
    STALE_VIEW = "StaleView"
    DISRUPTION_BUDGET = "DisruptionBudget"

    # Its turn has not come.
    NOT_UNNEEDED_LONG_ENOUGH = "NotUnneededLongEnough"
    COOLING_DOWN = "CoolingDown"
    BACKED_OFF = "BackedOff"
    WAITING_ITS_TURN = "WaitingItsTurn"
    AWAITING_REPLACEMENT = "AwaitingReplacement"
    NOT_EXAMINED = "NotExamined"


class NodeVerdict(Value, frozen=True):
    node: str
    outcome: NodeOutcome
    reason: NodeReason
    message: str = ""
    group: str = ""
    # The pod or budget that keeps it, such as `pod shop/web-1`.
    blocker: str = ""
    # For a node that is removed or unneeded: where each of its pods is to go.
    moves: dict[str, str] = {}
    # When the verdict changes with time alone.
    until: float | None = None
    # Why it is out of date. Empty if it is not.
    outdated: str = ""
    # What else keeps it, beside `blocker`.
    other_blockers: tuple[str, ...] = ()
    # What would change it, where the plan knows more than its reason says.
    remedy: str = ""
