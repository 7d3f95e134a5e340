"""Pausing and resuming. Whoever holds Kubernetes credentials writes the ConfigMap itself."""

from nodeherd.kube.cluster import Cluster
from nodeherd.model.base import Answer
from nodeherd.model.errors import BadInput
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pause_changes import PauseWork, ResumeWork, change_pauses
from nodeherd.model.pauses import Activity, Pause, read_pauses
from nodeherd.model.plans import Scope
from nodeherd.operations.installation import Installation
from nodeherd.runtime.flags import unknown_name
from nodeherd.store.verdicts import read_overview

LONGEST_REASON = 500
_A_YEAR = 365 * 86_400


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
    if lasting is not None and lasting > _A_YEAR:
        raise BadInput("--for has a limit of a year; without it, a pause lasts until it is lifted")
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
    return installation.have_done(change, by=by)


def pause_items(config: dict[str, str], now: float) -> tuple[PauseItem, ...]:
    return tuple(
        PauseItem(pause.activity, pause.group, pause.reason, pause.by, pause.since, pause.until)
        for pause in read_pauses(config, now).values()
    )
