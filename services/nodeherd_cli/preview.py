"""A plan that is only shown, with what it was made from."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from nodeherd.model.actions import Grow
from nodeherd.model.history import PlanInput
from nodeherd.model.node_verdicts import NodeOutcome, NodeVerdict
from nodeherd.model.plans import Memory, Plan, Scope
from nodeherd.model.policy import Policy
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.scale_up.grow import group_verdicts
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot


@dataclass(frozen=True)
class Preview:
    plan: Plan
    situation: Situation
    reading: Reading

    @cached_property
    def added(self) -> Counter[str]:
        """Nodes to buy, by group."""
        added: Counter[str] = Counter()
        for intent in self.plan.intents:
            if isinstance(intent, Grow):
                added[intent.group] += intent.add
        return added

    @cached_property
    def removed(self) -> list[NodeVerdict]:
        return [node for node in self.plan.nodes if node.outcome is NodeOutcome.REMOVE]

    @cached_property
    def kept(self) -> list[NodeVerdict]:
        return [node for node in self.plan.nodes if node.outcome is NodeOutcome.KEEP]

    @cached_property
    def prices(self) -> dict[str, float]:
        """For an hour of one node, by group."""
        return {group.group: group.price.per_hour for group in self.plan.groups if group.price}


def make_preview(reading: Reading, policy: Policy, now: float) -> Preview:
    snapshot = Snapshot(reading.records)
    decided = plan(snapshot, Memory(), policy, now, Scope.PREVIEW)
    return Preview(decided, Situation(snapshot, Memory(), policy, now, preview=True), reading)


def recorded_preview(reading: Reading, given: PlanInput) -> Preview:
    """As the live planner decided: one scope, with its timers running."""
    # Imported late: it brings in Redis's client, which is a third of the start-up.
    from nodeherd_planner.decision import plan_from

    snapshot = Snapshot(reading.records)
    decided = plan_from(snapshot, given)
    situation = Situation(snapshot, given.memory, given.policy, given.now)
    # A disrupt plan says nothing of groups, but their prices are shown.
    return Preview(replace(decided, groups=group_verdicts(situation.fleet)), situation, reading)
