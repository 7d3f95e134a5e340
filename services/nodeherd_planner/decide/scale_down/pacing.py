"""Which of the unneeded nodes begin to leave in this plan."""

from collections.abc import Collection, Sequence

from nodeherd.model.disrupt_memory import LastChanges
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import CANDIDATE_TAINT
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.drained_pods import tenants
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.scale_down.candidates import Candidate
from nodeherd_planner.decide.scale_down.delays import cooling_down
from nodeherd_planner.decide.scale_down.search import budget_refusal, spend_budgets

# The longest that a drain waits for the soft taints to show.
_SOFT_TAINT_WAIT = 15.0


class Pacing:
    def __init__(
        self,
        oversight: Oversight,
        last: LastChanges,
        unneeded: Sequence[Candidate],
        replaced: Collection[str],
    ) -> None:
        """The `replaced` have done their waiting before their replacements were bought."""
        self._oversight, self._unneeded, self._replaced = oversight, unneeded, replaced
        self._situation = situation = oversight.situation
        before = situation.memory.disrupt.unneeded_since
        self.unneeded_since = {one.name: before.get(one.name, situation.now) for one in unneeded}
        groups = situation.fleet.groups
        self._cooling = {name: cooling_down(situation, last, name) for name in groups}
        leaving = [
            name
            for name, retirement in oversight.retirements.items()
            if retirement.intent.cause is not Cause.CYCLED and not retirement.terminating
        ]
        self._removals = len(leaving)
        self._drains = sum(bool(tenants(situation, name)) for name in leaving)
        untainted = [one for one in unneeded if not one.node.has_taint(CANDIDATE_TAINT)]
        self._untainted = {one.name for one in untainted if not one.unready}

    def held_back(self) -> dict[str, Keep]:
        """Why each node that must wait does. The others start, and spend their budgets."""
        waiting = {}
        for candidate in sorted(self._unneeded, key=lambda one: (bool(one.pods), one.mid_job)):
            if keep := self._too_soon(candidate) or self._no_turn(candidate):
                waiting[candidate.name] = keep
            else:
                spend_budgets(self._oversight, candidate)
                self._untainted.discard(candidate.name)
                self._removals += 1
                self._drains += bool(candidate.pods)
        return waiting

    def _too_soon(self, candidate: Candidate) -> Keep | None:
        if candidate.name in self._replaced:
            return None
        due = self.unneeded_since[candidate.name] + candidate.patience
        cooling = self._cooling[candidate.group.name]
        if self._situation.now < due and not (cooling and cooling.until and cooling.until > due):
            message = f"it must stay so for {format_duration(candidate.patience)}"
            return Keep(NodeReason.NOT_UNNEEDED_LONG_ENOUGH, message, until=due)
        return cooling

    def _no_turn(self, candidate: Candidate) -> Keep | None:
        policy = self._situation.policy.down
        if keep := self._oversight.hold or budget_refusal(self._oversight, [candidate]):
            return keep
        if self._removals >= policy.max_scale_down_parallelism:
            limit = f"--max-scale-down-parallelism={policy.max_scale_down_parallelism}"
            return Keep(NodeReason.WAITING_ITS_TURN, f"other removals take up {limit}")
        if not candidate.pods:
            return None
        if self._drains >= policy.max_drain_parallelism:
            limit = f"--max-drain-parallelism={policy.max_drain_parallelism}"
            return Keep(NodeReason.WAITING_ITS_TURN, f"other drains take up {limit}")
        # Otherwise the scheduler would send its pods to the emptiest nodes: the next to go.
        until = self.unneeded_since[candidate.name] + _SOFT_TAINT_WAIT
        unmarked = len(self._untainted) > (candidate.name in self._untainted)
        if policy.max_bulk_soft_taint_count and unmarked and self._situation.now < until:
            message = "the other unneeded nodes are being marked first"
            return Keep(NodeReason.WAITING_ITS_TURN, message, until=until)
        return None
