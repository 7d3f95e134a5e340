"""A plan: what to do, why, and what to remember."""

from enum import StrEnum

from msgspec import field

from nodeherd.model.actions import Intent
from nodeherd.model.base import Value
from nodeherd.model.buffers import BufferVerdict
from nodeherd.model.disrupt_memory import DisruptMemory
from nodeherd.model.grow_memory import GrowMemory
from nodeherd.model.node_verdicts import NodeVerdict
from nodeherd.model.pod_verdicts import GroupVerdict, PodVerdict
from nodeherd.model.retirement import Approval


class Scope(StrEnum):
    # Buys nodes for pending pods.
    GROW = "grow"
    # Removes, replaces and cycles nodes.
    DISRUPT = "disrupt"
    # Both, with delays and timers taken as over. For `nodeherd plan`; never committed.
    PREVIEW = "preview"


LIVE_SCOPES = (Scope.GROW, Scope.DISRUPT)


class Memory(Value, frozen=True):
    """A scope reads both parts. Committing its plan stores only its own."""

    grow: GrowMemory = GrowMemory()
    disrupt: DisruptMemory = DisruptMemory()


class Cost(Value, frozen=True):
    added_per_hour: float = 0.0
    saved_per_hour: float = 0.0
    # No way to buy nodes for the same pods costs less than this.
    lower_bound_per_hour: float = 0.0
    # Whether a price in these figures is an estimate.
    estimated: bool = False
    # What the same pods would cost without `--expander`. None when that is not set.
    cheapest_mix_per_hour: float | None = None

    @property
    def net_saving(self) -> float:
        return self.saved_per_hour - self.added_per_hour


class Plan(Value, frozen=True):
    memory: Memory
    intents: tuple[Intent, ...] = ()
    # New or changed approvals, by the id of the retirement that each is for.
    approvals: dict[str, Approval] = field(default_factory=dict, name="rulings")
    pods: tuple[PodVerdict, ...] = ()
    nodes: tuple[NodeVerdict, ...] = ()
    groups: tuple[GroupVerdict, ...] = ()
    cost: Cost = Cost()
    # When to plan again even if nothing changes.
    wake_at: float | None = None
    buffers: tuple[BufferVerdict, ...] = ()
