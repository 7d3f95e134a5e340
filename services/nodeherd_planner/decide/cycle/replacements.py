"""ScalingUp: waits until each old node of the batch has a Ready and healthy successor."""

from collections import defaultdict

from msgspec.structs import replace

from nodeherd.model.cycling import Stage, Swap
from nodeherd.model.durations import format_duration
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.cycle.course import Course, Failure, listing
from nodeherd_planner.decide.cycle.health import are_healthy
from nodeherd_planner.decide.fleet import GroupState, NodeState

_FRESH_REMEMBERED = 500
# The cloud dates its errors by its own clock, and to the second.
_CLOCK_SLACK = 2.0


def await_replacements(course: Course) -> str:
    """Returns what the batch waits for."""
    by_group = defaultdict(list)
    for swap in course.swaps:
        if swap.stage is Stage.BOUGHT:
            by_group[swap.group].append(swap)
    batch = [swap for swaps in by_group.values() for swap in swaps]
    pairs: list[tuple[Swap, Node]] = []
    idle: list[Node] = []
    for name, swaps in by_group.items():
        arrived = newcomers(course, min(swaps, key=lambda swap: swap.newer_than))
        _expect_enough(course.group(name), swaps, len(arrived))
        pairs += zip(swaps, (node for node in arrived if is_serving(course, node)), strict=False)
        idle += [node for node in arrived if not is_serving(course, node)]
    if len(pairs) < len(batch):
        waits_for = _what_they_lack(idle)
    elif not are_healthy(course, [node for _, node in pairs], patient=True):
        waits_for = f"{listing(node.key for _, node in pairs)} to pass the health checks"
    else:
        _pair(course, pairs)
        return ""
    limit = course.policy.cnr_scale_up_limit
    deadline = min(swap.since for swap in batch) + limit
    if course.now >= deadline:
        raise Failure(f"waited {format_duration(limit)} (--cnr-scale-up-limit) for {waits_for}")
    course.wake_at(deadline)
    return waits_for


def _what_they_lack(idle: list[Node]) -> str:
    if cordoned := [node.key for node in idle if node.cordoned]:
        return f"{listing(cordoned)} to be uncordoned"
    return f"{listing(node.key for node in idle)} to be Ready" if idle else "replacements to launch"


def newcomers(course: Course, swap: Swap) -> list[Node]:
    """The Nodes that could be its replacement and are no other's, oldest first."""
    nodes, fleet = course.situation.snapshot.records[Node], course.situation.fleet
    taken = {other.replacement for other in course.swaps}
    taken.update(course.progress.fresh, (old.provider_id for old in course.old_nodes))
    return [
        node
        for name in reversed(course.census.members[swap.group].newest)
        if (node := nodes[name]).created_at > swap.newer_than
        and node.provider_id not in taken
        and fleet.state_of(name) is not NodeState.LEAVING
    ]


def is_serving(course: Course, node: Node | None) -> bool:
    ready = node is not None and course.situation.fleet.state_of(node.key) is NodeState.READY
    return ready and not (node and node.cordoned)


def unpair(course: Course, swap: Swap) -> None:
    """It waits for a successor again, which may be the same one."""
    course.change(swap, replace(swap, stage=Stage.BOUGHT, since=course.now, replacement=""))
    fresh = tuple(one for one in course.progress.fresh if one != swap.replacement)
    course.progress = replace(course.progress, fresh=fresh)


def _expect_enough(state: GroupState, swaps: list[Swap], arrived: int) -> None:
    error = state.group.launch_failure
    old_news = error is not None and error.at < swaps[0].since - _CLOCK_SLACK
    if arrived + (state.missing if old_news else state.on_their_way) < len(swaps):
        backoff = state.launches.backoff
        cause = backoff.message if backoff else "the group no longer asks for one"
        raise Failure(f"no replacement could be launched in {state.name}: {cause}")


def _pair(course: Course, pairs: list[tuple[Swap, Node]]) -> None:
    for swap, node in pairs:
        ready = replace(swap, stage=Stage.READY, since=course.now, replacement=node.provider_id)
        course.change(swap, ready)
    fresh = (*course.progress.fresh, *(node.provider_id for _, node in pairs))
    course.progress = replace(course.progress, fresh=fresh[-_FRESH_REMEMBERED:])
