"""Which groups come first. The cheapest mix is taken among those of the best rank."""

from nodeherd.model.groups import Group
from nodeherd.model.grow_memory import Backoff
from nodeherd.model.policy.scale_up import Expander
from nodeherd.model.priorities import read_priorities
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd_planner.decide.buffers import buffer_of
from nodeherd_planner.decide.fleet import GroupState
from nodeherd_planner.decide.scale_up.offerings import Offerings
from nodeherd_planner.decide.scale_up.packing.greedy import pack_greedily
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.situation import Situation

Rank = tuple[float, ...]


def rank_groups(result: SchedulingResult, offerings: Offerings) -> dict[str, Rank]:
    """Lower is better."""
    situation = result.situation
    failing = [state.group for state in result.fleet.groups.values() if state.backoff]
    ranks = {}
    for kind, name in enumerate(offerings.groups):
        state = result.fleet.groups[name]
        rank = [
            _failed_them_at(result, offerings, kind) or _is_unreliable(situation, state, failing)
        ]
        for expander in result.expanders:
            if expander in (Expander.PRICE, Expander.RANDOM):
                break
            rank.append(_score(result, offerings, kind, expander))
        rank.append(state.group.spot and not situation.policy.up.prefer_spot)
        ranks[name] = tuple(rank)
    return ranks


def _failed_them_at(result: SchedulingResult, offerings: Offerings, kind: int) -> float:
    """When the group last failed, if a pod that it could serve was waiting then. Otherwise 0.

    So each group gets one turn for a pod before any gets a second, however short its back-off.
    """
    last = result.fleet.groups[offerings.groups[kind]].launches.backoff
    if last is None:
        return 0.0
    items = zip(offerings.items, offerings.problem.most[kind], strict=True)
    served = {shape.key for shapes, most in items if most for shape in shapes}
    # Spare room has no age, so it counts as having waited only for a recent failure.
    recent = _is_recent(result.situation, last)
    waited = any(
        recent if buffer_of(pod) else pod.created_at <= last.failed_at
        for pod in result.pods
        if pod.shape in served and not pod.node
    )
    return last.failed_at if waited else 0.0


def _is_recent(situation: Situation, backoff: Backoff) -> bool:
    return situation.now < backoff.until + situation.policy.health.max_node_provision_time


def _is_unreliable(situation: Situation, state: GroupState, failing: list[Group]) -> bool:
    last = state.launches.backoff
    # A group that fails slowly costs each pod much time, so newer pods avoid it for a while too.
    slow_to_fail = last is not None and last.timed_out and _is_recent(situation, last)
    return (
        slow_to_fail
        or state.unhealthy
        or state.group.updating
        or any(_same_machines(state.group, other) for other in failing)
    )


def _same_machines(one: Group, other: Group) -> bool:
    """Whether both draw on one pool of the cloud's."""
    return (
        bool(one.instance_type)
        and (one.instance_type, one.spot) == (other.instance_type, other.spot)
        and set(one.zones) <= set(other.zones)
    )


def _score(result: SchedulingResult, offerings: Offerings, kind: int, expander: Expander) -> float:
    name = offerings.groups[kind]
    if expander is Expander.PRIORITY:
        return -priority_of(result.situation, name)
    # The others judge what the group would do by itself.
    bins = pack_greedily(alone := offerings.problem.only([kind]), alone.worth)
    pods = offerings.problem.demand - offerings.problem.after(bins).demand
    nodes = sum(one.number for one in bins)
    if expander is Expander.MOST_PODS:
        return -int(pods.sum())
    if expander is Expander.LEAST_NODES:
        return nodes
    node = result.template(name).node
    size = node.allocatable | node.capacity
    waste = 0.0
    for resource in (CPU, MEMORY):
        requests = [shapes[0].requests.get(resource, 0) for shapes in offerings.items]
        waste += 1 - float(pods @ requests) / max(1, nodes * size.get(resource, 0))
    return round(waste, 9)


def priority_of(situation: Situation, group: str) -> float:
    """Higher is preferred. Without the priority expander, all groups are equal."""
    if Expander.PRIORITY not in situation.policy.up.expanders():
        return 0.0
    return read_priorities(situation.snapshot.records).of(group)
