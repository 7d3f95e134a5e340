"""Cycling with no Kubernetes credentials: the caller reads the mirror, and the actuator writes."""

from nodeherd.model.actions import Outcome
from nodeherd.model.cycling import CycleRequest
from nodeherd.model.cycling_actions import CancelRequest, CreateRequest
from nodeherd.model.errors import BadInput, Refused, Unavailable
from nodeherd.model.records import Records
from nodeherd.operations.installation import Installation
from nodeherd.operations.pauses import new_action_id
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.events import EventReader
from nodeherd.store.history import History
from nodeherd.store.ledger import Ledger, step_of


def mirrored_records(installation: Installation) -> Records:
    """Reads a whole checkpoint, so it is for a person's command and not for polling."""
    seen = EventReader(installation.store).read(None)
    if seen is None or seen.restart is None:
        raise Unavailable("The watcher", "it has published nothing yet")
    for change in seen.changes:
        seen.restart.apply(change)
    return seen.restart


def find_request(records: Records, name: str) -> CycleRequest:
    found = [one for one in records[CycleRequest].values() if name in (one.key, one.name)]
    if len(found) != 1:
        raise BadInput(f"give {name!r} as NAMESPACE/NAME" if found else f"no request is {name!r}")
    return found[0]


def have_done(installation: Installation, write: CreateRequest | CancelRequest, *, by: str) -> str:
    """Returns a sentence once the API server has it."""
    installation.require("actuator")
    action_id = new_action_id()
    try:
        Ledger(installation.store).request(action_id, write, by, installation.clock())
    except EpochEnded as error:
        raise Unavailable("The watcher", "use `nodeherd cycle`, which needs none") from error
    installation.wake(step_of(action_id))
    history = History(installation.store)
    ended = installation.wait_for(lambda: history.find(action_id), installation.patience)
    if ended is None:
        raise Unavailable("The actuator", f"it has yet to answer; see `history` for {action_id}")
    if ended.outcome is not Outcome.DONE:
        raise Refused(ended.message)
    return ended.message
