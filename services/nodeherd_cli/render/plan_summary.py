"""A plan in few rows, for the table and the page alike."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from nodeherd.model.pod_verdicts import PodOutcome, PodReason, PodVerdict
from nodeherd.model.pods import Pod
from nodeherd.model.words import some
from nodeherd_cli.preview import Preview
from nodeherd_cli.render.text import counted, hourly, monthly

_MOST_CAUSES = 8


@dataclass(frozen=True)
class PodRow:
    """Pending pods of one owner that fare alike."""

    # The owner, or the pod if it is alone.
    name: str
    count: int
    outcome: PodOutcome
    lines: list[str]


def headline(preview: Preview) -> str:
    added, removed = preview.added.total(), len(preview.removed)
    steps = [f"add {counted(added, 'node')}"] if added else []
    steps += [f"remove {counted(removed, 'node')}"] if removed else []
    sentence = " and ".join(steps).capitalize() or "No nodes to add or remove"
    if steps:
        cost = preview.plan.cost
        change = -cost.net_saving
        verb = ("saves" if change < 0 else "costs") + (" about" if cost.estimated else "")
        sentence += f". That {verb} {hourly(abs(change))} an hour, {monthly(abs(change))} a month"
    stuck = sum(pod.outcome is PodOutcome.UNPLACEABLE for pod in preview.plan.pods)
    return f"{sentence}. {counted(stuck, 'pod')} cannot be placed." if stuck else f"{sentence}."


def pod_rows(preview: Preview) -> list[PodRow]:
    """Those that cannot be placed come first, then the largest."""
    alike: defaultdict[tuple[object, ...], list[PodVerdict]] = defaultdict(list)
    for verdict in preview.plan.pods:
        pod = preview.reading.records[Pod][verdict.pod]
        owner = f"{pod.namespace}/{pod.owner.name}" if pod.owner else pod.key
        alike[owner, verdict.outcome, verdict.reason, *verdict.causes.items()].append(verdict)
    rows = [
        PodRow(
            str(key[0]) if len(pods) > 1 else pods[0].pod, len(pods), pods[0].outcome, _fate(pods)
        )
        for key, pods in alike.items()
    ]
    return sorted(rows, key=lambda r: (r.outcome is not PodOutcome.UNPLACEABLE, -r.count, r.name))


def _fate(pods: list[PodVerdict]) -> list[str]:
    first = pods[0]
    if first.outcome is PodOutcome.NEW_NODE:
        nodes = Counter(group for group, _ in {(pod.group, pod.node) for pod in pods})
        places = [f"{nodes[group]:,} of {group}" for group in sorted(nodes)]
        where = f" of {first.group}" if len(nodes) == 1 else f": {some(places)}"
        return [f"on {counted(nodes.total(), 'new node')}{where}"]
    if first.outcome is PodOutcome.EXISTING_NODE and first.node:
        names = sorted({pod.node for pod in pods})
        where = names[0] if len(names) == 1 else counted(len(names), "node")
        coming = first.reason is PodReason.NODE_ON_ITS_WAY
        return [f"on {where}{', asked for already' if coming else ''}"]
    return _causes(first.causes) or [first.message]


def _causes(causes: dict[str, str]) -> list[str]:
    """Groups with the same cause share a line."""
    groups = defaultdict(list)
    for group, cause in sorted(causes.items()):
        groups[cause].append(group)
    lines = [f"{some(names)}: {cause}" for cause, names in groups.items()]
    more = len(lines) - _MOST_CAUSES
    return lines[:_MOST_CAUSES] + ([f"and {counted(more, 'other cause')}"] if more > 0 else [])
