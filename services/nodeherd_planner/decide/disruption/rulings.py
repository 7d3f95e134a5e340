"""The planner's word on each tainted node: which pods may go now, or why none should."""

from collections import Counter
from dataclasses import dataclass, field

from nodeherd.model.durations import format_duration
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Cause, RetirementMark, Ruling
from nodeherd_planner.decide.disruption.blockers import node_protection, pod_blocker
from nodeherd_planner.decide.disruption.drained_pods import is_resident, tenants
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.moves import Mover
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets
from nodeherd_planner.decide.disruption.retirements import Retirement
from nodeherd_planner.decide.disruption.switches import scale_down_stopped
from nodeherd_planner.decide.situation import Situation

RULING_LIFE = 60.0

_OWN_LABEL = ("app.kubernetes.io/name", "nodeherd")


@dataclass
class Finding:
    """Where one retirement stands."""

    approved: list[Pod] = field(default_factory=list)
    objection: str = ""
    # The first thing that it waits for, and until when at the latest.
    waits_for: str = ""
    until: float | None = None
    stalled_since: float | None = None
    # The end of a job wakes no planner.
    polls: bool = False

    def wait(self, cause: str, until: float | None = None) -> None:
        self.waits_for = self.waits_for or cause
        if until is not None:
            self.until = min(until, self.until or until)

    def ruling(self, current: Ruling | None, now: float) -> Ruling:
        """The current ruling, while it says the same and has half of its life left."""
        approved = tuple(sorted(pod.uid for pod in self.approved))
        same = current and (current.approved, current.objection) == (approved, self.objection)
        if current and same and now < renewal_at(current):
            return current
        return Ruling(now + RULING_LIFE, approved, self.objection)


def renewal_at(ruling: Ruling) -> float:
    return ruling.expires_at - RULING_LIFE / 2


