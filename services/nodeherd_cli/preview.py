"""A plan that is only shown, with what it was made from."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from nodeherd.model.actions import Grow
from nodeherd.model.groups import Group
from nodeherd.model.history import PlanInput
from nodeherd.model.node_verdicts import NodeOutcome, NodeVerdict
from nodeherd.model.plans import Memory, Plan, Scope
from nodeherd.model.policy import Policy
from nodeherd.model.records import Change
from nodeherd.model.words import some
from nodeherd_cli.render.text import hourly
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_planner.decide.advice import recommended_saving
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.scale_up.grow import group_verdicts
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot


@dataclass(frozen=True)
class Preview:
    plan: Plan
    situation: Situation
    reading: Reading
    # An hour, beyond what this plan saves. None if it was not worked out.
    recommended_saving: float | None = 0.0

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
    if policy.down.replace_with_cheaper:
        reading.warnings += _unpriced_groups(snapshot, policy, now, decided)
    situation = Situation(snapshot, Memory(), policy, now, preview=True)
    saving = recommended_saving(snapshot, Memory(), policy, now, decided)
    return Preview(decided, situation, reading, saving)


def _unpriced_groups(snapshot: Snapshot, policy: Policy, now: float, decided: Plan) -> list[str]:
    """Says what replacement would save if the estimates could be trusted."""
    groups, estimates = snapshot.records[Group], {g.group: g.price for g in decided.groups}
    unpriced = tuple(groups[name] for name in estimates if groups[name].price is None)
    if not unpriced:
        return []
    snapshot.apply(Change(tuple(replace(one, price=estimates[one.key]) for one in unpriced)))
    cost, before = plan(snapshot, Memory(), policy, now, Scope.PREVIEW).cost, decided.cost
    snapshot.apply(Change(unpriced))
    more = cost.net_saving - before.net_saving
    saving = f"about {hourly(more)} an hour" if more > 1e-6 else "nothing"
    return [
        f"--replace-with-cheaper leaves out the groups with no price: "
        f"{some([one.key for one in unpriced])}. At their estimated prices it would save {saving} "
        "more. Give each a pricePerHour in a --groups file."
    ]


def recorded_preview(reading: Reading, given: PlanInput) -> Preview:
    """As the live planner decided: one scope, with its timers running."""
    # Imported late: it brings in Redis's client, which is a third of the start-up.
    from nodeherd_planner.decision import plan_from

    snapshot = Snapshot(reading.records)
    decided = plan_from(snapshot, given)
    situation = Situation(snapshot, given.memory, given.policy, given.now)
    # A disrupt plan says nothing of groups, but their prices are shown.
    return Preview(replace(decided, groups=group_verdicts(situation.fleet)), situation, reading)
