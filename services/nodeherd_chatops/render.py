"""Answers as messages: short lines, since a phone has no room for a table."""

from collections.abc import Iterator, Sequence

from nodeherd.model.cycling import CycleRequest, NewRequest
from nodeherd.model.durations import format_duration
from nodeherd.model.pause_changes import extent
from nodeherd.model.replays import Replay
from nodeherd.model.words import first_few
from nodeherd.operations.history import HistoryItem
from nodeherd.operations.status import GroupStatus, Status
from nodeherd.operations.why import Why
from nodeherd_chatops.messages import Message

_MOST_LISTED = 12


def status_message(status: Status) -> Message:
    now = status.at
    lines = [
        *_part("Warnings", status.warnings),
        *_part(
            "Paused",
            [
                f"{extent(one.activity, one.group)}, by {one.by or 'nobody known'}"
                + (f", for {_span(now, one.until)} more" if one.until else "")
                + (one.reason and f": {one.reason}")
                for one in status.pauses
            ],
        ),
        *_part(
            "Pending pods",
            [
                f"{t.count} {t.reason}, such as {t.example}: {t.message}"
                for t in status.pending_pods
            ],
        ),
        *_part(
            "Under way",
            [
                f"{one.summary} ({_span(one.since, now)}){one.message and f': {one.message}'}"
                for one in status.actions
            ],
        ),
        *_part(
            "Cycles",
            [
                f"{c.request}: {c.phase}, {c.cycled} of {c.nodes}; {c.message}"
                for c in status.cycles
            ],
        ),
        *_part("Groups", [_group(group) for group in status.groups]),
        *_part("Out of date", [f"{o.count} of {o.group}: {o.message}" for o in status.outdated]),
        *_part(
            "Janitor",
            [
                f"{one.server}: swept {_span(one.at, now)} ago; "
                + (one.problem or one.held_back or f"{one.counts.get('requeued', 0)} requeued")
                for one in status.janitor
            ],
        ),
        *_part("Queues", [f"{name}: {n} waiting" for name, n in status.queues.items() if n]),
        *_part(
            "Services",
            ["; ".join((f"{one.service}: {one.state}", *one.problems)) for one in status.services],
        ),
        *_part("Settings that differ from their defaults", status.settings),
    ]
    nodes = sum(group.ready for group in status.groups)
    pending = sum(tally.count for tally in status.pending_pods)
    cost = f"{'about ' if status.cost.estimated else ''}${status.cost.per_hour:,.2f} an hour"
    dry_run = "; this is a dry run" if status.dry_run else ""
    return Message(f"ready nodes: {nodes}; pending pods: {pending}; {cost}{dry_run}", lines)


def why_message(why: Why, now: float) -> Message:
    lines = [why.message, *why.details]
    if why.outdated:
        lines.append(f"It is out of date: {why.outdated}")
    if why.stale:
        lines.append(f"That was {_span(why.at, now)} ago, and there has been no plan since.")
    if why.remedy:
        lines.append(f"What would change it: {why.remedy}")
    if why.until and why.until > now:
        lines.append(f"It changes by itself in {_span(now, why.until)}.")
    lines += _part("Blocked by", [why.blocker, *why.other_blockers] if why.blocker else [])
    lines += _part("Groups", [f"{group}: {cause}" for group, cause in why.causes.items()])
    lines += _part("Its pods go", [f"{pod} to {node}" for pod, node in why.moves.items()])
    return Message(f"{why.subject}: {why.outcome} ({why.reason})", lines)


def history_message(items: Sequence[HistoryItem], now: float) -> Message:
    lines = [line for item in items for line in history_lines(item, now)]
    return Message("history, newest first" if items else "history has nothing of that kind", lines)


def history_lines(item: HistoryItem, now: float) -> Iterator[str]:
    replayed = item.replayed_by and f", replayed by {item.replayed_by}"
    yield (
        f"{item.id}  {item.kind}, {item.outcome} {_span(item.at, now)} ago, "
        f"for {item.requested_by}{replayed}"
    )
    price = item.price_in_words and f", {item.price_in_words} an hour"
    yield f"  {item.summary_and_purpose}{price}{item.message and f': {item.message}'}"


def replay_lines(replay: Replay) -> Iterator[str]:
    yield f"{replay.id} {replay.outcome}: {replay.message}"
    if costs := replay.costs_in_words:
        yield f"  {costs}"
    for difference in replay.differences:
        yield f"  {difference.subject}: then {difference.then}; now {difference.now}"
    if replay.more_differences:
        yield f"  and {replay.more_differences} more differences"


def draft_line(request: NewRequest) -> str:
    spec, settings = request.spec, request.spec.cycle_settings
    nodes = ", ".join(spec.node_names) or "every node"
    pace = f"{settings.concurrency} at a time" if settings.concurrency > 0 else "all at once"
    return f"{request.name}: {settings.method}, {pace}, in {', '.join(spec.groups)}: {nodes}"


def cycle_message(request: CycleRequest, *, deleted: bool = False) -> Message:
    standing = request.standing
    phase = "deleted" if deleted else standing.phase or "new"
    count = f", {standing.cycled} of {len(standing.nodes)} nodes replaced" if standing.nodes else ""
    lines = [
        f"{request.spec.cycle_settings.method} in {', '.join(request.spec.groups)}",
        *filter(None, [standing.message]),
        *_part(
            "Now",
            [
                f"{new.old.name}: {new.report.phase if new.report else 'awaits its replacement'}"
                for new in request.replacements
                if not (deleted or standing.phase.is_final)
            ],
        ),
    ]
    return Message(f"cycle {request.key}: {phase}{count}", lines)


def _group(group: GroupStatus) -> str:
    notes = [
        f"{group.group}: {group.ready} of {group.target_size} ready",
        f"{group.unready} unready" if group.unready else "",
        f"{group.on_their_way} on their way" if group.on_their_way else "",
        f"size {group.min_size}-{group.max_size}",
        group.held_back,
    ]
    return ", ".join(filter(None, notes))


def _part(heading: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield heading
        yield from (f"  {line}" for line in first_few(lines, _MOST_LISTED))


def _span(start: float, end: float) -> str:
    return format_duration(max(round(end - start), 0))
