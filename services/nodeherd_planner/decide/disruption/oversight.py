"""The first part of every disrupt plan: see to the retirements that are under way.

Scale-down and cycling then start new ones from the room and the budgets that are left.
"""

from collections.abc import Mapping

import msgspec

from nodeherd.model.actions import Intent
from nodeherd.model.disrupt_memory import DisruptMemory
from nodeherd.model.keys import RETIRING_TAINT
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Ruling
from nodeherd_planner.decide.disruption.brake import Brake
from nodeherd_planner.decide.disruption.doubts import doubt
from nodeherd_planner.decide.disruption.drained_pods import tenants
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.moves import Mover
from nodeherd_planner.decide.disruption.node_budget import NodeBudget
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets
from nodeherd_planner.decide.disruption.retirements import Retirement, retirements_under_way
from nodeherd_planner.decide.disruption.rulings import Finding, Judge, renewal_at
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

_JOB_POLL = 2.0


class Oversight:
    """`seats` says on which node of the simulation each pending pod has been put."""

    def __init__(
        self, situation: Situation, simulation: Simulation, seats: Mapping[str, str]
    ) -> None:
        self.situation = situation
        self.retirements = retirements_under_way(situation)
        self.mover = Mover(situation, simulation, seats)
        self.pod_budgets = PodBudgets(situation.snapshot)
        self.node_budget = NodeBudget(
            situation, (retirement.intent.group for retirement in self.retirements.values())
        )
        self.doubt = doubt(situation)
        # Why no retirement may start in this plan, though there is no doubt.
        self.hold: Keep | None = None
        self.intents: list[Intent] = []
        self.rulings: dict[str, Ruling] = {}
        self.verdicts: dict[str, NodeVerdict] = {}
        # By node under retirement: what its drain waits for.
        self.waits: dict[str, str] = {}
        self.wake_times: list[float] = []
        self._brake = Brake(situation)
        self._stalled_since: dict[str, float] = {}

        self._examine_retirements()
        self._hold_room_for_other_drains()
        if not situation.preview:
            self._adopt_orphans()
            self._check_brake()

    @property
    def too_many_unready(self) -> bool:
        return self.doubt is not None and self.doubt.reason is NodeReason.TOO_MANY_UNREADY

    def remember(self, memory: DisruptMemory) -> DisruptMemory:
        return msgspec.structs.replace(
            memory,
            destinations=dict(sorted(self.mover.destinations.items())),
            stalled_since=self._stalled_since,
            evicted=tuple(self._brake.followed),
        )

    def _examine_retirements(self) -> None:
        retirements = list(self.retirements.values())
        judge = Judge(self.situation, self.mover, self.pod_budgets, retirements)
        for retirement in retirements:
            finding = judge.examine(retirement)
            self.waits[retirement.node.key] = finding.waits_for
            self.verdicts[retirement.node.key] = self._verdict(retirement, finding)
            if not (self._is_held_up(retirement) or self.situation.preview):
                self._rule(retirement, finding)

    def _is_held_up(self, retirement: Retirement) -> bool:
        """A bad image's empty replacements may go, or the cluster would stay unhealthy for good."""
        if retirement.intent.is_unused_replacement and self.too_many_unready:
            return bool(tenants(self.situation, retirement.node.key))
        return self.doubt is not None

    def _rule(self, retirement: Retirement, finding: Finding) -> None:
        if retirement.action is None or retirement.mark is None or retirement.terminating:
            return
        action = retirement.action.id
        current = self.situation.snapshot.ledger.rulings.get(action)
        ruling = finding.ruling(current, self.situation.now)
        if ruling != current:
            self.rulings[action] = ruling
        self.wake_times.append(renewal_at(ruling))
        if finding.polls:
            self.wake_times.append(self.situation.now + _JOB_POLL)
        if finding.stalled_since is not None:
            self._stalled_since[action] = finding.stalled_since
        activity = retirement.intent.activity
        self._brake.follow(retirement.node.key, activity, finding.approved)

    def _verdict(self, retirement: Retirement, finding: Finding) -> NodeVerdict:
        name, intent = retirement.node.key, retirement.intent
        if finding.objection:
            message = f"its removal is being undone: {finding.objection}"
            return Keep(NodeReason.BACKED_OFF, message).verdict(name, intent.group)
        message = f"it is being retired: {intent.message}"
        if self.doubt and self._is_held_up(retirement):
            message += f"; held up, because {self.doubt.message}"
        elif finding.waits_for:
            message += f"; waiting for {finding.waits_for}"
        return NodeVerdict(
            name,
            NodeOutcome.REMOVE,
            NodeReason.RETIRING,
            message,
            intent.group,
            moves=self.mover.destinations_from(name),
            until=finding.until,
        )

    def _hold_room_for_other_drains(self) -> None:
        """Pods on nodes that something else is taking away will need room and budget too."""
        nodes, fleet = self.situation.snapshot.records[Node], self.situation.fleet
        for name in self.situation.snapshot.node_names():
            going = fleet.state_of(name) in (NodeState.LEAVING, NodeState.INTERRUPTED)
            if going and name not in self.retirements:
                self.mover.commit(self.mover.attempt([name]), under_way=True)
                if nodes[name].has_taint(RETIRING_TAINT):
                    self.pod_budgets.claim(tenants(self.situation, name))

    def _adopt_orphans(self) -> None:
        for retirement in self.retirements.values():
            if adoption := retirement.adoption():
                self.intents.append(adoption)
                message = f"the unfinished retirement of {adoption.node} is taken over first"
                self.hold = Keep(NodeReason.WAITING_ITS_TURN, message)

    def _check_brake(self) -> None:
        if not self.doubt and (pauses := self._brake.check(self.retirements)):
            self.intents += pauses
            self.hold = Keep(NodeReason.PAUSED, "evicted pods have not come back")
        self.wake_times += self._brake.deadlines()
