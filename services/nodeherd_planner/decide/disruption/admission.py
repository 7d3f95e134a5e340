"""The one step that decides which proposals start now, and spends the budgets for them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass

from nodeherd.model.actions import RemoveUnregistered
from nodeherd.model.cycling import Stage
from nodeherd.model.disruption_budgets import EACH_GROUP, BudgetReason
from nodeherd.model.groups import InstanceState
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity
from nodeherd.model.quantities import format_quantity
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.pods import reschedulable_pods
from nodeherd_planner.decide.disruption.proposals import Candidate, Proposal
from nodeherd_planner.decide.disruption.stops import paused
from nodeherd_planner.decide.disruption.validation import Validation
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.scale_up.allowance import Allowance, flag_of
from nodeherd_planner.decide.situation import Situation

_GOING = (NodeState.LEAVING, NodeState.INTERRUPTED)
_NOT_SERVING = (*_GOING, NodeState.STARTING)

_Reasons = tuple[BudgetReason, ...]
_REASONS: dict[Cause, _Reasons] = {
    Cause.EMPTY: (BudgetReason.EMPTY,),
    Cause.UNDERUSED: (BudgetReason.UNDERUSED,),
    # Once it drains, nothing tells which of the two it was.
    Cause.UNREADY: (BudgetReason.EMPTY, BudgetReason.UNDERUSED),
    Cause.REPLACED: (BudgetReason.CHEAPER,),
    Cause.CYCLED: (BudgetReason.OUTDATED,),
    Cause.UNHEALTHY: (BudgetReason.UNHEALTHY,),
}


@dataclass(frozen=True)
class Admission:
    admitted: list[Proposal]
    deferred: list[tuple[Proposal, Keep]]
    # What is left.
    budgets: "Budgets"


def admit(proposals: Iterable[Proposal], budgets: "Budgets", blocked: Keep | None) -> Admission:
    """A node that is deferred keeps its place in line, so it counts against the minimums too."""
    admission = Admission([], [], left := budgets.copy())
    for proposal in proposals:
        keep = None
        if proposal.cause.activity is Activity.SCALE_DOWN:
            keep = left.minimums.refuses(proposal.nodes) if proposal.cause.shrinks else None
            left.minimums.take(() if keep else proposal.nodes)
        if keep := keep or proposal.not_yet or blocked or left.refuses(proposal):
            admission.deferred.append((proposal, keep))
        else:
            left.spend(proposal)
            admission.admitted.append(proposal)
    return admission


class Budgets:
    """What the drains under way have left. A method may spend a copy, to look ahead."""

    def __init__(
        self,
        situation: Situation,
        validation: Validation,
        reserved: Mapping[str, tuple[str, Cause]],
        surplus: Mapping[str, int],
    ) -> None:
        """`reserved` has the group and cause of each node whose replacement is paid for, and that
        is not draining yet. `surplus` counts such replacements that enlarge the node's own group.
        """
        self._situation, drains = situation, validation.drains.values()
        self.pods = validation.pod_budgets
        self.minimums = Minimums(situation, surplus)
        self._leaving = Counter((drain.intent.group, drain.intent.cause) for drain in drains)
        self._reserved = dict(reserved)
        self._in_force = [
            (budget, budget.window.next_change(situation.now) if budget.window else None)
            for budget in situation.policy.disruption.disruption_budget
            if budget.window is None or budget.window.is_open(situation.now)
        ]
        removing = [one for one in drains if one.intent.cause.shrinks and not one.terminated]
        self._removals = len(removing)
        self._drains = sum(
            bool(reschedulable_pods(situation, drain.node.key)) for drain in removing
        )
        self._launches: Counter[tuple[str, bool]] = Counter()

    def copy(self) -> "Budgets":
        other = copy(self)
        other.pods, other.minimums = self.pods.copy(), self.minimums.copy()
        other._leaving, other._launches = self._leaving.copy(), self._launches.copy()
        other._reserved = dict(self._reserved)
        return other

    def refuses(self, proposal: Proposal) -> Keep | None:
        activity = proposal.cause.activity
        pauses = (paused(self._situation, activity, one.group.name) for one in proposal.nodes)
        if keep := next(filter(None, pauses), None):
            return keep
        if proposal.cause.shrinks:
            keep = self.overdrawn(proposal.nodes, proposal.cause)
            keep = keep or self._over_parallelism(proposal)
        else:
            keep = self.over_node_budget(proposal.nodes, proposal.cause)
        return keep or self._over_limits(proposal)

    def overdrawn(self, nodes: Sequence[Candidate], cause: Cause) -> Keep | None:
        """Why these nodes cannot begin to drain now, beside all that are draining."""
        pods = [pod for candidate in nodes for pod in candidate.pods]
        keep = self.pods.exhausted(pods) or self.pods.contested(pods)
        return keep or self.over_node_budget(nodes, cause)

    def spend(self, proposal: Proposal) -> None:
        for candidate in proposal.nodes:
            self._reserved.pop(candidate.name, None)
            self._leaving[candidate.group.name, proposal.cause] += 1
        self._launches += _launches(proposal)
        if proposal.cause.shrinks:
            self.pods.claim(proposal.pods)
            self._removals += proposal.drains_at_once
            self._drains += proposal.drains_at_once and bool(proposal.pods)

    def over_node_budget(self, nodes: Sequence[Candidate], cause: Cause | None) -> Keep | None:
        """With no cause the nodes stay, and only a budget that names no reason applies."""
        if not self._in_force:
            return None
        if cause is Cause.UNREADY:
            cause = Cause.UNDERUSED if any(one.pods for one in nodes) else Cause.EMPTY
        groups, out = [one.group.name for one in nodes], self._leaving
        # Reservations keep others out. Among themselves, the first to drain wins.
        if self._reserved and not all(one.name in self._reserved for one in nodes):
            out = out + Counter(self._reserved.values())
        for budget, until in self._in_force:
            if not budget.covers(_REASONS[cause] if cause else ()):
                continue
            taken: Counter[str] = Counter()
            for (group, other), count in out.items():
                taken[group] += count * budget.covers(_REASONS[other])
            for group in (one for one in groups if budget.group in ("", EACH_GROUP, one)):
                states = self._situation.fleet.groups
                scope = [group] if budget.group else list(states)
                allowed = budget.allows(sum(len(states[name].nodes) for name in scope))
                leaving = taken[group] if budget.group else taken.total()
                if leaving + (groups.count(group) if budget.group else len(groups)) > allowed:
                    name = f"disruption budget {budget}"
                    where = f"group {group}" if budget.group else "the cluster"
                    message = f"{name} allows {allowed} at once in {where}, with {leaving} leaving"
                    return Keep(NodeReason.DISRUPTION_BUDGET, message, name, until)
        return None

    def _over_parallelism(self, proposal: Proposal) -> Keep | None:
        policy = self._situation.policy.down
        if self._situation.preview or not proposal.drains_at_once:
            return None
        if self._removals >= policy.max_scale_down_parallelism:
            limit = f"--max-scale-down-parallelism={policy.max_scale_down_parallelism}"
            return Keep(NodeReason.WAITING_ITS_TURN, f"other removals take up {limit}")
        if proposal.pods and self._drains >= policy.max_drain_parallelism:
            limit = f"--max-drain-parallelism={policy.max_drain_parallelism}"
            return Keep(NodeReason.WAITING_ITS_TURN, f"other drains take up {limit}")
        return None

    def _over_limits(self, proposal: Proposal) -> Keep | None:
        wanted = _launches(proposal)
        if refusal := wanted and why_no_launch(self._situation, self._launches, wanted):
            return Keep(NodeReason.WAITING_ITS_TURN, refusal)
        return None


def _launches(proposal: Proposal) -> Counter[tuple[str, bool]]:
    unlaunched = (one for one in proposal.replacements if one.stage is Stage.NOTED)
    return Counter((one.group, one.detach) for one in unlaunched)


def why_no_launch(
    situation: Situation, earlier: Counter[tuple[str, bool]], wanted: Counter[tuple[str, bool]]
) -> str:
    """Both count machines by group, and by whether detaching a node is what launches them."""
    allowance = Allowance.of(situation, None)
    for launches in (earlier, wanted):
        for group, detach in launches.elements():
            room = allowance.rooms[group]
            # Detaching leaves the group's size as it is, and so needs no room below its maximum.
            if detach and not situation.fleet.groups[group].backoff:
                allowance.rooms[group] = 1
            if launches is wanted and (refusal := allowance.why_not(group)):
                return f"no replacement can be bought in {group}: {refusal}"
            allowance.spend(group)
            allowance.rooms[group] = room - (not detach)
    return ""


class Minimums:
    """Counts what each group, and the cluster, will have once all that is leaving has left."""

    def __init__(self, situation: Situation, surplus: Mapping[str, int]) -> None:
        fleet, nodes = situation.fleet, situation.snapshot.records[Node]
        self.targets = {
            name: _settled_target(situation, group) - surplus.get(name, 0)
            for name, group in fleet.groups.items()
        }
        # Machines that have yet to come are no reason to let the last working ones go.
        self._nodes = {
            name: len(group.nodes) - sum(state in _NOT_SERVING for state in group.states.values())
            for name, group in fleet.groups.items()
        }
        bounds = situation.policy.up.total_bounds()
        self._lows = {name: bound.low for name, bound in bounds.items() if bound.low}
        self._totals, self._share_of = Counter(fleet.totals), fleet.share_of
        for name, state in fleet.states.items():
            if state in _GOING:
                self._totals.subtract(self._share_of(nodes[name]))

    def copy(self) -> "Minimums":
        other = copy(self)
        other.targets, other._nodes = dict(self.targets), dict(self._nodes)
        other._totals = self._totals.copy()
        return other

    def refuses(self, candidates: Sequence[Candidate]) -> Keep | None:
        wanted = Counter(candidate.group.name for candidate in candidates)
        for group in (candidate.group for candidate in candidates):
            left = min(self.targets[group.name], self._nodes[group.name]) - wanted[group.name]
            if left < (minimum := group.group.min_size):
                message = f"group {group.name} would fall below its minimum size of {minimum}"
                return Keep(NodeReason.GROUP_MINIMUM, message, f"group {group.name}")
        for resource, low in self._lows.items():
            lost = sum(self._share_of(one.node).get(resource, 0) for one in candidates)
            if lost and self._totals[resource] - lost < low:
                minimum_total = f"{format_quantity(resource, low)} {resource}"
                message = f"the cluster would fall below its minimum total of {minimum_total}"
                remedy = f"Lower the minimum in {flag_of(resource)}."
                return Keep(NodeReason.CLUSTER_MINIMUM, message, remedy=remedy)
        return None

    def take(self, candidates: Iterable[Candidate]) -> None:
        for candidate in candidates:
            self.targets[candidate.group.name] -= 1
            self._nodes[candidate.group.name] -= 1
            if self._lows:
                self._totals.subtract(self._share_of(candidate.node))


def _settled_target(situation: Situation, group: GroupState) -> int:
    """The target, less the removals under way that it does not show yet."""
    nodes, ledger = situation.snapshot.records[Node], situation.snapshot.ledger
    going = {nodes[n].provider_id for n, s in group.states.items() if s is NodeState.LEAVING}
    going.update(
        action.intent.provider_id
        for action in ledger.actions
        if isinstance(action.intent, RemoveUnregistered) and action.intent.group == group.name
    )
    if not going:
        return group.target
    counted = {i.provider_id for i in group.group.instances if i.state is not InstanceState.LEAVING}
    if written := ledger.targets.get(group.name):
        counted -= written.removed.keys()
    return group.target - len(going & counted)
