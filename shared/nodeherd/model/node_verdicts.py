"""What a plan says about each node."""

from enum import StrEnum

from nodeherd.model.base import Value


class NodeOutcome(StrEnum):
    KEEP = "keep"
    REMOVE = "remove"


class NodeReason(StrEnum):
    EMPTY = "Empty"
    UNDERUSED = "Underused"
    UNMANAGED = "Unmanaged"
    BUSY = "Busy"


class NodeVerdict(Value, frozen=True):
    node: str
    outcome: NodeOutcome
    reason: NodeReason
    message: str = ""
    group: str = ""
    # The pod or budget that keeps it, such as `pod shop/web-1`.
    blocker: str = ""
    # For a node that is removed: where each of its pods is to go.
    moves: dict[str, str] = {}
    # When the verdict changes with time alone.
    until: float | None = None
