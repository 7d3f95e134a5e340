"""`nodeherd plan`, for a person: one short table each for groups, pods and nodes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from nodeherd.model.groups import Price
from nodeherd.model.node_verdicts import NodeVerdict
from nodeherd_cli.preview import Preview
from nodeherd_cli.render.plan_summary import headline, pod_rows
from nodeherd_cli.render.tables import Cell, paragraph, table
from nodeherd_cli.render.text import counted, hourly, on_recommended

_MOST_ROWS = 20
# Nodes that stay for one reason are listed one by one up to this many.
_MOST_KEPT_ALIKE = 3


def plan_table(preview: Preview) -> str:
    pods = [(row.name, f"{row.count:,}", row.outcome, row.lines) for row in pod_rows(preview)]
    parts = [
        paragraph(headline(preview)),
        _section(("GROUP", "NODES", "ADD", "REMOVE", "BOUNDS", "PRICE/HOUR"), _groups(preview)),
        _section(("PENDING", "PODS", "OUTCOME", "WHERE, OR WHY NOT"), pods),
        _section(
            ("SPARE ROOM", "REASON", "DETAIL"),
            [(one.buffer, one.reason, one.message) for one in preview.plan.buffers],
        ),
        _section(("REMOVE", "REASON", "DETAIL"), _nodes(preview.removed, _MOST_ROWS)),
        _section(("KEEP", "REASON", "DETAIL"), _nodes(preview.kept, _MOST_KEPT_ALIKE)),
        _footnotes(preview),
        paragraph(on_recommended(preview.recommended_saving)),
    ]
    return "\n\n".join(filter(None, parts))


def _section(heads: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    more = len(rows) - _MOST_ROWS
    rest = f"\n... and {counted(more, 'more row')}; -o json has them all" if more > 0 else ""
    return table(heads, rows[:_MOST_ROWS]) + rest if rows else ""


def _groups(preview: Preview) -> list[Sequence[Cell]]:
    added, removed = preview.added, Counter(node.group for node in preview.removed)
    changing_first = sorted(
        preview.plan.groups, key=lambda group: not (added[group.group] or removed[group.group])
    )
    return [
        (
            group.group,
            str(group.target_size),
            f"+{added[group.group]}" if added[group.group] else "",
            f"-{removed[group.group]}" if removed[group.group] else "",
            f"{group.min_size}-{group.max_size}",
            _price(group.price),
        )
        for group in changing_first
    ]


def _price(price: Price | None) -> str:
    if price is None:
        return ""
    return hourly(price.per_hour) + (" (estimate)" if price.estimated else "")


def _nodes(verdicts: list[NodeVerdict], most_alike: int) -> list[Sequence[Cell]]:
    by_reason = defaultdict(list)
    for verdict in verdicts:
        by_reason[verdict.reason].append(verdict)
    rows: list[Sequence[Cell]] = []
    for reason, alike in sorted(by_reason.items(), key=lambda pair: (len(pair[1]), pair[0])):
        if len(alike) <= most_alike:
            rows += [(each.node, reason, each.message) for each in alike]
        else:
            example = f"such as {alike[0].node}: {alike[0].message}"
            rows.append((counted(len(alike), "node"), reason, example))
    return rows


def _footnotes(preview: Preview) -> str:
    cost = preview.plan.cost
    sentences = []
    if cost.lower_bound_per_hour:
        sentences.append(
            f"The new nodes cost {hourly(cost.added_per_hour)} an hour. "
            f"No mix that holds their pods costs under {hourly(cost.lower_bound_per_hour)}."
        )
    if cost.cheapest_mix_per_hour is not None:
        sentences.append(
            f"Without --expander they would cost {hourly(cost.cheapest_mix_per_hour)}."
        )
    return paragraph(" ".join(sentences)) if sentences else ""
