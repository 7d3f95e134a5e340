"""A disrupt plan: validate the drains under way, advance what has begun, and start what may.

state machine ─┐
               ├─ proposals ─ admission ─ a drain, or a Disruption that launches first
each method ───┘
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from nodeherd.model.actions import Grow, Intent
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity
from nodeherd.model.plans import Cost, Plan
from nodeherd.model.retirement import Retire
from nodeherd_planner.decide.disruption import machine, marks, observers, requests
from nodeherd_planner.decide.disruption.admission import Budgets, admit
from nodeherd_planner.decide.disruption.brake import check_brake
from nodeherd_planner.decide.disruption.context import Context, Output
from nodeherd_planner.decide.disruption.deletion_costs import steer_replica_sets
from nodeherd_planner.decide.disruption.drains import DrainPolicy, drain_rules
from nodeherd_planner.decide.disruption.interruptions import follow_interruptions
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.methods import METHODS
from nodeherd_planner.decide.disruption.moves import Mover
from nodeherd_planner.decide.disruption.notes import with_notes
from nodeherd_planner.decide.disruption.proposals import Candidate, Proposal
from nodeherd_planner.decide.disruption.stops import last_changes, unsafe_to_remove
from nodeherd_planner.decide.disruption.validation import Validation, validate_drains
from nodeherd_planner.decide.scale_up.result import bought_in
from nodeherd_planner.decide.scale_up.spare_room import place_spare_room
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

_METHOD_OF = {cause: method for method in METHODS for cause in method.causes}
_POLICIES = {cause: method.replace for cause, method in _METHOD_OF.items() if method.replace}
_DECISIONS = (machine.advance, *(method.propose for method in METHODS))
# A preview makes none of these writes.
_UPKEEP = (
    requests.save,
    observers.create_requests,
    marks.save,
    marks.steer,
    steer_replica_sets,
    follow_interruptions,
)
# For changes that publish no event.
_SOON = 2.0


def plan_disruptions(
    situation: Situation, simulation: Simulation, placements: Mapping[str, str]
) -> Plan:
    """`placements` gives the node of each pod for which the simulation has reserved room."""
    planned = bought_in(situation, simulation)
    mover, unsafe = Mover(situation, simulation, placements), unsafe_to_remove(situation)
    validation = validate_drains(situation, mover, unsafe, _drain_policy)
    if situation.spare_pods and not situation.preview:
        placements = place_spare_room(situation, simulation).placements_by_pod()
    mover.hold_spare_room(placements)
    context = _first_context(situation, mover, unsafe, validation)
    for stage in _DECISIONS if situation.preview else (*_DECISIONS, *_UPKEEP):
        context = _after(context, stage(context))
    removals = [one for one in context.admitted if one.cause.activity is Activity.SCALE_DOWN]
    added = Counter([*context.bought, *(one.group for p in removals for one in p.replacements)])
    memory = msgspec.structs.replace(
        context.memory,
        destinations=dict(sorted(mover.destinations.items())),
        stalled_since=validation.stalled_since,
    )
    return Plan(
        msgspec.structs.replace(situation.memory, disrupt=memory),
        tuple(_as_if_done(situation, removals, added) if situation.preview else context.intents),
        {} if situation.preview else validation.approvals,
        nodes=with_notes(context),
        cost=_cost(situation, removals, added, planned),
        wake_at=None if situation.preview else _wake_at(context),
    )


def _drain_policy(intent: Retire) -> DrainPolicy:
    unused = intent.is_unused_replacement
    return machine.UNUSED_REPLACEMENT if unused else _METHOD_OF[intent.cause].drain


def _first_context(
    situation: Situation, mover: Mover, unsafe: Keep | None, validation: Validation
) -> Context:
    drains, brake = validation.drains, check_brake(situation, validation, unsafe)
    adoptions = [
        msgspec.structs.replace(drain.intent, adopts=drain.mark.action)
        for drain in drains.values()
        if drain.mark and not drain.action
    ]
    blocked = Keep(NodeReason.PAUSED, "evicted pods have not come back") if brake.pauses else None
    if adoptions and not (blocked or situation.preview):
        message = f"the unfinished retirement of {adoptions[0].node} is taken over first"
        blocked = Keep(NodeReason.WAITING_ITS_TURN, message)
    disruptions = [*requests.load(situation, _POLICIES), *marks.load(situation, _POLICIES)]
    reserved = {
        old.name: (old.node_group_name, disruption.cause)
        for disruption in disruptions
        for old in disruption.started
        if old.name not in drains and old.name in situation.snapshot.records[Node]
    }
    surplus = Counter(
        one.group
        for disruption in disruptions
        for one in (disruption.replacements if disruption.policy.one_for_one else ())
        if not (one.old.name in drains or one.detach or one.given_back)
    )
    return Context(
        situation,
        mover,
        drains,
        {disruption.id: disruption for disruption in disruptions},
        Budgets(situation, validation, reserved, surplus),
        msgspec.structs.replace(
            situation.memory.disrupt,
            last=last_changes(situation),
            evicted=brake.followed,
            turn=validation.turn,
            expected={},
        ),
        unsafe,
        blocked or unsafe,
        brake.unrecovered,
        validation.verdicts,
        [*adoptions, *brake.pauses],
        [*validation.wake_times, *brake.deadlines],
    )


def _after(context: Context, output: Output) -> Context:
    """Takes a stage's output in, admits its proposals, and starts those that are admitted."""
    situation, fleet = context.situation, context.situation.fleet
    kept = {
        name: keep.verdict(name, group.name if (group := fleet.group_of(name)) else "")
        for name, keep in output.kept.items()
    }
    memory = output.memory or context.memory
    context = replace(
        context,
        disruptions={**context.disruptions, **{one.id: one for one in output.disruptions}},
        memory=msgspec.structs.replace(memory, expected={**memory.expected, **output.expected}),
        verdicts={**context.verdicts, **kept} if kept else context.verdicts,
        intents=[*context.intents, *output.intents],
        wake_times=[*context.wake_times, *output.wake_times],
        bought=[*context.bought, *output.bought],
    )
    if not output.proposals:
        return context
    admission = admit(output.proposals, context.budgets, context.blocked)
    verdicts, drains = dict(context.verdicts), []
    for proposal, keep in admission.deferred:
        why = msgspec.structs.replace(keep, message=f"{proposal.message}, but {keep.message}")
        verdicts |= {one.name: why.verdict(one.name, one.group.name) for one in proposal.nodes}
    for proposal in admission.admitted:
        if proposal.drains_at_once or situation.preview:
            drains += [_retire(situation, proposal, one) for one in proposal.nodes]
            verdicts |= {one.name: _removal(proposal, one) for one in proposal.nodes}
    launching = [one for one in admission.admitted if not (one.drains_at_once or situation.preview)]
    context = replace(
        context,
        budgets=admission.budgets,
        verdicts=verdicts,
        intents=[*context.intents, *drains],
        admitted=[*context.admitted, *admission.admitted],
        deferred=[*context.deferred, *admission.deferred],
    )
    return _after(context, machine.start(context, launching, _POLICIES)) if launching else context


