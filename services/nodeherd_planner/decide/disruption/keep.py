"""Why a node stays."""

from collections.abc import Sequence

from nodeherd.model.base import Value
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.pods import Pod

_MOST_IN_MESSAGE = 10


class Keep(Value, frozen=True):
    reason: NodeReason
    message: str
    blocker: str = ""
    until: float | None = None
    other_blockers: tuple[str, ...] = ()
    remedy: str = ""

    def verdict(self, node: str, group: str, moves: dict[str, str] | None = None) -> NodeVerdict:
        return NodeVerdict(
            node,
            NodeOutcome.KEEP,
            self.reason,
            self.message,
            group,
            self.blocker,
            moves or {},
            self.until,
            other_blockers=self.other_blockers,
            remedy=self.remedy,
        )


def kept_by(
    pod: Pod, reason: NodeReason, fact: str, until: float | None = None, remedy: str = ""
) -> Keep:
    return Keep(reason, f"pod {pod.key} {fact}", f"pod {pod.key}", until, remedy=remedy)


def together(keeps: Sequence[Keep]) -> Keep:
    """Under the reason of the first. It ends by itself only if each of them does."""
    by_blocker: dict[str, Keep] = {}
    for keep in keeps:
        by_blocker.setdefault(keep.blocker, keep)
    first, *others = by_blocker.values()
    messages = [keep.message for keep in (first, *others)]
    if (more := len(messages) - _MOST_IN_MESSAGE) > 0:
        messages[_MOST_IN_MESSAGE:] = [f"and {more} more"]
    ends = [keep.until for keep in keeps if keep.until is not None]
    until = max(ends) if len(ends) == len(keeps) else None
    blockers = tuple(keep.blocker for keep in others)
    return Keep(first.reason, "; ".join(messages), first.blocker, until, blockers, first.remedy)
