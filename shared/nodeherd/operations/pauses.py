"""Pausing and resuming. Whoever holds Kubernetes credentials writes the ConfigMap itself."""

from nodeherd.kube.cluster import Cluster
from nodeherd.model.actions import Outcome
from nodeherd.model.base import Answer
from nodeherd.model.errors import BadInput, Refused, Unavailable
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pause_changes import PauseWork, ResumeWork, change_pauses
from nodeherd.model.pauses import Activity, Pause, read_pauses
from nodeherd.model.plans import Scope
from nodeherd.operations.installation import Installation
from nodeherd.runtime.flags import unknown_name
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.history import History, new_id
from nodeherd.store.ledger import Ledger, step_of
from nodeherd.store.verdicts import read_overview

LONGEST_REASON = 500


class PauseItem(Answer, frozen=True):
    activity: Activity | None
    group: str
    reason: str
    by: str
    since: float
    until: float | None


def pausing(
    activity: Activity | None = None,
    group: str = "",
    *,
    by: str,
    now: float,
    reason: str = "",
    lasting: float | None = None,
) -> PauseWork:
    if group and activity is Activity.JANITOR:
        raise BadInput("the janitor works on no group, so it can only be paused whole")
    if len(reason) > LONGEST_REASON:
        raise BadInput(f"the reason is longer than the limit of {LONGEST_REASON} characters")
    if lasting is not None and lasting <= 0:
        raise BadInput("a pause must last longer than 0s")
    until = None if lasting is None else now + lasting
    return PauseWork(Pause(1, activity, group, reason, by, now, until))


def check_group(installation: Installation, group: str) -> None:
    """A pause of a mistyped group would stop nothing, and look as if it had."""
    overview = read_overview(installation.store, Scope.GROW) if group else None
    names = [verdict.group for verdict in overview.groups] if overview else []
    if names and group not in names:
        raise BadInput(unknown_name(group, names, "group"))


def write_directly(cluster: Cluster, change: PauseWork | ResumeWork, now: float) -> str:
    """Needs no Redis. Returns a sentence on the result."""
    entries, result = change_pauses(cluster.config(PAUSES_CONFIG), change, now)
    if entries:
        cluster.set_config(PAUSES_CONFIG, entries)
    return result


def have_written(installation: Installation, change: PauseWork | ResumeWork, *, by: str) -> str:
    """Has the actuator write the change, and returns a sentence once it is stored."""
    if isinstance(change, PauseWork):
        check_group(installation, change.pause.group)
    installation.require("actuator")
    action_id = new_id("asked")
    try:
        Ledger(installation.store).request(action_id, change, by, installation.clock())
    except EpochEnded as error:
        raise Unavailable("The watcher", "use the `nodeherd` command, which needs none") from error
    installation.wake(step_of(action_id))
    entries = History(installation.store)
    ended = installation.wait_for(lambda: entries.find(action_id), installation.patience)
    if ended is None:
        raise Unavailable("The actuator", f"it has yet to {change}; use the `nodeherd` command")
    if ended.outcome is not Outcome.DONE:
        raise Refused(f"could not {change}: {ended.message}")
    return ended.message


def pause_items(config: dict[str, str], now: float) -> tuple[PauseItem, ...]:
    return tuple(
        PauseItem(pause.activity, pause.group, pause.reason, pause.by, pause.since, pause.until)
        for pause in read_pauses(config, now).values()
    )
