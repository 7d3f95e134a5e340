"""Checks each drain under way again: which pods may be evicted now, or why it must be undone.

Each drain in turn reserves the room and the PodDisruptionBudgets that its pods need.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import msgspec

from nodeherd.model.deployments import Deployment
from nodeherd.model.disrupt_memory import Turn
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import OWN_PODS, RETIRING_TAINT
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Approval, Retire, RetirementMark
from nodeherd_planner.decide.displaced import is_restarted
from nodeherd_planner.decide.disruption.drains import (
    Check,
    Drain,
    DrainPolicy,
    drains_under_way,
    unevicted_pods,
)
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.moves import Mover
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets, refusing
from nodeherd_planner.decide.disruption.pods import ends_with_node, needs_room, reschedulable_pods
from nodeherd_planner.decide.disruption.turns import take_turns
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation

APPROVAL_LIFE = 60.0
# What opens a gate, such as the end of a job, may wake no planner.
_GATE_POLL = 2.0
# From the taint, the time that the grow scope has to buy for a node's pods.
_TIME_TO_BUY = 15.0


@dataclass
class Validation:
    pod_budgets: PodBudgets
    drains: dict[str, Drain] = field(default_factory=dict)
    verdicts: dict[str, NodeVerdict] = field(default_factory=dict)
    # By node.
    approved: dict[str, list[Pod]] = field(default_factory=dict)
    # These two are by action id.
    approvals: dict[str, Approval] = field(default_factory=dict)
    stalled_since: dict[str, float] = field(default_factory=dict)
    turn: Turn | None = None
    wake_times: list[float] = field(default_factory=list)


@dataclass
class _Result:
    approved: list[Pod] = field(default_factory=list)
    abort: str = ""
    suspended: bool = False
    # The first thing that the drain waits for, and until when at the latest.
    waits_for: str = ""
    until: float | None = None
    gated: bool = False
    stalled_since: float | None = None
    restarts: set[str] = field(default_factory=set)
    # The first PodDisruptionBudget that has nothing left for one of its pods.
    over_budget: Keep | None = None

    def wait(self, cause: str, until: float | None = None) -> None:
        self.waits_for = self.waits_for or cause
        if until is not None:
            self.until = min(until, self.until or until)

    def hold_back(self, uids: frozenset[str], cause: str) -> None:
        if any(pod.uid in uids for pod in self.approved):
            self.approved = [pod for pod in self.approved if pod.uid not in uids]
            self.wait(cause)


def validate_drains(
    situation: Situation,
    mover: Mover,
    unsafe: Keep | None,
    policy_of: Callable[[Retire], DrainPolicy],
) -> Validation:
    drains, found = drains_under_way(situation), Validation(PodBudgets(situation))
    validator = _Validator(situation, mover, found.pod_budgets, drains, policy_of)
    results = {name: validator.examine(one) for name, one in drains.items()}
    allowed = {name: one.approved for name, one in results.items() if one.approved and not unsafe}
    turns = take_turns(situation, drains, allowed)
    found.turn, found.wake_times = turns.turn, list(turns.wake_times)
    for name, drain in drains.items():
        result = results[name]
        before = _last_approval(situation, drain).approved
        result.hold_back(turns.waiting.difference(before), "the pods evicted before to land")
        # A bad image's empty replacements may go, or the cluster would stay unhealthy for good.
        exempt = drain.intent.is_unused_replacement and not reschedulable_pods(situation, name)
        delay = None if exempt and unsafe and unsafe.reason is not NodeReason.STALE_VIEW else unsafe
        found.drains[name] = replace(drain, waits_for=result.waits_for)
        found.verdicts[name] = _verdict(drain, result, delay, mover.destinations_from(name))
        if drain.action and drain.mark and not (drain.terminating or delay):
            found.approved[name] = result.approved
            _note_approval(situation, drain.action.id, result, found)
    # Pods on nodes that something else is taking away will need room and budget too.
    for name, state in sorted(situation.fleet.states.items()):
        if state in (NodeState.LEAVING, NodeState.INTERRUPTED) and name not in drains:
            mover.commit(mover.attempt([name]), under_way=True)
            if situation.snapshot.records[Node][name].has_taint(RETIRING_TAINT):
                found.pod_budgets.claim(reschedulable_pods(situation, name))
    return found


def _note_approval(situation: Situation, action: str, result: _Result, found: Validation) -> None:
    """An approval is written again only when it changes, or has half of its life left."""
    now, current = situation.now, situation.snapshot.ledger.approvals.get(action)
    approved = tuple(sorted(pod.uid for pod in result.approved))
    # The actuator does nothing under an approval that has lapsed.
    terms = approved, result.abort, tuple(sorted(result.restarts))
    approval = Approval(0.0 if result.suspended else now + APPROVAL_LIFE, *terms, result.waits_for)
    same = current and (current.approved, current.abort_reason, current.restarts) == terms
    if current and same and now < current.expires_at - APPROVAL_LIFE / 2 and not result.suspended:
        approval = current
    if approval != current:
        found.approvals[action] = approval
    found.wake_times.append(approval.expires_at - APPROVAL_LIFE / 2)
    if result.gated:
        found.wake_times.append(now + _GATE_POLL)
    if result.stalled_since is not None:
        found.stalled_since[action] = result.stalled_since


def _verdict(
    drain: Drain, result: _Result, delay: Keep | None, moves: dict[str, str]
) -> NodeVerdict:
    name, group = drain.node.key, drain.intent.group
    if result.abort:
        message = f"its removal is being undone: {result.abort}"
        return Keep(NodeReason.BACKED_OFF, message).verdict(name, group)
    message = f"it is being retired: {drain.intent.message}"
    if delay:
        message += f"; held up, because {delay.message}"
    elif result.waits_for:
        message += f"; waiting for {result.waits_for}"
    outcome, reason = NodeOutcome.REMOVE, NodeReason.RETIRING
    verdict = NodeVerdict(name, outcome, reason, message, group, moves=moves, until=result.until)
    if budget := result.over_budget:
        return msgspec.structs.replace(verdict, blocker=budget.blocker, remedy=budget.remedy)
    return verdict


class _Validator:
    def __init__(
        self,
        situation: Situation,
        mover: Mover,
        budgets: PodBudgets,
        drains: dict[str, Drain],
        policy_of: Callable[[Retire], DrainPolicy],
    ) -> None:
        self._situation, self._mover, self._budgets = situation, mover, budgets
        self._drains, self._policy_of = drains, policy_of
        self._alone = len(drains) == 1
        # By budget: approved evictions that its status does not count yet.
        self._approved = Counter(
            budget.key
            for drain in drains.values()
            for pod in reschedulable_pods(situation, drain.node.key)
            if pod.uid in _last_approval(self._situation, drain).approved
            and (budget := budgets.charged_for(pod))
        )

    def examine(self, drain: Drain) -> _Result:
        name, mark, policy = drain.node.key, drain.mark, self._policy_of(drain.intent)
        if drain.terminating:
            self._mover.commit(self._mover.attempt([name]), under_way=True)
            return _Result(waits_for="its machine to end")
        if abort := self._abort_reason(drain, policy) or self._reserve_room(name, policy):
            return _Result(abort=abort)
        self._budgets.claim(reschedulable_pods(self._situation, name))
        if mark is None or drain.action is None:
            return _Result(waits_for="the taint")
        if cause := self._first_failure(policy.suspends, drain):
            return _Result(suspended=True, waits_for=cause)
        if mark.preparing:
            return _Result(waits_for="the checks and waits of its request")
        return self._approve(drain, mark, policy)

    def _abort_reason(self, drain: Drain, policy: DrainPolicy) -> str:
        last = _last_approval(self._situation, drain)
        if drain.node.uid != drain.intent.node_uid:
            return last.abort_reason or "another Node has taken its name"
        if cause := last.abort_reason or self._first_failure(policy.aborts, drain):
            return cause
        # Once any drain has evicted a pod, a budget at 0 may be our own doing.
        untouched = self._alone and not last.expires_at and not drain.intent.adopts
        if untouched and policy.optional:
            keep = self._budgets.exhausted(unevicted_pods(self._situation, drain.node.key))
            return keep.message if keep else ""
        return ""

    def _first_failure(self, checks: Iterable[Check], drain: Drain) -> str:
        found = (check(self._situation, self._budgets, drain) for check in checks)
        return next((keep.message for keep in found if keep), "")

    def _reserve_room(self, node: str, policy: DrainPolicy) -> str:
        """Returns a reason to abort, if pods that are still running would have nowhere to go."""
        before = self._mover.simulation.mark()
        moves = self._mover.attempt([node])
        stranded = [pod for pod in moves.stranded if pod.deleted_at is None]
        if stranded and policy.optional:
            cause = self._mover.why_stranded(stranded[0])
            self._mover.simulation.rollback(before)
            return cause
        self._mover.commit(moves, under_way=True)
        return ""

    def _approve(self, drain: Drain, mark: RetirementMark, policy: DrainPolicy) -> _Result:
        situation, before = (
            self._situation,
            frozenset(_last_approval(self._situation, drain).approved),
        )
        pods = [
            pod for pod in situation.snapshot.pods_on(drain.node.key) if not ends_with_node(pod)
        ]
        others_remain = any(pod.deleted_at is None and not self._is_ours(pod) for pod in pods)
        result = _Result()
        for pod in pods:
            if pod.deleted_at is not None:
                result.approved.append(pod)
            elif self._is_held_back(drain, mark, pod, result):
                result.gated = True
            elif self._is_ours(pod) and others_remain:
                continue  # nodeherd's own pods go last, so that they can finish the drain.
            elif self._is_ours(pod) and not self._mover.has_room_for(pod):
                result.wait(f"room for nodeherd's own pod {pod.key}")
            elif pod.uid in before or not (refusal := self._spend(pod)):
                result.approved.append(pod)
            elif drain.intent.cycle and drain.intent.cycle.force_after and not pod.ready:
                result.approved.append(pod)
                result.wait(refusal.message)
            else:
                result.over_budget = result.over_budget or refusal
        if result.over_budget:
            self._wait_for_budget(mark, result, result.over_budget.message)
        return result

    def _is_held_back(self, drain: Drain, mark: RetirementMark, pod: Pod, result: _Result) -> bool:
        """Whether a gate keeps the pod from being evicted. The result is told why."""
        if gate := self._closed_gate(drain, mark, pod):
            result.wait(gate.message, gate.until)
        elif deployment := self._budgets.surges.deployment_for(pod):
            self._await_successor(deployment, pod, result)
        elif self._policy_of(drain.intent).awaits_room and self._lacks_room(mark, pod):
            result.wait(f"room for pod {pod.key} on a Ready node")
        elif self._budgets.surges.is_last_ready(pod):
            result.wait(f"another replica to be Ready, since only pod {pod.key} serves")
        else:
            return False
        return True

    def _closed_gate(self, drain: Drain, mark: RetirementMark, pod: Pod) -> Keep | None:
        gates = self._policy_of(drain.intent).gates
        return next(filter(None, (gate(self._situation, mark, pod) for gate in gates)), None)

    def _await_successor(self, deployment: Deployment, pod: Pod, result: _Result) -> None:
        """A restart ends every replica, so it waits until each of their drains would let it go."""
        successor = f"the successor of pod {pod.key}"
        if not is_restarted(self._situation, pod):
            replicas = self._budgets.surges.replicas_beside(pod)
            if held := next(filter(self._must_stay, replicas), None):
                result.wait(f"pod {held.key}, which must leave together with {pod.key}")
                return
        elif deployment.stalled:
            result.abort = f"{successor} was not Ready within its Deployment's progress deadline"
        # It stays listed, so that the actuator notices if something puts the template back.
        if self._restarter_of(deployment, pod) == pod.node:
            result.restarts.add(deployment.key)
        result.wait(f"{successor} to be Ready")

    def _restarter_of(self, deployment: Deployment, pod: Pod) -> str:
        """Of the drains that have its replicas, only one restarts a Deployment."""
        if is_restarted(self._situation, pod):
            marks = (drain.mark for drain in self._drains.values() if drain.mark)
            ours = (one for one in marks if one.restart_token == deployment.restarted_for)
            return next((mark.intent.node for mark in ours), "")
        hosts = {one.node for one in self._budgets.surges.replicas_beside(pod)}
        return next(name for name in self._drains if name in hosts)

    def _must_stay(self, pod: Pod) -> bool:
        if (drain := self._drains.get(pod.node)) is None:
            return False
        if drain.mark is None or drain.mark.preparing:
            return True
        policy = self._policy_of(drain.intent)
        stopped = self._first_failure((*policy.aborts, *policy.suspends), drain)
        return bool(stopped or self._closed_gate(drain, drain.mark, pod))

    def _lacks_room(self, mark: RetirementMark, pod: Pod) -> bool:
        """Unless only the end of its own node can make room, under a limit on size."""
        situation, waited = self._situation, self._situation.now - mark.tainted_at
        if not (pod.ready and needs_room(situation, pod)) or self._mover.has_ready_room_for(pod):
            return False
        group, most = situation.fleet.group_of(pod.node), situation.policy.up.max_nodes_total
        is_full = 0 < most <= situation.fleet.size or bool(
            group and group.target >= group.group.max_size
        )
        return waited < _TIME_TO_BUY or self._mover.has_room_for(pod) or not is_full

    def _wait_for_budget(self, mark: RetirementMark, result: _Result, refusal: str) -> None:
        """The actuator never tries a pod that is not approved, so its time-out is kept here."""
        now, patience = self._situation.now, mark.intent.rules.eviction_timeout
        if patience is None or result.approved:
            result.wait(refusal)
            return
        result.stalled_since = self._situation.memory.disrupt.stalled_since.get(mark.action, now)
        result.wait(refusal, result.stalled_since + patience)
        if now >= result.stalled_since + patience:
            result.abort = f"it has waited {format_duration(patience)} for {refusal}"

    def _spend(self, pod: Pod) -> Keep | None:
        """Returns what the pod must wait for, if its budget has nothing left."""
        if budget := self._budgets.charged_for(pod):
            if self._approved[budget.key] >= budget.disruptions_allowed:
                return refusing(budget, pod)
            self._approved[budget.key] += 1
        return None

    def _is_ours(self, pod: Pod) -> bool:
        return OWN_PODS in self._situation.snapshot.shape_of(pod).labels.items()


def _last_approval(situation: Situation, drain: Drain) -> Approval:
    approvals = situation.snapshot.ledger.approvals
    return (drain.action and approvals.get(drain.action.id)) or Approval(0.0)
