"""The whole installation at a glance."""

from collections.abc import Iterator

from msgspec.structs import asdict

from nodeherd.model.actions import (
    TERMINATED,
    TERMINATION_REFUSED,
    Action,
    Outcome,
    RemoveUnregistered,
    describe,
)
from nodeherd.model.base import Answer
from nodeherd.model.errors import UnreadableFormat
from nodeherd.model.history import is_routine
from nodeherd.model.ledger import LedgerView
from nodeherd.model.plans import LIVE_SCOPES, Scope
from nodeherd.model.pod_verdicts import GroupVerdict
from nodeherd.model.retirement import Retire
from nodeherd.operations.installation import Installation
from nodeherd.operations.pauses import PauseItem, pause_items
from nodeherd.store.epoch import EpochEnded, format_mismatch, read_fresh_at
from nodeherd.store.ledger import Ledger
from nodeherd.store.progress import Progress, read_progress
from nodeherd.store.queues import queue_depths
from nodeherd.store.sweeps import read_last_sweeps
from nodeherd.store.verdicts import (
    CycleStatus,
    OutdatedNodes,
    Overview,
    Tally,
    read_last_purchase,
    read_overview,
)

# A planner plans at least every ten seconds, and a watcher vouches for its view every second.
STALE_AFTER = 30.0


class GroupStatus(Answer, frozen=True):
    """The public form of a `GroupVerdict`, whose stored names and omissions differ."""

    group: str
    min_size: int
    max_size: int
    target_size: int
    ready: int
    unready: int
    on_their_way: int
    # Of all the machines that its target counts, or of its prepaid ones if those are more.
    cost_per_hour: float
    held_back: str


class CostStatus(Answer, frozen=True):
    per_hour: float
    estimated: bool
    # What the latest purchase would have saved without `--expander`.
    cheapest_mix_saving_per_hour: float = 0.0
    # What the recommended settings would save. None if the cluster is too large to work it out.
    recommended_saving_per_hour: float | None = 0.0


class ActionStatus(Answer, frozen=True):
    id: str
    summary: str
    message: str
    requested_by: str
    since: float


class SweepStatus(Answer, frozen=True):
    server: str
    at: float
    counts: dict[str, int]
    held_back: str
    problem: str


class ServiceStatus(Answer, frozen=True):
    service: str
    process: str
    release: str
    dry_run: bool
    # running, unready, silent or stopped
    state: str
    progress_at: float | None
    problems: tuple[str, ...]


class Status(Answer, frozen=True):
    cluster: str
    at: float
    dry_run: bool
    # What a person should know first, as sentences.
    warnings: tuple[str, ...]
    pauses: tuple[PauseItem, ...]
    groups: tuple[GroupStatus, ...]
    cost: CostStatus
    pending_pods: tuple[Tally, ...]
    nodes: tuple[Tally, ...]
    actions: tuple[ActionStatus, ...]
    # Those that have not succeeded.
    cycles: tuple[CycleStatus, ...]
    janitor: tuple[SweepStatus, ...]
    queues: dict[str, int]
    services: tuple[ServiceStatus, ...]
    outdated: tuple[OutdatedNodes, ...] = ()


def status(installation: Installation, pauses: dict[str, str] | None = None) -> Status:
    """`pauses` is their ConfigMap, from a caller that can read it. Else the planner's copy."""
    store, now = installation.store, installation.clock()
    overviews = {scope: found for scope in LIVE_SCOPES if (found := read_overview(store, scope))}
    grow, disrupt = (overviews.get(scope) or Overview(0.0) for scope in LIVE_SCOPES)
    if pauses is None:
        pauses = max(grow, disrupt, key=lambda overview: overview.at).pauses
    progress, fresh_at = read_progress(store), read_fresh_at(store)
    groups = tuple(map(_group, grow.groups))
    return Status(
        installation.cluster_name,
        now,
        any(one.dry_run for one in progress if one.is_running(now)),
        tuple(_warnings(installation, progress, overviews, fresh_at)),
        pause_items(pauses, now),
        groups,
        CostStatus(
            round(sum(group.cost_per_hour for group in groups), 6),
            any(one.target_size and one.price and one.price.estimated for one in grow.groups),
            _cheapest_mix_saving(installation),
            disrupt.recommended_saving,
        ),
        grow.tallies,
        disrupt.tallies,
        tuple(map(action_status, open_actions(installation))),
        disrupt.cycles,
        tuple(
            SweepStatus(last.server, last.at, last.counts, last.held_back, last.problem)
            for last in read_last_sweeps(store, now)
        ),
        queue_depths(store),
        tuple(_service(one, fresh_at, now) for one in progress),
        disrupt.outdated,
    )