class Judge:
    """Examines retirements in turn. Each holds the room and the budget that its pods need."""

    def __init__(
        self,
        situation: Situation,
        mover: Mover,
        budgets: PodBudgets,
        retirements: list[Retirement],
    ) -> None:
        self._situation = situation
        self._mover = mover
        self._budgets = budgets
        self._alone = len(retirements) == 1
        # What earlier rulings have promised and the API has yet to count.
        self._promised: Counter[str] = Counter()
        for retirement in retirements:
            approved = self._approved_before(retirement)
            for pod in tenants(situation, retirement.node.key):
                if pod.uid in approved and (budget := budgets.charged_for(pod)):
                    self._promised[budget.key] += 1

    def examine(self, retirement: Retirement) -> Finding:
        name, mark = retirement.node.key, retirement.mark
        if retirement.terminating:
            self._mover.commit(self._mover.attempt([name]), under_way=True)
            return Finding(waits_for="its machine to end")
        if objection := self._objection(retirement) or self._hold_room(retirement):
            return Finding(objection=objection)
        self._budgets.claim(tenants(self._situation, name))
        if mark is None or retirement.action is None:
            return Finding(waits_for="the taint")
        if mark.preparing:
            return Finding(waits_for="the checks and waits of its request")
        return self._approve(retirement, mark)

    def _objection(self, retirement: Retirement) -> str:
        situation, node, intent = self._situation, retirement.node, retirement.intent
        if (current := self._current(retirement)) and current.objection:
            return current.objection
        if node.uid != intent.node_uid:
            return "another Node has taken its name"
        staying = [pod for pod in tenants(situation, node.key) if pod.deleted_at is None]
        if intent.cycle:
            return next((k.message for k in map(self._budgets.forbids, staying) if k), "")
        if intent.group not in situation.fleet.groups:
            return f"group {intent.group} is no longer managed"
        if keep := self._keeps_node(retirement):
            return keep.message
        for pod in situation.snapshot.pods_on(node.key):
            if pod.deleted_at is None and (keep := pod_blocker(situation, self._budgets, pod)):
                return keep.message
        if intent.cause is Cause.EMPTY and staying:
            return f"pod {staying[0].key} has landed on it"
        # Once any drain has evicted, a budget at 0 may be our own doing.
        untouched = self._alone and current is None and not intent.adopts
        if untouched and (keep := self._budgets.exhausted(staying)):
            return keep.message
        return ""

    def _keeps_node(self, retirement: Retirement) -> Keep | None:
        situation, intent = self._situation, retirement.intent
        if not intent.is_unused_replacement:
            return scale_down_stopped(situation, intent.group) or node_protection(retirement.node)
        # Healing goes on with scale-down off. With scaling off, the annotation is our own shield.
        return node_protection(retirement.node) if situation.policy.up.scaling else None

    def _hold_room(self, retirement: Retirement) -> str:
        """Returns an objection if pods that are still running would have nowhere to go."""
        simulation = self._mover.simulation
        before = simulation.mark()
        moves = self._mover.attempt([retirement.node.key])
        homeless = [pod for pod in moves.stranded if pod.deleted_at is None]
        if homeless and not retirement.intent.cycle:
            objection = self._mover.why_stranded(homeless[0])
            simulation.rollback(before)
            return objection
        self._mover.commit(moves, under_way=True)
        return ""

    def _approve(self, retirement: Retirement, mark: RetirementMark) -> Finding:
        snapshot = self._situation.snapshot
        pods = [p for p in snapshot.pods_on(retirement.node.key) if not (p.daemon or p.static)]
        before = self._approved_before(retirement)
        others_remain = any(
            pod.deleted_at is None and not is_resident(pod) and not self._is_ours(pod)
            for pod in pods
        )
        finding, over_budget = Finding(), ""
        forced = retirement.intent.cycle and retirement.intent.cycle.force_after
        for pod in pods:
            if pod.deleted_at is not None or is_resident(pod):
                finding.approved.append(pod)
            elif (limit := self._job_limit(pod, mark)) is not None:
                finding.wait(f"the job that pod {pod.key} is running", limit)
                finding.polls = True
            elif self._is_ours(pod) and others_remain:
                continue
            elif self._is_ours(pod) and pod.key not in self._mover.destinations:
                finding.wait(f"room for nodeherd's own pod {pod.key}")
            elif pod.uid in before or not (refusal := self._spend(pod)):
                finding.approved.append(pod)
            elif forced and not pod.ready:
                finding.approved.append(pod)
                finding.wait(refusal)
            else:
                over_budget = over_budget or refusal
        if over_budget:
            self._wait_for_budget(retirement, mark, finding, over_budget)
        return finding

    def _wait_for_budget(
        self, retirement: Retirement, mark: RetirementMark, finding: Finding, refusal: str
    ) -> None:
        """The actuator never tries a pod that is not approved, so its time-out is kept here."""
        now, patience = self._situation.now, retirement.intent.rules.eviction_timeout
        progressing = any(not is_resident(pod) for pod in finding.approved)
        if patience is None or progressing:
            finding.wait(refusal)
            return
        finding.stalled_since = self._situation.memory.disrupt.stalled_since.get(mark.action, now)
        finding.wait(refusal, finding.stalled_since + patience)
        if now >= finding.stalled_since + patience:
            finding.approved = []
            finding.objection = f"it has waited {format_duration(patience)} for {refusal}"

    def _spend(self, pod: Pod) -> str:
        """Returns what the pod must wait for, if its budget has nothing left."""
        if budget := self._budgets.charged_for(pod):
            if self._promised[budget.key] >= budget.disruptions_allowed:
                return f"PodDisruptionBudget {budget.key} to let pod {pod.key} go"
            self._promised[budget.key] += 1
        return ""

    def _job_limit(self, pod: Pod, mark: RetirementMark) -> float | None:
        # A worker takes new jobs until it is signalled, so later ones are not waited for.
        started_at = self._situation.snapshot.ledger.jobs_started_at.get(pod.key)
        limit = mark.tainted_at + self._situation.policy.disruption.max_job_wait
        waits = started_at is not None and started_at <= mark.tainted_at
        return limit if waits and self._situation.now < limit else None

    def _is_ours(self, pod: Pod) -> bool:
        return _OWN_LABEL in self._situation.snapshot.shape_of(pod).labels.items()

    def _current(self, retirement: Retirement) -> Ruling | None:
        rulings = self._situation.snapshot.ledger.rulings
        return rulings.get(retirement.action.id) if retirement.action else None

    def _approved_before(self, retirement: Retirement) -> frozenset[str]:
        current = self._current(retirement)
        return frozenset(current.approved if current else ())
