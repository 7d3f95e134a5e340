"""How full each node is before and after a plan, and what keeps nodes that could go."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.quantities import CPU, MEMORY, Resources
from nodeherd_cli.preview import Preview

# Nodes that are in use, or are not ours to remove: no saving is being missed.
_NO_SAVING = (
    NodeReason.BUSY,
    NodeReason.UNMANAGED,
    NodeReason.STARTING,
    NodeReason.INTERRUPTED,
    NodeReason.RECEIVES_PODS,
    NodeReason.MAKING_ROOM,
)


@dataclass
class Requested:
    cpu: int = 0
    memory: int = 0

    def add(self, shapes: Iterable[Shape]) -> "Requested":
        for shape in shapes:
            self.cpu += shape.requests.get(CPU, 0)
            self.memory += shape.requests.get(MEMORY, 0)
        return self


@dataclass
class NodeFill:
    name: str
    group: str
    allocatable: Resources
    # None before for a node that is yet to come, and after for one that goes.
    before: Requested | None
    after: Requested | None
    # `keep`, `remove`, `add`, or `coming` for a node that was asked for before this plan.
    change: str
    why: str = ""

    def percent(self, requested: Requested) -> tuple[int, int]:
        """Of CPU and of memory."""
        cpu, memory = self.allocatable.get(CPU), self.allocatable.get(MEMORY)
        return (
            round(100 * requested.cpu / cpu) if cpu else 0,
            round(100 * requested.memory / memory) if memory else 0,
        )


@dataclass
class Blocker:
    reason: NodeReason
    # A workload or a budget, or the group where neither is to blame.
    culprit: str
    example: str
    nodes: list[str] = field(default_factory=list)
    per_hour: float = 0.0


def node_fills(preview: Preview) -> list[NodeFill]:
    snapshot = preview.situation.snapshot
    records = snapshot.records
    verdicts = {verdict.node: verdict for verdict in preview.plan.nodes}
    fills = {}
    for name, node in sorted(records[Node].items()):
        before = Requested().add(map(snapshot.shape_of, snapshot.pods_on(name)))
        fill = NodeFill(name, "", node.allocatable, before, Requested(**vars(before)), "keep")
        if verdict := verdicts.get(name):
            fill.group, fill.why = verdict.group, verdict.message
            if verdict.outcome is NodeOutcome.REMOVE:
                fill.after, fill.change = None, "remove"
        fills[name] = fill
    placements = {pod.pod: pod.node for pod in preview.plan.pods if pod.node}
    for verdict in preview.removed:
        placements |= verdict.moves
    fills |= _new_nodes(preview, sorted(set(placements.values()) - fills.keys()))
    for pod, name in placements.items():
        if name in fills and (after := fills[name].after):
            after.add([snapshot.shape_of(records[Pod][pod])])
    return list(fills.values())


def _new_nodes(preview: Preview, names: list[str]) -> dict[str, NodeFill]:
    """The planner calls those that it buys `GROUP-new-N`."""
    fleet = preview.situation.fleet
    groups = {name: name.rpartition("-new-")[0] for name in names} | fleet.upcoming
    # Some are bought for no pod, to bring a group up to its minimum.
    unnamed = preview.added - Counter(groups[name] for name in names if name not in fleet.upcoming)
    for group, count in unnamed.items():
        groups |= {f"{group}-spare-{number + 1}": group for number in range(count)}
    fills = {}
    for name, group in groups.items():
        if group in fleet.groups and (template := fleet.groups[group].template):
            after = Requested().add(template.daemon_pods.values())
            change = "coming" if name in fleet.upcoming else "add"
            fills[name] = NodeFill(name, group, template.node.allocatable, None, after, change)
    return fills


def blockers(preview: Preview) -> list[Blocker]:
    """The dearest first. A sum is what the nodes cost, and so the most that could be saved."""
    found: defaultdict[NodeReason, dict[str, Blocker]] = defaultdict(dict)
    for verdict in preview.kept:
        if verdict.reason not in _NO_SAVING:
            culprit = _culprits(preview, verdict)
            blocker = found[verdict.reason].setdefault(
                culprit, Blocker(verdict.reason, culprit, verdict.message)
            )
            blocker.nodes.append(verdict.node)
            blocker.per_hour += preview.prices.get(verdict.group, 0.0)
    ranked = [blocker for by_culprit in found.values() for blocker in by_culprit.values()]
    return sorted(ranked, key=lambda blocker: (-blocker.per_hour, blocker.culprit))


def _culprits(preview: Preview, verdict: NodeVerdict) -> str:
    """Together, since only lifting all of them frees the node."""
    if not verdict.blocker:
        return f"group {verdict.group}"
    found = (_culprit(preview, one) for one in (verdict.blocker, *verdict.other_blockers))
    return " and ".join(dict.fromkeys(found))


def _culprit(preview: Preview, blocker: str) -> str:
    pod = preview.reading.records[Pod].get(blocker.removeprefix("pod "))
    if pod and pod.owner and blocker.startswith("pod "):
        return f"{pod.owner.kind} {pod.namespace}/{pod.owner.name}"
    return blocker
