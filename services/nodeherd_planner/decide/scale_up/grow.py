"""The grow scope, from pending pods to a plan."""

from msgspec.structs import replace

from nodeherd.model.actions import Grow, Intent
from nodeherd.model.grow_memory import Placements
from nodeherd.model.plans import Cost, Plan
from nodeherd.model.pod_verdicts import GroupVerdict
from nodeherd.model.pods import Pod, is_kube_scheduler
from nodeherd_planner.decide.fleet import Fleet
from nodeherd_planner.decide.scale_up.allowance import THIS_PLAN
from nodeherd_planner.decide.scale_up.buffer_status import write_statuses
from nodeherd_planner.decide.scale_up.demand import read_demand
from nodeherd_planner.decide.scale_up.disputes import (
    follow_disputes,
    review_disputes,
    shunned_up_to,
    with_schedulers_word,
)
from nodeherd_planner.decide.scale_up.events import tell_pods
from nodeherd_planner.decide.scale_up.futile_purchases import (
    barred_groups,
    record_purchases,
    review_backoffs,
)
from nodeherd_planner.decide.scale_up.holds import hold_nodes
from nodeherd_planner.decide.scale_up.nominations import nominate
from nodeherd_planner.decide.scale_up.purchase import Purchase
from nodeherd_planner.decide.scale_up.remembered import remember_placements
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.scale_up.serving import serve
from nodeherd_planner.decide.scale_up.spare_room import keep_spare_room, must_yield
from nodeherd_planner.decide.scale_up.upkeep import (
    cancellations,
    launches_after,
    raise_to_minimum,
    save_templates,
)
from nodeherd_planner.decide.scale_up.verdicts import placed_verdicts, unplaced_verdicts
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

# No pod is there to wake a plan for spare room, once the first poll has come.
_AWAITING_POLL = 2.0


def plan_scale_up(situation: Situation, simulation: Simulation) -> tuple[Plan, dict[str, str]]:
    """Returns the plan, and the node that the simulation now has for each placed pod."""
    fleet, before = situation.fleet, situation.memory.grow
    demand = read_demand(situation, simulation)
    purchase_backoffs = review_backoffs(situation, before.purchase_backoffs, demand.asking)
    disputes = review_disputes(situation)
    result = SchedulingResult(
        situation,
        simulation,
        demand.asking,
        barred=barred_groups(situation, purchase_backoffs),
        shunned_up_to=shunned_up_to(situation, disputes),
    )
    result.allowance = result.allowance.under_price_cap(situation)
    if not fleet.awaiting_poll:
        raise_to_minimum(result)
    service = serve(result, demand)
    purchase = Purchase.of(result, service.lower_bound)

    verdicts = demand.verdicts + placed_verdicts(result, purchase.placements)
    if service.deferred:
        verdicts += [replace(service.deferred, pod=pod.key) for pod in purchase.unplaced]
    else:
        verdicts += unplaced_verdicts(result, purchase.unplaced, purchase_backoffs)
    verdicts.sort(key=lambda verdict: verdict.pod)
    disputes = follow_disputes(situation, disputes, verdicts)
    verdicts = with_schedulers_word(situation, disputes, verdicts)

    yields = before.spare_room_yields if service.deferred else must_yield(result, verdicts)
    stopped = service.deferred or fleet.awaiting_poll or fleet.not_leader
    spare, buffers, spare_backoffs = keep_spare_room(result, may_buy=not (stopped or yields))
    whole = purchase.together_with(spare)
    grows = whole.grows(fleet)
    # First-fit placements must not pass for the lost packing, which is yet to be worked out.
    provisional = service.deferred is not None and before.placements == Placements()
    memory = replace(
        before,
        launches=launches_after(situation, grows),
        placements=Placements() if provisional else remember_placements(result),
        purchase_backoffs=record_purchases(situation, purchase_backoffs, demand.asking, purchase),
        batch=service.batch,
        spare_room_yields=yields,
        spare_backoffs=spare_backoffs,
        disputes=disputes,
    )
    estimated = any(fleet.groups[grow.group].price.estimated for grow in grows)
    plan = Plan(
        replace(situation.memory, grow=memory),
        grows,
        pods=tuple(verdicts),
        groups=group_verdicts(fleet),
        cost=Cost(whole.per_hour, 0.0, purchase.lower_bound, estimated, service.cheapest_mix),
        # While nothing may be bought, a lack of room says nothing about a buffer.
        buffers=() if stopped else buffers,
    )
    if not situation.preview:
        cut_short = bool(whole.unplaced) and result.allowance.shared.get(THIS_PLAN) == 0
        # The next plan is the first to count, or leave out, the spare room.
        cut_short |= yields != before.spare_room_yields
        plan = _go_live(
            situation, plan, grows, {} if provisional else purchase.placements, cut_short
        )
    return plan, demand.held | whole.placements


def _go_live(
    situation: Situation,
    plan: Plan,
    grows: tuple[Grow, ...],
    placements: dict[str, str],
    cut_short: bool,
) -> Plan:
    """Adds the writes and the timers that a preview has no use for."""
    fleet, now, memory = situation.fleet, situation.now, plan.memory.grow
    reports, reported = tell_pods(situation, plan.pods, grows)
    # Another scheduler may read a nomination as a preemption of its own.
    pods, shape_of = situation.snapshot.records[Pod], situation.snapshot.shape_of
    placements = {
        key: node
        for key, node in placements.items()
        if is_kube_scheduler(shape_of(pods[key]).scheduler)
    }
    nominations, nominated, deadlines = nominate(situation, placements)
    holding, holds, hold_deadlines = hold_nodes(situation, placements, nominated)
    intents: list[Intent] = [*grows, *cancellations(situation, grows)]
    intents += [*holding, *nominations, *reports]
    memory = replace(memory, reported=reported, nominated=nominated, holds=holds)
    if plan.buffers:
        statuses, expected = write_statuses(situation, plan.buffers)
        intents, memory = [*intents, *statuses], replace(memory, expected=expected)
    if not grows:  # A purchase does not wait for housekeeping.
        writes, memory = save_templates(situation, memory)
        intents += writes
    deadlines += hold_deadlines
    deadlines += [one.until for one in memory.spare_backoffs.values() if one.until]
    deadlines += [now + _AWAITING_POLL] * bool(situation.spare_pods and fleet.awaiting_poll)
    deadlines += [room.changes_at for room in situation.buffers if room.changes_at]
    deadlines += [dispute.until for dispute in memory.disputes.values() if dispute.until]
    deadlines += [verdict.until for verdict in plan.pods if verdict.until]
    deadlines += [at for state in fleet.groups.values() for at in state.deadlines()]
    return replace(
        plan,
        memory=replace(plan.memory, grow=memory),
        intents=tuple(intents),
        wake_at=now if cut_short else min((at for at in deadlines if at > now), default=None),
    )


def group_verdicts(fleet: Fleet) -> tuple[GroupVerdict, ...]:
    return tuple(
        GroupVerdict(
            name,
            state.group.min_size,
            state.group.max_size,
            state.target,
            state.ready,
            state.unready,
            state.on_their_way + state.starting,
            state.price,
            state.held_back.message if state.held_back else "",
            state.group.prepaid,
            state.held_back.remedy if state.held_back else "",
            state.held_back.until if state.held_back else None,
        )
        for name, state in fleet.groups.items()
    )
