"""Running again what failed, and computing a recorded plan again."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from nodeherd.model.actions import Outcome
from nodeherd.model.errors import BadInput, NotFound, Refused
from nodeherd.model.history import JOB_PREFIX, Entry, Kind
from nodeherd.model.replays import Replay, ReplayOutcome
from nodeherd.model.wakeups import Task
from nodeherd.operations.history import HistoryItem, history
from nodeherd.operations.installation import Installation
from nodeherd.store.history import History
from nodeherd.store.ledger import Ledger
from nodeherd.store.queues import REPLAY_QUEUE
from nodeherd.store.requests import Request

# A drain may take far longer. It goes on, and the answer says that it has started.
_WAIT_FOR_ACTION = 10.0


def replay(
    installation: Installation, entry_id: str, *, by: str, flags: Sequence[str] = ()
) -> Replay:
    """`flags` are policy flags for a plan, as `--name=value`. A refusal is an outcome."""
    entry = find_entry(installation, entry_id)
    if flags and entry.kind is not Kind.PLAN:
        raise BadInput(f"{flags[0]}: policy flags are for plans, and {entry_id} is none")
    request = Request(by, entry_id, tuple(flags))
    try:
        if entry.kind is Kind.PLAN:
            return installation.ask(REPLAY_QUEUE, Task.REPLAY, request, Replay)
        if earlier := already_replayed(History(installation.store), entry):
            return earlier
        return _run_again(installation, entry, request)
    except Refused as error:
        return Replay(entry_id, entry.kind, ReplayOutcome.REFUSED, str(error))


def failures(installation: Installation, since: float) -> list[HistoryItem]:
    """What a bulk replay would take, oldest first. `since` is a duration."""
    failed = history(installation, since=since, failed=True)
    return [item for item in reversed(failed) if not item.replayed_by]


def find_entry(installation: Installation, entry_id: str) -> Entry:
    if entry := History(installation.store).find(entry_id):
        return entry
    if entry_id.startswith(JOB_PREFIX):
        # The archive is in Resque's Redis, and outlives our history.
        return Entry(entry_id, Kind.ACTION, installation.clock(), "a Resque job")
    raise NotFound(f"{entry_id} is not in the history of cluster {installation.cluster_name}")


def already_replayed(entries: History, entry: Entry) -> Replay | None:
    by = entries.replayers([entry.id]).get(entry.id)
    message = f"{by} has replayed it already, so nothing was done"
    return Replay(entry.id, entry.kind, ReplayOutcome.ALREADY_REPLAYED, message) if by else None


def once(entries: History, entry: Entry, by: str, run: Callable[[], Replay]) -> Replay:
    """A refused replay may be tried again. One that may have begun may not."""
    if not entries.claim_replay(entry.id, by):
        if earlier := already_replayed(entries, entry):
            return earlier
        raise Refused("someone else was replaying it just now")
    try:
        return run()
    except Refused:
        entries.give_back_replay(entry.id)
        raise


def _run_again(installation: Installation, entry: Entry, request: Request) -> Replay:
    if entry.is_job:
        return installation.ask("janitor", Task.REPLAY_JOB, request, Replay)
    if entry.outcome is not Outcome.FAILED:
        raise Refused("it did not fail, so there is nothing to run again")
    if entry.kind is Kind.TASK:
        entries = History(installation.store)
        return once(entries, entry, request.by, lambda: _wake_again(installation, entry))
    return _see_to_its_end(
        installation, installation.ask(REPLAY_QUEUE, Task.REPLAY, request, Replay)
    )


def _wake_again(installation: Installation, entry: Entry) -> Replay:
    """A task only names a thing, and its worker looks at the present world."""
    wakeup = entry.wakeup
    if wakeup is None:
        raise Refused("it answered a command; give that command again")
    if wakeup.task is Task.STEP and not Ledger(installation.store).is_open(wakeup.subject):
        raise Refused(f"action {wakeup.subject} has ended since")
    installation.wake(wakeup)
    return Replay(entry.id, entry.kind, ReplayOutcome.STARTED, f"queued {wakeup} again")


def _see_to_its_end(installation: Installation, started: Replay) -> Replay:
    if started.outcome is not ReplayOutcome.STARTED:
        return started
    entries = History(installation.store)
    ended = installation.wait_for(lambda: entries.find(started.action), _WAIT_FOR_ACTION)
    if ended is None:
        return started
    if ended.outcome is Outcome.DONE:
        return replace(started, outcome=ReplayOutcome.DONE, message=ended.message)
    message = f"tried again as {ended.id}, in vain: {ended.message}"
    return replace(started, outcome=ReplayOutcome.FAILED, message=message)
