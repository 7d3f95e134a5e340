"""Why a node stays."""

from nodeherd.model.base import Value
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.pods import Pod


class Keep(Value, frozen=True):
    reason: NodeReason
    message: str
    blocker: str = ""
    until: float | None = None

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
        )


def kept_by(pod: Pod, reason: NodeReason, fact: str, until: float | None = None) -> Keep:
    return Keep(reason, f"pod {pod.key} {fact}", f"pod {pod.key}", until)
