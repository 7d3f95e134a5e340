"""Puts a trace and node groups together into what is played."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path

from msgspec.structs import replace

from nodeherd.files import name_of, read_text
from nodeherd.model.buffers import CapacityBuffer
from nodeherd.model.durations import format_duration
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group, claim_order
from nodeherd.model.keys import CANDIDATE_TAINT, HOLD_TAINT, HOSTNAME, RETIRING_TAINT, ZONE
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd_planner.decide.fleet.prices import estimate_price
from nodeherd_simulator.csv_trace import read_csv
from nodeherd_simulator.recording import is_recording, read_recording
from nodeherd_simulator.run import Rental, Scenario
from nodeherd_simulator.trace import LATEST_TIME, Trace

# After decompression.
MAX_TRACE_BYTES = 2**30
# Kubernetes supports 5,000 nodes in a cluster.
MAX_FIRST_MACHINES = 10_000

_PASSING_TAINTS = ("node.kubernetes.io/", CANDIDATE_TAINT, HOLD_TAINT, RETIRING_TAINT)


def read_trace(path: Path) -> Trace:
    text = read_text(path, MAX_TRACE_BYTES)
    return (read_recording if is_recording(text) else read_csv)(text, name_of(path))


def make_scenario(
    trace: Trace, groups: Sequence[Group], source: str, start: float, duration: float | None
) -> Scenario:
    """`source` names the groups' file. With no `duration`, the run ends with the trace."""
    end = trace.length if duration is None else start + duration
    if end <= start:
        raise BadInput(
            f"the trace's last event is at {format_duration(trace.length)}, and the run begins at "
            f"{format_duration(start)}: say how long to run with --for"
        )
    if end > LATEST_TIME:
        raise BadInput(f"--from and --for: a run is limited to {LATEST_TIME:,} seconds in all")
    if trace.nodes is not None:
        _keep_to_groups(trace, groups)
        if end > trace.length:
            trace.warnings.append(
                f"The recording ends at {format_duration(trace.length)}. "
                "Its last pods and nodes are taken to stay."
            )
    return regrouped(Scenario(trace, [], start, end), groups, source)


def regrouped(scenario: Scenario, groups: Sequence[Group], source: str) -> Scenario:
    """The same pods at the same times, with these groups."""
    if sum(group.min_size for group in groups) > MAX_FIRST_MACHINES:
        raise BadInput(f"{source}: minSize: a run starts with at most {MAX_FIRST_MACHINES:,} nodes")
    nodes = [recorded.node for recorded in scenario.trace.nodes or ()]
    completed = [
        _completed(group, [node for node in nodes if _group_of(node, groups) is group], source)
        for group in groups
    ]
    return Scenario(scenario.trace, completed, scenario.start, scenario.end)


def without_buffers(scenario: Scenario) -> Scenario | None:
    """None if it has no CapacityBuffer."""
    trace = copy(scenario.trace)
    trace.objects = [one for one in trace.objects if not isinstance(one, CapacityBuffer)]
    unchanged = len(trace.objects) == len(scenario.trace.objects)
    return None if unchanged else Scenario(trace, scenario.groups, scenario.start, scenario.end)


def recorded_rentals(scenario: Scenario) -> list[Rental]:
    """The nodes that a recording shows, from when each registered until it was deleted."""
    rentals = []
    for recorded in scenario.trace.nodes or ():
        node = recorded.node
        start, end = max(recorded.start, scenario.start), min(recorded.end, scenario.end)
        if start < end and (group := _group_of(node, scenario.groups)):
            rentals.append(Rental(node.key, group.key, node.allocatable, start, start, end))
    return rentals


def _keep_to_groups(trace: Trace, groups: Sequence[Group]) -> None:
    """Both bills must be for the same work, so other nodes are left out with their pods."""
    others = {one.node.key for one in trace.nodes or () if not _group_of(one.node, groups)}
    if others and len(others) == len({one.node.key for one in trace.nodes or ()}):
        trace.nodes = None
        trace.warnings.append(
            "No recorded node has the labels of a group, so what the nodes cost is not known."
        )
    elif others:
        kept = [pod for pod in trace.pods if pod.ran_on not in others]
        trace.warnings.append(
            f"Recorded nodes that are in no group ({len(others):,}, such as {min(others)}) are "
            f"left out, with the pods that ran on them ({len(trace.pods) - len(kept):,})."
        )
        trace.pods = kept


def _group_of(node: Node, groups: Sequence[Group]) -> Group | None:
    selectors = ((group, group.node_selector) for group in sorted(groups, key=claim_order))
    return next(
        (
            group
            for group, selector in selectors
            if selector is not None and selector.items() <= node.labels.items()
        ),
        None,
    )


def _completed(group: Group, nodes: list[Node], source: str) -> Group:
    """What the file leaves out is taken from the group's recorded nodes, or else estimated."""
    ready = [node for node in nodes if node.ready]
    if group.template is None and not ready:
        raise BadInput(
            f"{source}: group {group.key}: template: is needed, since the trace shows no node of it"
        )
    template = group.template or _template_like(ready[-1])
    zones = {node.labels[ZONE] for node in nodes if ZONE in node.labels}
    return replace(
        group,
        template=template,
        zones=group.zones or tuple(sorted(zones)),
        price=group.price or estimate_price(group, template),
    )


def _template_like(node: Node) -> NodeTemplate:
    return NodeTemplate(
        node.allocatable,
        {key: value for key, value in node.labels.items() if key not in (HOSTNAME, ZONE)},
        tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS)),
        node.capacity,
    )
