"""The answers of `why`, `history` and `replay`, for people."""

from collections.abc import Sequence
from datetime import datetime

from nodeherd.model.durations import format_duration
from nodeherd.model.replays import Replay, ReplayOutcome
from nodeherd.model.words import first_few
from nodeherd.operations.history import HistoryItem
from nodeherd.operations.why import Why
from nodeherd_cli.render.tables import Cell, paragraph, table

_MOST_MOVES = 20


def relative(moment: float | None, now: float) -> str:
    if moment is None:
        return "-"
    seconds = round(abs(moment - now))
    # Seconds matter only for what is near.
    span = format_duration(seconds if seconds < 600 else round(seconds / 60) * 60)
    return f"in {span}" if moment > now + 1 else f"{span} ago"


def local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().strftime("%b %d %H:%M:%S")


def why_table(why: Why, now: float) -> str:
    moves = [f"{pod} to {node}" for pod, node in why.moves.items()]
    rows: dict[str, Cell] = {
        "Because": "" if why.causes else why.message,
        "Groups": [f"{group}: {cause}" for group, cause in why.causes.items()],
        "Also": list(why.details),
        "Group": why.group,
        "Node": why.node,
        "Blocked by": [why.blocker, *why.other_blockers] if why.blocker else "",
        "Out of date": why.outdated,
        "Moves": first_few(moves, _MOST_MOVES),
        "Action": why.action,
        "To change it": why.remedy,
        "Until": f"{local_time(why.until)}, {relative(why.until, now)}" if why.until else "",
        "Decided": relative(why.at, now) + ", and the planner has stopped since" * why.stale,
    }
    kind, _, name = why.subject.partition("/")
    heads = [kind.capitalize(), name]
    verdict: Sequence[Cell] = ("Verdict", f"{why.outcome} ({why.reason})")
    return table(heads, [verdict, *((head, cell) for head, cell in rows.items() if cell)])


def history_table(items: Sequence[HistoryItem]) -> str:
    if not items:
        return "History holds nothing of the kind."
    return table(
        ["TIME", "ID", "KIND", "OUTCOME", "BY", "AN HOUR", "WHAT"],
        [
            (
                *(local_time(item.at), item.id, item.kind, item.outcome, item.requested_by),
                *(item.price_in_words, _what(item)),
            )
            for item in items
        ],
    )


def _what(item: HistoryItem) -> str:
    cause = f": {item.message}" if item.message and item.outcome in ("failed", "undone") else ""
    replayed = f" (replayed by {item.replayed_by})" if item.replayed_by else ""
    return item.summary_and_purpose + cause + replayed + " (input expired)" * item.input_expired


def replay_table(replay: Replay) -> str:
    if replay.outcome is not ReplayOutcome.COMPUTED:
        return paragraph(f"{replay.id}: {replay.outcome}: {replay.message}")
    releases = f"Decided by release {replay.decided_by}, and replayed by {replay.replayed_by}."
    parts = [paragraph(f"{replay}. {releases}")]
    if costs := replay.costs_in_words:
        parts.append(paragraph(costs))
    if replay.differences:
        rows = [(one.subject, one.then, one.now) for one in replay.differences]
        parts.append(table(["SUBJECT", "THEN", "NOW"], rows))
    if replay.more_differences:
        parts.append(f"And {replay.more_differences} more.")
    return "\n\n".join(parts)


def replays_table(replays: Sequence[Replay]) -> str:
    if not replays:
        return "Nothing has failed in that time, or all of it has been replayed."
    return table(["ID", "OUTCOME", ""], [(one.id, one.outcome, one.message) for one in replays])
