"""The whole installation at a glance."""

from msgspec.structs import asdict

from nodeherd.model.actions import Action, describe
from nodeherd.model.base import Answer
from nodeherd.model.plans import LIVE_SCOPES, Scope
from nodeherd.model.pod_verdicts import GroupVerdict
from nodeherd.operations.installation import Installation, open_actions
from nodeherd.operations.pauses import PauseItem, pause_items
from nodeherd.operations.refused_writes import refused_writes
from nodeherd.operations.reports import Reports
from nodeherd.store.progress import Progress
from nodeherd.store.queues import queue_depths
from nodeherd.store.sweeps import read_last_sweeps
from nodeherd.store.verdicts import CycleStatus, OutdatedNodes, Overview, Tally, read_last_purchase

_AN_HOUR = 3600.0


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
    # Those of the running services that differ from their defaults, each as `--name=value`.
    settings: tuple[str, ...] = ()


def status(installation: Installation, pauses: dict[str, str] | None = None) -> Status:
    """`pauses` is their ConfigMap, from a caller that can read it. Else the planner's copy."""
    reports, ledger = Reports(installation), installation.ledger()
    store, now = installation.store, reports.at
    grow, disrupt = (reports.overviews.get(scope) or Overview(0.0) for scope in LIVE_SCOPES)
    if pauses is None:
        pauses = max(grow, disrupt, key=lambda overview: overview.at).pauses
    groups = tuple(map(_group, grow.groups))
    findings = *reports.warnings, *refused_writes(installation, ledger, _AN_HOUR)
    return Status(
        installation.cluster_name,
        now,
        reports.dry_run,
        tuple(one.message for one in findings),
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
        tuple(map(action_status, open_actions(ledger))),
        disrupt.cycles,
        tuple(
            SweepStatus(last.server, last.at, last.counts, last.held_back, last.problem)
            for last in read_last_sweeps(store, now)
        ),
        queue_depths(store),
        tuple(_service(one, reports.fresh_at, now) for one in reports.progress),
        disrupt.outdated,
        tuple(dict.fromkeys(flag for one in reports.running for flag in one.settings)),
    )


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
    del fields["remedy"], fields["until"]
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
