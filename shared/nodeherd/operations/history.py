"""Reading history, and following it."""

from collections.abc import Iterator
from itertools import islice, takewhile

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


def history(
    installation: Installation,
    *,
    limit: int | None = None,
    since: float | None = None,
    kind: Kind | None = None,
    failed: bool = False,
    matching: str = "",
) -> list[HistoryItem]:
    """Newest first. `since` is a duration, and `matching` is text that an entry must hold."""
    entries = (
        entry
        for entry in recent_entries(installation, since)
        if kind in (None, entry.kind)
        and (not failed or entry.outcome is Outcome.FAILED)
        and matching in f"{entry.id} {entry.decision} {entry.summary} {entry.message}"
    )
    # A quick action can end before its plan has been recorded.
    return items_of(installation, sorted(islice(entries, limit), key=lambda entry: -entry.at))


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
        )
        for entry in entries
    ]
