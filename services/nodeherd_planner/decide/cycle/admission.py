"""Pending: holds a request against the cluster, and fixes the list of nodes that it cycles."""

from nodeherd.model.cycling import HOME_GROUP, CycleRequest, OldNode, Phase
from nodeherd.model.groups import CloudPoll
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.cycle.course import Course, Failure, listing
from nodeherd_planner.decide.cycle.health import are_healthy
from nodeherd_planner.decide.fleet import NodeState

# A Node's creation time is cut to the second.
_CREATION_SLACK = 1.0


def admit(course: Course) -> None:
    if obstacle := not_its_turn(course) or course.pause:
        course.enter(Phase.PENDING, obstacle)
        return
    chosen = _chosen(course, _selected(course))
    nodes = [course.situation.snapshot.records[Node][old.name] for old in chosen]
    if are_healthy(course, nodes, patient=False):
        course.old_nodes = tuple(chosen)
        course.enter(Phase.INITIALISED, f"nodes to cycle: {len(chosen)}")
    else:
        course.enter(Phase.PENDING, "running the initial health checks")


def not_its_turn(course: Course) -> str:
    """Who has the request's groups first. Empty if no one does."""
    for state in map(course.group, course.spec.groups):
        if state.group.updating:
            return f"waiting while the cloud updates {state.name}"
        if state.group.cannot_cycle:
            raise Failure(f"group {state.name} cannot be cycled: {state.group.cannot_cycle}")
    own = course.request
    for key, other in sorted(course.situation.snapshot.records[CycleRequest].items()):
        shares = key != own.key and not set(other.spec.groups).isdisjoint(own.spec.groups)
        older = (other.created_at, key) < (own.created_at, own.key)
        if shares and not other.standing.phase.is_final and (older or other.swaps):
            return f"waiting for request {key}, which cycles the same group"
    return ""


def _selected(course: Course) -> dict[str, OldNode]:
    """The selector and the groups must agree, but for nodes that are just coming or going."""
    spec, fleet = course.spec, course.situation.fleet
    selected, outside, left_out = {}, [], []
    for name, node in sorted(course.situation.snapshot.records[Node].items()):
        state = fleet.group_of(name)
        group = state.name if state else node.annotations.get(HOME_GROUP, "")
        wanted, steady = spec.selector.selects(node.labels), fleet.state_of(name) is NodeState.READY
        if wanted and group in spec.groups:
            selected[name] = OldNode(name, node.provider_id, group, node.internal_ip)
        elif steady and wanted and (state or not _is_newer_than_poll(course, node)):
            outside.append(name)
        elif steady and group in spec.groups:
            left_out.append(name)
    groups = listing(spec.groups)
    if outside:
        raise Failure(f"spec.selector: it selects nodes outside {groups}: {listing(outside)}")
    if left_out:
        raise Failure(f"spec.selector: it leaves out nodes of {groups}: {listing(left_out)}")
    if not selected:
        raise Failure(f"spec.selector: it selects no node of {groups}")
    return selected


def _chosen(course: Course, selected: dict[str, OldNode]) -> list[OldNode]:
    named = set(course.spec.node_names)
    missing = named - selected.keys()
    if missing and not course.spec.validation_options.skip_missing_named_nodes:
        raise Failure(f"spec.nodeNames: not among the selected nodes: {listing(missing)}")
    return [old for name, old in selected.items() if name in named or not named]


def _is_newer_than_poll(course: Course, node: Node) -> bool:
    poll = course.situation.snapshot.records[CloudPoll].get("cloud")
    lag = course.situation.policy.health.cloud_read_lag + _CREATION_SLACK
    return poll is not None and poll.started_at < node.created_at + lag