def _retire(situation: Situation, proposal: Proposal, one: Candidate) -> Retire:
    node, rules = one.node, proposal.rules or drain_rules(situation, empty=not one.pods)
    where = node.key, node.uid, node.provider_id, one.group.name
    return Retire(*where, proposal.cause, proposal.message, rules, cycle=proposal.cycle)


def _removal(proposal: Proposal, one: Candidate) -> NodeVerdict:
    outcome = NodeOutcome.REMOVE
    return NodeVerdict(one.name, outcome, proposal.reason, proposal.message, one.group.name)


def _as_if_done(situation: Situation, proposals: list[Proposal], add: Counter[str]) -> list[Intent]:
    """For a preview: every step of these disruptions at once."""
    groups = situation.fleet.groups
    return [
        *(_retire(situation, proposal, one) for proposal in proposals for one in proposal.nodes),
        *(Grow(name, count, groups[name].target + count) for name, count in sorted(add.items())),
    ]


def _cost(
    situation: Situation, started: list[Proposal], added: Counter[str], planned: Counter[str]
) -> Cost:
    """`planned` counts the nodes that the same plan buys for pending pods."""
    groups = situation.fleet.groups
    draining = (one for one in started if one.drains_at_once or situation.preview)
    saved = Counter(one.group.name for proposal in draining for one in proposal.nodes)
    sizes = {name: groups[name].target + planned[name] for name in added + saved}
    return Cost(
        round(sum(groups[name].cost_of(n, sizes[name]) for name, n in added.items()), 6),
        round(
            sum(groups[one].cost_of(n, sizes[one] + added[one] - n) for one, n in saved.items()), 6
        ),
        round(sum(proposal.lower_bound for proposal in started), 6),
        any(groups[name].price.estimated for name in sizes),
    )


def _wake_at(context: Context) -> float:
    situation, now = context.situation, context.situation.now
    recheck = situation.policy.down.unremovable_node_recheck_timeout
    times = [*context.wake_times, now + (_SOON if context.unsafe else max(recheck, _SOON))]
    times += [verdict.until for verdict in context.verdicts.values() if verdict.until]
    times += [room.changes_at for room in situation.buffers if room.changes_at]
    times += [at for group in situation.fleet.groups.values() for at in group.deadlines()]
    return min(at for at in times if at > now)
