"""The one function behind the live planner, `nodeherd plan` and replay."""

from msgspec.structs import replace

from nodeherd.model.actions import Grow, Intent
from nodeherd.model.plans import Memory, Plan, Scope
from nodeherd.model.policy import Policy
from nodeherd_planner.decide.disruption.pipeline import plan_disruptions
from nodeherd_planner.decide.disruption.reservation import planned_room, reserve_replacements
from nodeherd_planner.decide.preemption import free_expendable_room
from nodeherd_planner.decide.scale_up import place_pending, plan_scale_up
from nodeherd_planner.decide.scale_up.holds import release_only
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot
from nodeherd_planner.decide.status import with_status


def plan(snapshot: Snapshot, memory: Memory, policy: Policy, now: float, scope: Scope) -> Plan:
    preview = scope is Scope.PREVIEW
    # What the disrupt scope remembers is timers, which a preview takes as expired.
    situation = Situation(
        snapshot, Memory(memory.grow) if preview else memory, policy, now, preview
    )
    simulation = situation.fleet.simulation(without_evicted=scope is Scope.GROW)
    reserved = reserve_replacements(situation, simulation, draining=scope is Scope.GROW)
    if scope is Scope.DISRUPT:
        placed = place_pending(situation, simulation, planned_room(situation))
        free_expendable_room(situation, simulation)
        return with_status(situation, plan_disruptions(situation, simulation, reserved | placed))
    if scope is Scope.GROW and not policy.up.scaling:
        return release_only(situation)
    # Live, a pod asks for a node only once the scheduler has tried to preempt for it.
    if preview:
        free_expendable_room(situation, simulation)
    grown, placements = (
        plan_scale_up(situation, simulation) if policy.up.scaling else (Plan(memory), {})
    )
    if scope is Scope.GROW:
        return grown
    return _together(grown, plan_disruptions(situation, simulation, reserved | placements))


def _together(grown: Plan, disrupted: Plan) -> Plan:
    grows: dict[str, Grow] = {}
    others: list[Intent] = []
    for intent in grown.intents + disrupted.intents:
        if not isinstance(intent, Grow):
            others.append(intent)
        elif first := grows.get(intent.group):
            grows[first.group] = Grow(
                first.group, first.add + intent.add, first.target + intent.add
            )
        else:
            grows[intent.group] = intent
    up, down = grown.cost, disrupted.cost
    if (cheapest := up.cheapest_mix_per_hour) is not None:
        cheapest = round(cheapest + down.added_per_hour, 6)
    return replace(
        disrupted,
        memory=Memory(grown.memory.grow, disrupted.memory.disrupt),
        intents=(*(grows[name] for name in sorted(grows)), *others),
        pods=grown.pods,
        groups=grown.groups,
        buffers=grown.buffers,
        cost=replace(
            down,
            added_per_hour=round(up.added_per_hour + down.added_per_hour, 6),
            lower_bound_per_hour=round(up.lower_bound_per_hour + down.lower_bound_per_hour, 6),
            estimated=up.estimated or down.estimated,
            cheapest_mix_per_hour=cheapest,
        ),
    )
