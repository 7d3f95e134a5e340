"""Every write to the cloud or the cluster is an action: an intent, and how far it has got."""

from enum import StrEnum

from nodeherd.model.base import Tagged, Value
from nodeherd.model.buffers import WriteBufferStatus
from nodeherd.model.cycling_actions import CycleIntent, describe_cycling
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pause_changes import PauseWork, ResumeWork
from nodeherd.model.pauses import read_pauses
from nodeherd.model.retirement import Retire
from nodeherd.model.selectors import Taint
from nodeherd.model.status import WriteStatus


class Grow(Tagged, frozen=True, tag="Grow"):
    """Raise a group's size. A plan holds at most one for each group."""

    group: str
    add: int
    # The size that the plan saw, plus `add`.
    target: int
    # The batch of a cycle that the machines are for, if any.
    cycle: str = ""
    # The same for any other disruption.
    disruption: str = ""

    @property
    def batch(self) -> str:
        return self.cycle or self.disruption


class CancelUnmet(Tagged, frozen=True, tag="CancelUnmet"):
    """Stop asking for machines that a group cannot launch, then lift our scale-in protection."""

    group: str


class RemoveUnregistered(Tagged, frozen=True, tag="RemoveUnregistered"):
    """Terminate an instance that never became a Node."""

    group: str
    provider_id: str


class KubeEvent(Value, frozen=True):
    """A Kubernetes Event."""

    kind: str  # Pod, Node or ConfigMap
    key: str
    uid: str
    reason: str
    message: str
    warning: bool = False


class Report(Tagged, frozen=True, tag="Report"):
    notices: tuple[KubeEvent, ...]


class Nomination(Value, frozen=True):
    pod: str
    uid: str
    node: str


class Nominate(Tagged, frozen=True, tag="Nominate"):
    """Hint to the scheduler where pods were planned to go."""

    nominations: tuple[Nomination, ...]


class HoldNodes(Tagged, frozen=True, tag="HoldNodes"):
    """Keep pods off some new nodes, and open others at one moment."""

    hold: tuple[str, ...] = ()
    release: tuple[str, ...] = ()


class SoftTaint(Tagged, frozen=True, tag="SoftTaint"):
    """Put a PreferNoSchedule taint on some nodes, and take it off others."""

    taint: Taint
    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()


class EvictPods(Tagged, frozen=True, tag="EvictPods"):
    """Evict some pods of a node that stays."""

    node: str
    group: str
    # Their UIDs, by key.
    pods: dict[str, str]
    # What for.
    message: str


class SetConfig(Tagged, frozen=True, tag="SetConfig"):
    """Set entries of one of our ConfigMaps. None removes an entry."""

    name: str
    entries: dict[str, str | None]


Intent = (
    CancelUnmet
    | CycleIntent
    | EvictPods
    | Grow
    | HoldNodes
    | Nominate
    | PauseWork
    | RemoveUnregistered
    | Report
    | ResumeWork
    | Retire
    | SetConfig
    | SoftTaint
    | WriteBufferStatus
    | WriteStatus
)


class Outcome(StrEnum):
    DONE = "done"
    # Given up, with everything put back.
    UNDONE = "undone"
    FAILED = "failed"
    # Only noted as what would have been done.
    DRY_RUN = "dry-run"


# The stages that code outside a step reads. Their spelling is stored.
# The action met a pause.
PAUSED = "paused"
# A purchase is about to withdraw its pending write, and end.
GIVING_UP = "giving up"
# The cloud has accepted the termination of a retirement's machine.
TERMINATED = "terminated"
# The cloud refused to terminate the machine. The action fails, unless an earlier attempt may have
# succeeded: then it stays open and tries again.
TERMINATION_REFUSED = "termination refused"
# Before a Deployment's key: the API server would not let a drain restart it.
RESTART_REFUSED = "restart refused: "


class BillChange(Value, frozen=True):
    """What a purchase or a removal does to the bill, once it is done."""

    # Negative for a saving.
    per_hour: float
    estimated: bool = False
    purpose: str = ""


class Action(Value, frozen=True):
    id: str
    intent: Intent
    # The id that follows a decision through the logs, from the event to the cloud call.
    decision: str
    created_at: float
    requested_by: str = "planner"
    # When each stage was first reached. Steps name their own stages.
    stages: dict[str, float] = {}
    # How many items are done, of an intent that holds a list.
    finished: int = 0
    # Failed attempts in a row.
    failures: int = 0
    # What it waits for, or why it ended.
    message: str = ""
    outcome: Outcome | None = None
    ended_at: float | None = None
    # Since when every attempt has met a Conflict.
    in_conflict_since: float | None = None
    # The reply that refused one of its writes, kept for a later step to report.
    refusal: str = ""
    # Whether it is failing for want of a permission. Release 0.1.0 leaves this None.
    denied: bool | None = None
    bill_change: BillChange | None = None
    # By pod key: when it was evicted.
    evicted: dict[str, float] = {}


def describe(intent: Intent) -> str:  # noqa: C901 - one case for each kind
    """A line for logs, Flower and history."""
    match intent:
        case Grow():
            return f"grow {intent.group} by {intent.add} to {intent.target}"
        case Retire():
            return f"retire {intent.node}: {intent.message}"
        case EvictPods():
            return f"evict {', '.join(intent.pods)} from {intent.node}, {intent.message}"
        case CancelUnmet():
            return f"cancel what {intent.group} cannot launch"
        case RemoveUnregistered():
            return f"terminate unregistered {intent.provider_id}"
        case Report():
            return f"write Events: {len(intent.notices)}"
        case Nominate():
            return f"nominate pods: {len(intent.nominations)}"
        case HoldNodes():
            return f"hold new nodes: {len(intent.hold)} held, {len(intent.release)} released"
        case SoftTaint():
            return f"taint {intent.taint.key}: {len(intent.on)} on, {len(intent.off)} off"
        case PauseWork() | ResumeWork():
            return str(intent)
        case SetConfig() if intent.name == PAUSES_CONFIG:
            pauses = read_pauses({key: text for key, text in intent.entries.items() if text}, 0.0)
            return "; ".join(str(PauseWork(one)) for one in pauses.values()) or "lift pauses"
        case SetConfig():
            return f"update ConfigMap {intent.name}"
        case WriteBufferStatus():
            return f"update the status of CapacityBuffer {intent.buffer}"
        case WriteStatus():
            return f"update ConfigMap {intent.config_name}"
        case _:
            return describe_cycling(intent)