def open_actions(installation: Installation) -> list[Action]:
    """Oldest first. Routine writes are left out, unless they are failing."""
    actions = _read_ledger(installation).actions
    worth_showing = (one for one in actions if one.failures or not is_routine(one.intent))
    return sorted(worth_showing, key=lambda action: action.created_at)


def action_status(action: Action) -> ActionStatus:
    return ActionStatus(
        action.id, describe(action.intent), action.message, action.requested_by, action.created_at
    )


def _cheapest_mix_saving(installation: Installation) -> float:
    cost = read_last_purchase(installation.store, Scope.GROW)
    if cost is None or cost.cheapest_mix_per_hour is None:
        return 0.0
    return round(cost.added_per_hour - cost.cheapest_mix_per_hour, 6)


def _group(verdict: GroupVerdict) -> GroupStatus:
    fields = asdict(verdict)
    price, paid_for = fields.pop("price"), max(verdict.target_size, fields.pop("prepaid"))
    cost = round(paid_for * price.per_hour, 6) if price else 0.0
    return GroupStatus(**fields, cost_per_hour=cost)


def _service(progress: Progress, fresh_at: float | None, now: float) -> ServiceStatus:
    if progress.is_running(now):
        state = "unready" if progress.problems else "running"
    else:
        state = "stopped" if progress.stopped else "silent"
    # The watcher runs no tasks. Its progress is a view that stays fresh.
    watches = progress.service == "watcher" and progress.is_running(now)
    return ServiceStatus(
        progress.service,
        progress.process,
        progress.release,
        progress.dry_run,
        state,
        fresh_at if watches else progress.worked_at,
        progress.problems,
    )


def _warnings(
    installation: Installation,
    progress: list[Progress],
    overviews: dict[Scope, Overview],
    fresh_at: float | None,
) -> Iterator[str]:
    now = installation.clock()
    running = {one.service for one in progress if one.is_running(now)}
    if not progress:
        yield f"no service of cluster {installation.cluster_name} has run on this Redis"
    for service in sorted({one.service for one in progress} - running):
        yield f"no {service} is running"
    if mismatch := format_mismatch(installation.store):
        yield str(mismatch)
    if overviews and (fresh_at is None or now - fresh_at > STALE_AFTER):
        yield "the view of the cluster is stale, so nothing is removed"
    for scope, overview in overviews.items():
        if now - overview.at > STALE_AFTER:
            yield f"the {scope} planner has stopped, so its verdicts may be out of date"
    yield from dict.fromkeys(line for one in overviews.values() for line in one.obstacles)
    yield from _refused_terminations(_read_ledger(installation))


def _refused_terminations(ledger: LedgerView) -> Iterator[str]:
    """One line for each group whose latest attempt to terminate a machine was refused."""
    refusals: dict[str, str] = {}
    for action in (*sorted(ledger.ended, key=lambda one: one.ended_at or 0.0), *ledger.actions):
        if isinstance(intent := action.intent, Retire | RemoveUnregistered):
            removed = isinstance(intent, RemoveUnregistered) and action.outcome is Outcome.DONE
            if removed or TERMINATED in action.stages:
                refusals.pop(intent.group, None)
            elif TERMINATION_REFUSED in action.stages and action.refusal:
                refusals[intent.group] = action.refusal
    return (f"group {group} cannot shrink: {why}" for group, why in sorted(refusals.items()))


def _read_ledger(installation: Installation) -> LedgerView:
    try:
        return Ledger(installation.store).read(installation.clock()).view
    except (EpochEnded, UnreadableFormat):
        return LedgerView()
