"""One plan, with everything that it was made from and what came of it."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

from nodeherd.model.actions import Action, Grow, Outcome
from nodeherd.model.history import Entry, Kind, PlanInput, Topic
from nodeherd.model.plans import Plan
from nodeherd.store.events import CatchUp
from nodeherd.store.ledger import Reading
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot

RELEASE = version("nodeherd")


@dataclass(frozen=True)
class Look:
    """The world at one instant. Its snapshot holds only until the mirror next catches up."""

    reading: Reading
    seen: CatchUp
    snapshot: Snapshot
    input: PlanInput


@dataclass(frozen=True)
class Decision(Look):
    plan: Plan
    actions: list[Action]

    @cached_property
    def failed_launches(self) -> list[Entry]:
        """Launches that failed after the cloud took our call, and that this plan is first to see.

        A call that the cloud refuses is left out, because its own action reports it.
        """
        before, now = self.input.memory.grow.launches, self.input.now
        refused = {one.ended_at for one in self.input.ledger.ended if one.outcome is Outcome.FAILED}
        sizes = {verdict.group: verdict.target_size for verdict in self.plan.groups}
        entries = []
        for group, launches in self.plan.memory.grow.launches.items():
            backoff, earlier = launches.backoff, before[group].backoff if group in before else None
            if backoff is None or backoff.failed_at in refused:
                continue
            if earlier is None or backoff.until > earlier.until:
                entry_id = f"{self.reading.plan_id(self.input.scope)}-{group}"
                grow = Grow(group, max(launches.unmet, 1), sizes.get(group, 0))
                entry = Entry(
                    entry_id,
                    Kind.ACTION,
                    now,
                    f"launch machines in {group}",
                    Outcome.FAILED,
                    backoff.message,
                    topic=Topic.LAUNCH_FAILED,
                    action=Action(entry_id, grow, str(self.seen.position), now),
                )
                entries.append(entry)
        return entries


def plan_from(snapshot: Snapshot, given: PlanInput) -> Plan:
    snapshot.ledger = given.ledger
    return plan(snapshot, given.memory, given.policy, given.now, given.scope)


def situation_of(snapshot: Snapshot, given: PlanInput) -> Situation:
    return Situation(snapshot, given.memory, given.policy, given.now)
