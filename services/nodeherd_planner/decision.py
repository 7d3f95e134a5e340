"""One plan, with everything that it was made from and what came of it."""

from dataclasses import dataclass
from importlib.metadata import version

from nodeherd.model.actions import Action
from nodeherd.model.history import PlanInput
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


def plan_from(snapshot: Snapshot, given: PlanInput) -> Plan:
    snapshot.ledger = given.ledger
    return plan(snapshot, given.memory, given.policy, given.now, given.scope)


def situation_of(snapshot: Snapshot, given: PlanInput) -> Situation:
    return Situation(snapshot, given.memory, given.policy, given.now)
