"""Places every pod that asks: on a node that exists, one on its way, or a new one."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from nodeherd.model.grow_memory import Batch, Placements
from nodeherd.model.pod_verdicts import PodOutcome, PodReason, PodVerdict
from nodeherd_planner.decide.scale_up.batching import closes_at, follow_batch, reason_to_wait
from nodeherd_planner.decide.scale_up.buying import buy_for_waiting, buy_the_rest, lower_bound
from nodeherd_planner.decide.scale_up.demand import Demand
from nodeherd_planner.decide.scale_up.placing import (
    arriving_rows,
    place_anywhere,
    place_nominated,
    place_without_splitting,
)
from nodeherd_planner.decide.scale_up.remembered import place_as_remembered
from nodeherd_planner.decide.scale_up.result import SchedulingResult, best_of
from nodeherd_planner.decide.scale_up.size_checks import check_sizes
from nodeherd_planner.decide.scale_up.together import waiting_gangs


@dataclass(frozen=True)
class Service:
    lower_bound: float = 0.0
    cheapest_mix: float | None = None
    batch: Batch | None = None
    # The verdict on unplaced pods, when buying for them is deferred.
    deferred: PodVerdict | None = None


def serve(result: SchedulingResult, demand: Demand) -> Service:
    situation = result.situation
    place_nominated(result)
    placed = result.attempt(_first_fit)
    if not placed.waiting.total():
        result.adopt(placed)
        return Service()
    batch = follow_batch(situation, demand)
    if deferred := _deferred(placed, demand, batch):
        result.adopt(placed)
        return Service(batch=batch, deferred=deferred)
    best = _best_way(result, placed)
    cheapest_mix = None
    if result.expanders:
        expanders, result.expanders = result.expanders, []
        unchained = _best_way(result, placed)
        # At a limit the two may serve different pods, and then their costs do not compare.
        if unchained.waiting == best.waiting:
            cheapest_mix = min(best.per_hour, unchained.per_hour)
        result.expanders = expanders
    bound = lower_bound(result, best, prove=situation.preview)
    result.adopt(best)
    check_sizes(result)
    return Service(bound, cheapest_mix, None if result.new_nodes else batch)


def _first_fit(result: SchedulingResult) -> None:
    place_as_remembered(result)
    place_anywhere(result)


def _deferred(placed: SchedulingResult, demand: Demand, batch: Batch) -> PodVerdict | None:
    situation = placed.situation
    if situation.preview:
        return None
    if message := situation.fleet.not_leader:
        return PodVerdict("", PodOutcome.IGNORED, PodReason.LEASE_NOT_HELD, message)
    if message := situation.fleet.awaiting_poll:
        return PodVerdict("", PodOutcome.IGNORED, PodReason.AWAITING_CLOUD, message)
    until = closes_at(situation, batch)
    if situation.now < until and (message := reason_to_wait(placed, demand, batch)):
        return PodVerdict("", PodOutcome.IGNORED, PodReason.BATCHING, message, until=until)
    return None


def _best_way(result: SchedulingResult, placed: SchedulingResult) -> SchedulingResult:
    """Before buying, looks for a tighter packing of the nodes that are on their way."""
    arriving = arriving_rows(result)

    def repack(attempt: SchedulingResult) -> None:
        place_anywhere(attempt, avoiding=arriving)
        buy_for_waiting(attempt, arriving)

    def start_over(attempt: SchedulingResult) -> None:
        """The same pods and groups give the packing that these nodes were bought for."""
        place_anywhere(attempt, avoiding=arriving)
        for group, rows in _by_group(attempt, arriving).items():
            attempt.set_aside(group, rows)
        buy_for_waiting(attempt)

    best = result.attempt(partial(buy_the_rest, placed=placed))
    if best.waiting.total() and placed.placements and waiting_gangs(result):
        best = best_of([best, result.attempt(_keep_together)])
    if not (
        result.entangled
        or {placement.row for placement in placed.placements}.intersection(arriving)
    ):
        return best  # Those nodes are empty, and still took none of these pods.
    forgotten = result.situation.memory.grow.placements == Placements()
    for way in (start_over, repack) if forgotten else (repack,):
        if arriving and (best.new_nodes or (forgotten and best.waiting.total())):
            attempt = result.attempt(way)
            # Nodes that were set aside and never used would still count against the limits.
            if not (attempt.new_nodes and any(attempt.reserve.values())):
                best = best_of([best, attempt])
    return best


def _keep_together(attempt: SchedulingResult) -> None:
    place_without_splitting(attempt)
    buy_for_waiting(attempt)


def _by_group(result: SchedulingResult, rows: list[int]) -> dict[str, list[int]]:
    by_group = defaultdict(list)
    for row in rows:
        name = result.simulation.node(row).key
        state = result.fleet.group_of(name) or result.fleet.groups.get(
            result.fleet.upcoming.get(name, "")
        )
        if state and state.template:
            by_group[state.name].append(row)
    return by_group
