"""What comes of a replay."""

from enum import StrEnum

from nodeherd.model.base import Answer
from nodeherd.model.history import Kind


class ReplayOutcome(StrEnum):
    # A plan was computed again, which changes nothing.
    COMPUTED = "computed"
    DONE = "done"
    # It is running again, and has not ended yet.
    STARTED = "started"
    FAILED = "failed"
    REFUSED = "refused"
    ALREADY_REPLAYED = "already-replayed"


class Difference(Answer, frozen=True):
    subject: str
    then: str
    now: str


class PlanCost(Answer, frozen=True):
    """Of a plan's purchases, and of its removals."""

    added_per_hour: float
    saved_per_hour: float
    estimated: bool

    def __str__(self) -> str:
        about = "about " * self.estimated
        return f"{about}${self.added_per_hour:,.3f} added and ${self.saved_per_hour:,.3f} saved"


class Replay(Answer, frozen=True):
    id: str
    kind: Kind
    outcome: ReplayOutcome
    message: str
    # For an action: the id of the one that takes its place.
    action: str = ""
    # The rest is for a plan.
    same: bool | None = None
    decided_by: str = ""
    replayed_by: str = ""
    differences: tuple[Difference, ...] = ()
    # How many more there are than `differences` lists.
    more_differences: int = 0
    cost_then: PlanCost | None = None
    cost_now: PlanCost | None = None

    @property
    def costs_in_words(self) -> str:
        if self.cost_then is None or self.cost_now is None:
            return ""
        return f"An hour, then: {self.cost_then}. Now: {self.cost_now}."

    def __str__(self) -> str:
        return f"{self.id}: {self.message}"
