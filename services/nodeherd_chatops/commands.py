"""What a person can ask for in chat."""

from nodeherd.model.base import Tagged
from nodeherd.model.cycling import NewRequest
from nodeherd.model.history import Kind
from nodeherd.model.pauses import Activity


class Help(Tagged, frozen=True):
    pass


class ShowStatus(Tagged, frozen=True):
    pass


class ShowWhy(Tagged, frozen=True):
    subject: str


class ShowHistory(Tagged, frozen=True):
    limit: int
    since: float | None = None
    kind: Kind | None = None
    failed: bool = False
    matching: str = ""


class ReplayOne(Tagged, frozen=True):
    id: str


class ReplayFailed(Tagged, frozen=True):
    since: float


class Cycle(Tagged, frozen=True):
    node_groups: tuple[str, ...]
    nodes: tuple[str, ...] = ()
    concurrency: int | None = None


class CancelCycle(Tagged, frozen=True):
    name: str


class RetryCycle(Tagged, frozen=True):
    name: str


class Sweep(Tagged, frozen=True):
    pass


class Pause(Tagged, frozen=True):
    activity: Activity | None = None
    group: str = ""
    reason: str = ""
    lasting: float | None = None


class Resume(Tagged, frozen=True):
    activity: Activity | None = None
    group: str = ""


Question = Help | ShowStatus | ShowWhy | ShowHistory
# These need an allow-listed user.
Order = ReplayOne | ReplayFailed | Cycle | CancelCycle | RetryCycle | Sweep | Pause | Resume


class Proposal(Tagged, frozen=True):
    """Exactly what a person was shown, and what their confirmation carries out."""

    user: str
    replays: tuple[str, ...] = ()
    cycles: tuple[NewRequest, ...] = ()
