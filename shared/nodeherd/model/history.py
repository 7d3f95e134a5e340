"""What history holds: a line for each thing that happened, and all that a plan was made from."""

import hashlib
from enum import StrEnum

from msgspec.structs import asdict, replace

from nodeherd.model.actions import (
    PAUSED,
    Action,
    BillChange,
    Grow,
    HoldNodes,
    Intent,
    Nominate,
    Outcome,
    Report,
    SetConfig,
    SoftTaint,
    describe,
)
from nodeherd.model.base import Value
from nodeherd.model.buffers import WriteBufferStatus
from nodeherd.model.cycling import Phase
from nodeherd.model.cycling_actions import Annotate, CheckHealth, UpdateRequest
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.ledger import LedgerView
from nodeherd.model.plans import Memory, Plan, Scope
from nodeherd.model.policy import Policy
from nodeherd.model.retirement import Cause, Retire
from nodeherd.model.setting import Section
from nodeherd.model.status import WriteStatus
from nodeherd.model.wakeups import Wakeup

JOB_PREFIX = "job-"
_RECURRING_EVERY = 600


class Kind(StrEnum):
    PLAN = "plan"
    ACTION = "action"
    TASK = "task"


class Topic(StrEnum):
    """Marks an entry that a person should hear of."""

    LAUNCH_FAILED = "launch-failed"
    DRAIN_BLOCKED = "drain-blocked"
    JOB_GIVEN_UP = "job-given-up"
    # Removals have paused themselves.
    BRAKE = "brake"
    # In a dry run: the running autoscaler did otherwise.
    DIFFERENCE = "difference"


class Entry(Value, frozen=True):
    id: str
    kind: Kind
    at: float
    summary: str
    outcome: Outcome = Outcome.DONE
    # What came of it, where that says more than the summary.
    message: str = ""
    requested_by: str = "planner"
    topic: Topic | None = None
    decision: str = ""
    # What to run again, should it have failed.
    action: Action | None = None
    wakeup: Wakeup | None = None
    # For a plan, that of all its actions together.
    bill_change: BillChange | None = None
    # A plan that only let drains go on.
    routine: bool = False
    # A node that the cloud has taken back.
    interrupted: str = ""

    @property
    def is_job(self) -> bool:
        return self.id.startswith(JOB_PREFIX)

    @property
    def removed(self) -> Retire | None:
        intent = self.action and self.action.intent
        return intent if isinstance(intent, Retire) and self.outcome is Outcome.DONE else None


class PlanInput(Value, frozen=True):
    """With the cluster's records, every argument of one plan."""

    release: str
    scope: Scope
    now: float
    policy: Policy
    memory: Memory
    ledger: LedgerView

    def in_full(self) -> dict[str, object]:
        """For storing. It spells out the policy's defaults, which another release may not share."""
        return asdict(self) | {"policy": _spelled_out(self.policy)}


class RecordedPlan(Value, frozen=True):
    input: PlanInput
    plan: Plan


def is_routine(intent: Intent) -> bool:
    """Whether it only informs. Such writes are many, and would bury the rest."""
    if isinstance(intent, SetConfig):
        return intent.name != PAUSES_CONFIG
    if isinstance(intent, UpdateRequest):
        return not (intent.standing.phase.is_final or intent.discard)
    if isinstance(intent, Annotate):
        return not intent.message
    hints = CheckHealth | HoldNodes | Nominate | SoftTaint
    return isinstance(intent, hints | Report | WriteBufferStatus | WriteStatus)


def recurring_id(prefix: str, what: str, now: float) -> str:
    """History takes an id once, so what recurs at every tick gets one entry in ten minutes."""
    sameness = f"{what} {now // _RECURRING_EVERY}".encode(errors="replace")
    return f"{prefix}-{hashlib.blake2b(sameness, digest_size=4).hexdigest()}"


def entry_for(ended: Action, now: float) -> Entry | None:
    """None for routine work that did not fail."""
    routine = is_routine(ended.intent)
    if ended.outcome is None or (routine and ended.outcome is not Outcome.FAILED):
        return None
    entry = Entry(
        recurring_id("write", ended.message, now) if routine else ended.id,
        Kind.ACTION,
        now,
        describe(ended.intent),
        ended.outcome,
        ended.message,
        ended.requested_by,
        _topic_of(ended),
        ended.decision,
        ended,
        bill_change=ended.bill_change,
    )
    if ended.outcome is Outcome.DONE and (update := failed_cycle(ended.intent)):
        # The write succeeded, but what a person looks for is the failure that it reports.
        summary, cause = f"cycle {update.request}", update.standing.message
        return replace(entry, summary=summary, outcome=Outcome.FAILED, message=cause)
    return entry


def failed_cycle(intent: Intent) -> UpdateRequest | None:
    if isinstance(intent, UpdateRequest) and intent.standing.phase is Phase.FAILED:
        return intent
    return None


def _topic_of(ended: Action) -> Topic | None:
    match ended.intent, ended.outcome:
        case Grow(), Outcome.FAILED:
            return Topic.LAUNCH_FAILED
        case Retire(cause=cause), Outcome.FAILED | Outcome.UNDONE if cause is not Cause.CYCLED:
            # Whoever paused knows that drains stop.
            paused = PAUSED in ended.stages and ended.outcome is Outcome.UNDONE
            return None if paused else Topic.DRAIN_BLOCKED
        case SetConfig(), Outcome.DONE:
            return Topic.BRAKE
    return None


def _spelled_out(section: Section) -> dict[str, object]:
    return {
        name: _spelled_out(value) if isinstance(value, Section) else value
        for name, value in asdict(section).items()
    }
