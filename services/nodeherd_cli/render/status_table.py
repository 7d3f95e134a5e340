"""`nodeherd status` for people. A part with nothing to say is left out."""

from collections.abc import Sequence

from nodeherd.model.pause_changes import extent
from nodeherd.operations.pauses import PauseItem
from nodeherd.operations.status import Status, SweepStatus
from nodeherd.store.verdicts import Tally
from nodeherd_cli.render.answers import relative
from nodeherd_cli.render.tables import Cell, paragraph, table
from nodeherd_cli.render.text import about, counted, hourly, monthly, on_recommended


def status_table(status: Status) -> str:
    now = status.at
    parts = [
        "\n".join(map(paragraph, [_headline(status), *(f"Warning: {w}" for w in status.warnings)])),
        pauses_table(status.pauses, now),
        _groups(status),
        _cheapest_mix(status),
        paragraph(on_recommended(status.cost.recommended_saving_per_hour)),
        _tallies("PENDING PODS", status.pending_pods),
        _tallies("NODES", status.nodes),
        _part(
            ["OUT OF DATE", "GROUP", "FOR EXAMPLE"],
            [(f"{o.count:,}", o.group, f"{o.example}: {o.message}") for o in status.outdated],
        ),
        _part(
            ["UNDER WAY", "STARTED", "BY", "WHAT", "NOW"],
            [
                (one.id, relative(one.since, now), one.requested_by, one.summary, one.message)
                for one in status.actions
            ],
        ),
        _part(
            ["CYCLE", "PHASE", "NODES", ""],
            [(c.request, c.phase, f"{c.cycled} of {c.nodes}", c.message) for c in status.cycles],
        ),
        _part(
            ["JANITOR", "SWEPT", "RESULT"],
            [(one.server, relative(one.at, now), _swept(one)) for one in status.janitor],
        ),
        _services(status),
        _part(["SETTINGS THAT DIFFER FROM THEIR DEFAULTS"], [[one] for one in status.settings]),
    ]
    return "\n\n".join(filter(None, parts))


def pauses_table(pauses: Sequence[PauseItem], now: float) -> str:
    return _part(
        ["PAUSED", "BY", "SINCE", "ENDS", "REASON"],
        [
            (
                extent(pause.activity, pause.group),
                pause.by,
                relative(pause.since or None, now),
                relative(pause.until, now),
                pause.reason,
            )
            for pause in pauses
        ],
    )


def _headline(status: Status) -> str:
    name = f"Cluster {status.cluster}{' (dry run)' * status.dry_run}"
    if not status.groups:
        return name
    machines = counted(sum(group.target_size for group in status.groups), "machine")
    pods = counted(sum(tally.count for tally in status.pending_pods), "pending pod")
    per_hour = status.cost.per_hour
    cost = f"{about(status.cost.estimated)}{hourly(per_hour)} an hour ({monthly(per_hour)} a month)"
    return f"{name}: {machines} for {cost}, {pods}"


def _groups(status: Status) -> str:
    return _part(
        ["GROUP", "SIZE", "LIMITS", "READY", "UNREADY", "COMING", "AN HOUR", "HELD BACK"],
        [
            (
                group.group,
                str(group.target_size),
                f"{group.min_size}-{group.max_size}",
                *map(str, (group.ready, group.unready, group.on_their_way)),
                hourly(group.cost_per_hour),
                group.held_back,
            )
            for group in status.groups
        ],
    )


def _cheapest_mix(status: Status) -> str:
    if not (saving := status.cost.cheapest_mix_saving_per_hour):
        return ""
    less = f"{about(status.cost.estimated)}{hourly(saving)} an hour less"
    return paragraph(f"Without --expander, the latest purchase would have cost {less}.")


def _tallies(head: str, tallies: Sequence[Tally]) -> str:
    return _part(
        [head, "OUTCOME", "REASON", "FOR EXAMPLE"],
        [
            (f"{one.count:,}", one.outcome, one.reason, f"{one.example}: {one.message}".strip(": "))
            for one in tallies
        ],
    )


def _swept(sweep: SweepStatus) -> str:
    counts = ", ".join(f"{name} {count}" for name, count in sweep.counts.items() if count)
    return sweep.problem or (counts or "no workers") + (sweep.held_back and f" ({sweep.held_back})")


def _services(status: Status) -> str:
    rows: list[Sequence[Cell]] = [
        (
            one.service,
            one.state,
            relative(one.progress_at, status.at),
            str(status.queues.get(one.service, "-")),
            one.release,
            list(one.problems),
        )
        for one in status.services
    ]
    known = {one.service for one in status.services}
    unserved = [(name, n) for name, n in status.queues.items() if n and name not in known]
    rows += [(name, "absent", "-", str(depth), "", "") for name, depth in unserved]
    return _part(["SERVICE", "STATE", "PROGRESS", "QUEUED", "RELEASE", ""], rows)


def _part(heads: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    return table(heads, rows) if rows else ""
