"""What a plan says about each pending pod, and about each group."""

from enum import StrEnum

from nodeherd.model.base import Value
from nodeherd.model.groups import Price


class PodOutcome(StrEnum):
    EXISTING_NODE = "existing-node"
    NEW_NODE = "new-node"
    UNPLACEABLE = "unplaceable"
    IGNORED = "ignored"


class PodReason(StrEnum):
    FITS_EXISTING_NODE = "FitsExistingNode"
    NODE_ON_ITS_WAY = "NodeOnItsWay"
    NEEDS_NEW_NODE = "NeedsNewNode"
    NO_GROUP_FITS = "NoGroupFits"
    PREEMPTING = "Preempting"
    # A group would serve it, but is at a limit, paused or backed off.
    GROUPS_HELD_BACK = "GroupsHeldBack"
    # A group would serve it, but another node would pass `--max-price-per-hour`.
    PRICE_CAP_REACHED = "PriceCapReached"
    # A group would serve it in one of its zones, but the cloud would launch into others first.
    ZONE_OUT_OF_REACH = "ZoneOutOfReach"
    SCHEDULER_DISAGREES = "SchedulerDisagrees"
    VOLUME_UNAVAILABLE = "VolumeUnavailable"
    AWAITING_SCHEDULER = "AwaitingScheduler"
    AWAITING_CLOUD = "AwaitingCloud"
    LEASE_NOT_HELD = "LeaseNotHeld"
    BATCHING = "Batching"
    DELAYED = "Delayed"
    GATED = "Gated"
    DAEMON = "DaemonSetPod"
    TERMINATING = "Terminating"
    EXPENDABLE = "Expendable"
    OTHER_SCHEDULER = "OtherScheduler"
    UNSUPPORTED = "Unsupported"


class PodVerdict(Value, frozen=True):
    pod: str
    outcome: PodOutcome
    reason: PodReason
    message: str = ""
    group: str = ""
    node: str = ""
    # For a pod that cannot be placed: each group's cause.
    causes: dict[str, str] = {}
    # When the verdict changes with time alone.
    until: float | None = None
    # What would change it, where the plan knows more than its reason says.
    remedy: str = ""


class GroupVerdict(Value, frozen=True):
    group: str
    min_size: int
    max_size: int
    target_size: int
    ready: int
    unready: int
    on_their_way: int
    price: Price | None = None
    # Why it cannot grow now. Empty if it can.
    held_back: str = ""
    prepaid: int = 0
    # What would end `held_back`, and when time alone does.
    remedy: str = ""
    until: float | None = None
