"""Reading history, and following it."""

from collections.abc import Iterator
from itertools import islice, takewhile

from msgspec.structs import astuple

from nodeherd.model.actions import Outcome
from nodeherd.model.base import Answer
from nodeherd.model.history import Entry, Kind, Topic
from nodeherd.operations.installation import Installation
from nodeherd.store.history import History
from nodeherd.store.history_inputs import PlanInputs


class HistoryItem(Answer, frozen=True):
    id: str
    kind: Kind
    at: float
    outcome: Outcome
    summary: str
    message: str
    requested_by: str
    topic: Topic | None
    decision: str
    # Who has run it again. Empty if nobody has.
    replayed_by: str
    # For a plan: whether it can no longer be replayed.
    input_expired: bool
    # For purchases and removals, and the plans that hold them. A saving is negative.
    price_per_hour: float | None = None
    price_estimated: bool = False
    purpose: str = ""

    @property
    def summary_and_purpose(self) -> str:
        """A removal's summary gives its purpose already."""
        unsaid = [one for one in self.purpose.split("; ") if one not in self.summary]
        return f"{self.summary} ({'; '.join(unsaid)})" if unsaid else self.summary

    @property
    def price_in_words(self) -> str:
        if self.price_per_hour is None:
            return ""
        sign = "-" if self.price_per_hour < 0 else "+"
        return f"{'about ' * self.price_estimated}{sign}${abs(self.price_per_hour):,.3f}"


def history(
    installation: Installation,
    *,
    limit: int | None = None,
    since: float | None = None,
    kind: Kind | None = None,
    failed: bool = False,
    matching: str = "",
    routine: bool = True,
) -> list[HistoryItem]:
    """Newest first. `since` is a duration, and `matching` is text that an entry must hold.

    Without `routine`, the plans that only let drains go on are left out.
    """
    entries = (
        entry
        for entry in recent_entries(installation, since)
        if kind in (None, entry.kind)
        and (not failed or entry.outcome is Outcome.FAILED)
        and (routine or not entry.routine)
        and matching in _searched_text(entry)
    )
    # A quick action can end before its plan has been recorded.
    return items_of(installation, sorted(islice(entries, limit), key=lambda entry: -entry.at))


def _searched_text(entry: Entry) -> str:
    purpose = entry.bill_change.purpose if entry.bill_change else ""
    return f"{entry.id} {entry.decision} {entry.summary} {entry.message} {purpose}"


def follow(installation: Installation, cursor: str | None) -> tuple[str, list[HistoryItem]]:
    """What was added after `cursor`, oldest first, and the next cursor. None starts from now."""
    entries = History(installation.store)
    if cursor is None:
        return entries.end(), []
    found = entries.after(cursor)
    return found[-1][0] if found else cursor, items_of(installation, [one for _, one in found])


def recent_entries(installation: Installation, since: float | None) -> Iterator[Entry]:
    entries = History(installation.store).newest_first()
    if since is None:
        return entries
    oldest = installation.clock() - since
    return takewhile(lambda entry: entry.at >= oldest, entries)


def items_of(installation: Installation, entries: list[Entry]) -> list[HistoryItem]:
    may_be_replayed = [e.id for e in entries if e.outcome is Outcome.FAILED or e.is_job]
    replayed = History(installation.store).replayers(may_be_replayed)
    plans = [entry.id for entry in entries if entry.kind is Kind.PLAN]
    expired = PlanInputs(installation.store).expired(plans)
    return [
        HistoryItem(
            entry.id,
            entry.kind,
            entry.at,
            entry.outcome,
            entry.summary,
            entry.message,
            entry.requested_by,
            entry.topic,
            entry.decision,
            replayed.get(entry.id, ""),
            entry.id in expired,
            *(astuple(entry.bill_change) if entry.bill_change else ()),
        )
        for entry in entries
    ]
