"""The one way a node leaves, whether for scale-down, replacement or cycling."""

from contextlib import suppress
from enum import StrEnum

from msgspec import field
from msgspec.structs import asdict

from nodeherd.model.base import Tagged, Value
from nodeherd.model.cycling_spec import DRAIN, CycleRules, CycleSettings
from nodeherd.model.errors import NewerFormat, UnreadableFormat
from nodeherd.model.formats import read_json, read_versioned
from nodeherd.model.keys import RETIREMENT_MARK
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity

MARK_VERSION = 1


class Cause(StrEnum):
    EMPTY = "empty"
    UNDERUSED = "underutilized"
    UNREADY = "unready"
    REPLACED = "replaced"
    CYCLED = "cycled"
    # A repair.
    UNHEALTHY = "unhealthy"

    @property
    def shrinks(self) -> bool:
        """Whether the node goes to save money. Any other is replaced, whatever the minimums."""
        return self not in (Cause.CYCLED, Cause.UNHEALTHY)

    @property
    def activity(self) -> Activity:
        """Whose pause stops it."""
        return Activity.CYCLE if self is Cause.CYCLED else Activity.SCALE_DOWN


class DrainRules(Value, frozen=True):
    # From the taint to the first eviction: time for the scheduler to notice.
    settle: float = 5.0
    # From the taint to giving up and undoing.
    timeout: float = 750.0
    # The longest that one pod's eviction may be refused. None leaves that to `timeout`.
    eviction_timeout: float | None = None
    # None gives each pod its own grace period in full.
    max_grace: int | None = None
    cordon: bool = True
    evict_daemons: bool = True
    # The longest that a delay-deletion annotation holds the machine back.
    deletion_delay: float = 120.0
    # From the taint until a node that is not Ready is terminated under its pods. None is never.
    abandon_after: float | None = None


class Retire(Tagged, frozen=True, tag="Retire"):
    """Taint a node, evict the pods that a plan approves, and terminate its instance."""

    node: str
    node_uid: str
    provider_id: str
    group: str
    cause: Cause
    message: str
    rules: DrainRules = DrainRules()
    # The action whose mark this one takes over, after the ledger lost that action.
    adopts: str = ""
    # Set for the old nodes of a request.
    cycle: CycleRules | None = None

    @property
    def detached(self) -> bool:
        return self.cycle is not None and self.cycle.detached

    @property
    def is_unused_replacement(self) -> bool:
        """Whether a healing request gives back a node that it bought."""
        return self.cause is Cause.CYCLED and self.cycle is None

    @property
    def activity(self) -> Activity:
        return self.cause.activity


class Approval(Value, frozen=True):
    """The planner's approval of a drain. Without a current one, nothing is evicted or ended."""

    # It expires, so that a drain stops when the planner is down or its view is stale.
    expires_at: float
    # UIDs of the pods that may be evicted now. DaemonSet and static pods need no approval.
    # Any other pod on the node holds the retirement up, until it leaves or is approved.
    approved: tuple[str, ...] = ()
    # Why the retirement must be undone. Empty if it goes on.
    abort_reason: str = field(default="", name="objection")
    # The Deployments whose rollouts are to be restarted, so that their successors start first.
    restarts: tuple[str, ...] = ()
    # What the pods that are not approved waited for, when the approval was written.
    waits_for: str = ""


class RetirementMark(Value, frozen=True):
    """Written to the Node before acting: all that is needed to finish or undo."""

    version: int
    action: str
    intent: Retire
    tainted_at: float
    # False if the node was cordoned already, or we left it uncordoned.
    cordoned_by_us: bool
    # The cloud may have been asked to terminate the machine. This is undone only when every
    # attempt is known to have been refused.
    terminating: bool = False
    # A request's preliminaries are under way, and no pod may go yet.
    preparing: bool = False
    checks_passed: int = 0
    # When the next pre-termination check was triggered, if it was.
    triggered_at: float | None = None
    # What the retirement put on the Node besides this mark, its taint and the cordon. A release
    # lists whatever it adds here, by key, so that an older one can take it off.
    added_taints: tuple[str, ...] = ()
    added_labels: tuple[str, ...] = ()
    added_annotations: tuple[str, ...] = ()
    # Raised before an attempt to terminate, as far as 2. Release 0.1.0 neither counts nor keeps it.
    termination_attempts: int = 0
    # By Deployment: what its template's `RESTART_MARKER` was, before this retirement restarted it.
    restarted: dict[str, str] = {}

    @property
    def restart_token(self) -> str:
        """The value of `RESTART_MARKER`. It stays the same when another action adopts the mark."""
        return f"{self.intent.node}@{self.tainted_at:.0f}"

    def belongs_to(self, action_id: str, intent: Retire) -> bool:
        return self.action == action_id


class NewerMark(RetirementMark, frozen=True):
    """What every release can read of a mark: enough to undo, or to finish what is past undoing."""

    def belongs_to(self, action_id: str, intent: Retire) -> bool:
        """It is never rewritten, so after an adoption it still names the action that was lost."""
        return self.action in (action_id, intent.adopts)


class _LastingCycle(Value, frozen=True):
    request: str
    request_uid: str
    detached: bool = False


class _LastingIntent(Value, frozen=True):
    node: str
    node_uid: str
    provider_id: str
    group: str
    cycle: _LastingCycle | None = None


class _LastingMark(Value, frozen=True):
    """No version of the mark may rename these fields, drop them or change what they mean."""

    version: int
    action: str
    intent: _LastingIntent
    tainted_at: float
    cordoned_by_us: bool
    terminating: bool = False
    added_taints: tuple[str, ...] = ()
    added_labels: tuple[str, ...] = ()
    added_annotations: tuple[str, ...] = ()


def retirement_mark(node: Node) -> RetirementMark | None:
    """None also for a damaged mark, which is someone else's to remove."""
    text = node.annotations.get(RETIREMENT_MARK)
    if text is None:
        return None
    with suppress(UnreadableFormat):
        try:
            return read_versioned(text, RetirementMark, "its mark", MARK_VERSION)
        except NewerFormat as error:
            return _newer_mark(read_json(text, _LastingMark, "its mark"), str(error))
    return None


def _newer_mark(lasting: _LastingMark, why: str) -> NewerMark:
    cycle = lasting.intent.cycle
    rules = CycleRules(**asdict(cycle), settings=CycleSettings(DRAIN)) if cycle else None
    cause = Cause.CYCLED if cycle else Cause.UNDERUSED
    intent, mark = asdict(lasting.intent), asdict(lasting)
    intent.update(cycle=rules, cause=cause, message=why)
    mark.update(intent=Retire(**intent))
    return NewerMark(**mark)
