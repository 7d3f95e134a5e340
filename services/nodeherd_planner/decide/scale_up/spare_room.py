"""Finds room for the CapacityBuffers in what real pods have left, and buys what is lacking."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import partial

from nodeherd.model.buffers import BufferReason, BufferVerdict
from nodeherd.model.grow_memory import PurchaseBackoff
from nodeherd.model.nodes import Node
from nodeherd.model.pod_verdicts import PodReason, PodVerdict
from nodeherd.model.pods import Pod
from nodeherd_planner.decide.buffers import SpareRoom, buffer_of
from nodeherd_planner.decide.preemption import free_expendable_room
from nodeherd_planner.decide.scale_up.allowance import THIS_PLAN, Allowance
from nodeherd_planner.decide.scale_up.buying import buy_for_waiting, buy_the_rest
from nodeherd_planner.decide.scale_up.futile_purchases import (
    barred_groups,
    record_purchases,
    review_backoffs,
)
from nodeherd_planner.decide.scale_up.placing import place_anywhere, place_nominated
from nodeherd_planner.decide.scale_up.purchase import Purchase
from nodeherd_planner.decide.scale_up.result import SchedulingResult, best_of
from nodeherd_planner.decide.scale_up.verdicts import unplaced_verdicts
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

# The most nodes whose room is packed anew, when first fit does not find room for all.
_MOST_TO_REPACK = 60
_HELD_BACK = (PodReason.GROUPS_HELD_BACK, PodReason.PRICE_CAP_REACHED)


def keep_spare_room(
    real: SchedulingResult, *, may_buy: bool
) -> tuple[Purchase, tuple[BufferVerdict, ...], dict[str, PurchaseBackoff]]:
    """`real` has placed the pending pods, and bought for them."""
    situation, simulation = real.situation, real.simulation
    if not situation.buffers:
        return Purchase([], {}, [], 0.0, 0.0), (), {}
    # The pods that it is kept for would preempt these at once. A preview has freed their room.
    if not situation.preview:
        free_expendable_room(situation, simulation)
    before = situation.memory.grow.spare_backoffs
    backoffs = review_backoffs(
        situation, before, _unserved(situation, simulation) if before else []
    )
    allowance = real.allowance if may_buy else None
    result = place_spare_room(situation, simulation, allowance, barred_groups(situation, backoffs))
    purchase = Purchase.of(result, 0.0)
    backoffs = record_purchases(situation, backoffs, _without_ready_room(result), purchase)
    return purchase, _verdicts(result, purchase), backoffs


def _unserved(situation: Situation, simulation: Simulation) -> list[Pod]:
    before = simulation.mark()
    pods = _without_ready_room(place_spare_room(situation, simulation))
    simulation.rollback(before)
    return pods


def _without_ready_room(result: SchedulingResult) -> list[Pod]:
    """These count as a pending pod does, when a purchase is judged to have been in vain."""
    placements, nodes = result.placements_by_pod(), result.situation.snapshot.records[Node]
    ready = {name for name in placements.values() if name in nodes} - result.fleet.states.keys()
    return [pod for pod in result.pods if placements.get(pod.key) not in ready]


def must_yield(real: SchedulingResult, verdicts: Iterable[PodVerdict]) -> bool:
    """Whether a limit holds a pending pod back, and would not without the nodes that stand idle."""
    allowance = real.allowance
    if not real.situation.buffers or allowance.shared.get(THIS_PLAN) == 0:
        return False
    freed = allowance.copy()
    for name, group in real.fleet.groups.items():
        freed.spend(name, -min(len(group.idle_nodes), max(group.target - group.group.min_size, 0)))
    helped = [name for name in allowance.rooms if freed.allows(name) and not allowance.allows(name)]
    held = (one for one in verdicts if one.reason in _HELD_BACK)
    return any(one.causes.get(name) == allowance.why_not(name) for one in held for name in helped)


def place_spare_room(
    situation: Situation,
    simulation: Simulation,
    allowance: Allowance | None = None,
    barred: Mapping[str, Collection[str]] | None = None,
) -> SchedulingResult:
    """With no allowance, it buys nothing."""
    result = SchedulingResult(situation, simulation, situation.spare_pods, (), barred)
    result.allowance = allowance.copy() if allowance else result.allowance
    best = placed = result.attempt(_first_fit)
    if placed.waiting.total():
        best = result.attempt(partial(buy_the_rest, placed=placed))
        # Nodes that were bought for several shapes together may be too tight for first fit.
        rows = sorted({placement.row for placement in placed.placements})
        if len(result.shapes) > 1 and 0 < len(rows) <= _MOST_TO_REPACK:
            best = best_of([best, result.attempt(partial(buy_for_waiting, open_rows=rows))])
    result.adopt(best)
    return result


def _first_fit(result: SchedulingResult) -> None:
    place_nominated(result)
    place_anywhere(result)


def _verdicts(result: SchedulingResult, purchase: Purchase) -> tuple[BufferVerdict, ...]:
    lacking = Counter(map(buffer_of, purchase.unplaced))
    examples: dict[str, Pod] = {buffer_of(pod): pod for pod in purchase.unplaced}
    causes = dict.fromkeys(examples, "nodes were bought for them in vain, so buying has paused")
    unbarred = {key: pod for key, pod in examples.items() if pod.shape not in result.barred}
    refusals = unplaced_verdicts(result, list(unbarred.values()), {})
    causes |= {key: verdict.message for key, verdict in zip(unbarred, refusals, strict=True)}
    return tuple(
        _verdict(result.situation, one, lacking[one.buffer.key], causes.get(one.buffer.key, ""))
        for one in result.situation.buffers
    )


def _verdict(situation: Situation, room: SpareRoom, lacking: int, cause: str) -> BufferVerdict:
    replicas = room.size.replicas if room.size else 0
    if room.fault:
        reason, message = BufferReason.INVALID, room.fault
    elif not situation.keeps_spare_room:
        reason, message = BufferReason.DISABLED, "--capacity-buffer-pod-injection-enabled is off"
    elif not room.applies:
        reason, message = BufferReason.OUTSIDE_WINDOW, "its window is closed"
    elif not replicas:
        reason, message = BufferReason.EMPTY, "it comes to no replicas"
    elif situation.memory.grow.spare_room_yields:
        reason, message = BufferReason.NO_ROOM, "pending pods need what the cluster's limits allow"
    elif lacking:
        reason, message = BufferReason.NO_ROOM, f"{lacking} of {replicas} have no room: {cause}"
    else:
        reason, message = BufferReason.ROOM_KEPT, f"room is kept, or on its way, for {replicas}"
    return BufferVerdict(room.buffer.key, reason, message, replicas)
