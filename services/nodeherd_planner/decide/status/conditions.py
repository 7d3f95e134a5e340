"""The fleet in Cluster Autoscaler's terms."""

from collections import Counter
from collections.abc import Collection, Iterable

from nodeherd.model.nodes import Node
from nodeherd.model.status import Condition, Conditions, GroupStatus, NodeCounts, WriteStatus
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.situation import Situation

# Keeps 500 groups that are all backed off within the 1 MiB of a ConfigMap.
_LONGEST_MESSAGE = 500


def current_status(
    situation: Situation, unneeded: Collection[str], before: WriteStatus | None
) -> WriteStatus:
    """Equal to `before` if nothing has changed."""
    fleet, earlier = situation.fleet, before.groups if before else {}
    groups = fleet.groups.values()
    cluster = _conditions(
        _counts(len(situation.snapshot.records[Node]), fleet.states.values(), groups),
        healthy=not fleet.unhealthy,
        scale_up="InProgress" if any(one.growing for one in groups) else "NoActivity",
        candidates=len(unneeded),
        before=before.cluster if before else None,
        now=situation.now,
    )
    return WriteStatus(
        situation.policy.status.status_config_map_name,
        cluster,
        {one.name: _of_group(situation, one, unneeded, earlier.get(one.name)) for one in groups},
    )


def _of_group(
    situation: Situation, state: GroupState, unneeded: Collection[str], before: GroupStatus | None
) -> GroupStatus:
    group, backoff = state.group, state.backoff
    conditions = _conditions(
        _counts(len(state.nodes), state.states.values(), [state]),
        healthy=not state.unhealthy,
        scale_up="Backoff" if backoff else "InProgress" if state.growing else "NoActivity",
        candidates=sum(name in unneeded for name in state.nodes),
        before=before.conditions if before else None,
        now=situation.now,
    )
    code, message = (
        (backoff.error_code, backoff.message[:_LONGEST_MESSAGE]) if backoff else ("", "")
    )
    return GroupStatus(conditions, state.target, group.min_size, group.max_size, code, message)


def _counts(
    total: int, not_ready: Iterable[NodeState], groups: Collection[GroupState]
) -> NodeCounts:
    states = Counter(not_ready)
    overdue = sum(len(group.overdue) for group in groups)
    return NodeCounts(
        total=total,
        ready=total - states.total(),
        starting=states[NodeState.STARTING],
        leaving=states[NodeState.LEAVING] + states[NodeState.INTERRUPTED],
        unready=states[NodeState.UNREADY],
        unregistered=sum(len(group.unregistered) for group in groups) - overdue,
        long_unregistered=overdue,
    )


def _conditions(
    nodes: NodeCounts,
    *,
    healthy: bool,
    scale_up: str,
    candidates: int,
    before: Conditions | None,
    now: float,
) -> Conditions:
    # No two of the three conditions share a status, so one table has the times of all.
    earlier = (before.health, before.scale_up, before.scale_down) if before else ()
    since = {condition.status: condition.since for condition in earlier}
    health = "Healthy" if healthy else "Unhealthy"
    scale_down = "CandidatesPresent" if candidates else "NoCandidates"
    return Conditions(
        Condition(health, since.get(health, now)),
        Condition(scale_up, since.get(scale_up, now)),
        Condition(scale_down, since.get(scale_down, now)),
        nodes,
        candidates,
    )
