"""`nodeherd plan -o html`: one page that needs no network and no script."""

import re
from collections import defaultdict
from datetime import UTC, datetime

from nodeherd_cli.preview import Preview
from nodeherd_cli.render.cost import CostReport
from nodeherd_cli.render.pages import render_page
from nodeherd_cli.render.plan_fill import NodeFill, blockers, node_fills
from nodeherd_cli.render.plan_summary import headline, pod_rows
from nodeherd_cli.render.text import on_recommended

_CHANGES_FIRST = {"remove": 0, "add": 1, "coming": 2, "keep": 3}
# About so many characters fit on one line of a tile.
_TILE_WIDTH = 17


def plan_page(preview: Preview) -> str:
    fills = node_fills(preview)
    cost = preview.plan.cost
    groups = preview.plan.groups
    report = CostReport(preview.situation, "namespace")
    return render_page(
        "plan_page.html",
        headline=headline(preview),
        advice=on_recommended(preview.recommended_saving),
        at=datetime.fromtimestamp(preview.situation.now, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        cost=cost,
        spend=report.total.per_hour,
        spenders=report.rows,
        estimated=any(group.price and group.price.estimated for group in groups),
        added=preview.added.total(),
        removed=len(preview.removed),
        prices=preview.prices,
        groups=_by_group(fills),
        labels=_labels(fills),
        blockers=blockers(preview),
        pods=pod_rows(preview),
        notes=preview.reading.notes,
        warnings=preview.reading.warnings,
    )


def _by_group(fills: list[NodeFill]) -> list[tuple[str, list[NodeFill]]]:
    """Nodes of no group come last. In a group, those that change lead, then the emptiest."""
    groups = defaultdict(list)
    for fill in sorted(fills, key=_order):
        groups[fill.group].append(fill)
    return sorted(groups.items(), key=lambda pair: (not pair[0], pair[0]))


def _order(fill: NodeFill) -> tuple[int, int]:
    return _CHANGES_FIRST[fill.change], max(fill.percent(fill.before)) if fill.before else 0


def _labels(fills: list[NodeFill]) -> dict[str, str]:
    """What each node's tile says, by name. The cloud names present nodes, and the plan new ones."""
    alike = defaultdict(list)
    for fill in fills:
        alike[fill.group, fill.before is None].append(fill.name)
    return {name: label for names in alike.values() for name, label in _shortened(names).items()}


def _shortened(names: list[str]) -> dict[str, str]:
    """Drops what they share: the domain that EKS adds, then the pool that GKE and AKS put first."""
    hosts = [name.partition(".")[0] or name for name in names]
    if len(set(hosts)) < len(names):
        hosts = names
    first, last = min(hosts), max(hosts)
    dashes = (dash.end() for dash in re.finditer(r"-(?=.)", first))
    cuts = [0, *(at for at in dashes if first[:at] == last[:at])]
    longest = max(map(len, hosts))
    cut = next((one for one in cuts if longest - one <= _TILE_WIDTH), cuts[-1])
    return {name: "…" * bool(cut) + host[cut:] for name, host in zip(names, hosts, strict=True)}
