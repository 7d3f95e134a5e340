"""The ledger: every open action, each group's target and each scope's memory.

This is the planner's side. `locks.py` is the actuator's.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from nodeherd.model.actions import (
    Action,
    BillChange,
    CancelUnmet,
    EvictPods,
    Grow,
    Intent,
    Nominate,
    RemoveUnregistered,
    Report,
)
from nodeherd.model.cycling_actions import Attach, CheckHealth, Detach
from nodeherd.model.disrupt_memory import DisruptMemory
from nodeherd.model.grow_memory import GrowMemory
from nodeherd.model.ledger import LedgerView, Target
from nodeherd.model.plans import Memory, Plan, Scope
from nodeherd.model.retirement import Approval, Retire
from nodeherd.model.sizes import NO_TARGET, pending_growth
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.formats import pack, unpack
from nodeherd.store.store import Store
from nodeherd.store.timers import REFIRE_AFTER, Timers
from nodeherd.store.transactions import Transaction, Transactions, as_dict

ENDED_KEPT = 200
_ENDED_KEPT_FOR = 3600.0
# While the actuator is down, Events and hints beyond this many open actions are dropped.
_MOST_OPEN_ACTIONS = 1000


def subject_of(intent: Intent) -> str | None:
    """What an action has to itself while it is open."""
    match intent:
        case Retire() | RemoveUnregistered():
            return f"instance {intent.provider_id}"
        case CancelUnmet():
            return f"shortfall {intent.group}"
        case EvictPods():
            return f"pods of {intent.node}"
        case Attach() | Detach():
            return f"membership {intent.provider_id}"
        case CheckHealth():
            return f"health {intent.request_uid}"
    return None


@dataclass(frozen=True)
class Reading:
    """The ledger at one instant. A plan made from it commits against it."""

    epoch: str
    view: LedgerView
    memory: Memory
    state: dict[str, bytes]
    stored_targets: dict[str, bytes]

    def plan_id(self, scope: Scope) -> str:
        """Of the plan that commits against this reading. Its actions' ids begin with it."""
        return f"{self.epoch}-{scope[0]}{int(self.state.get(f'{scope} version', 0)) + 1}"


class Ledger:
    def __init__(self, store: Store) -> None:
        self.state = store.key("ledger", "state")
        self.actions = store.key("ledger", "actions")
        self.subjects = store.key("ledger", "subjects")
        self.approvals = store.key("ledger", "rulings")
        self.targets = store.key("ledger", "targets")
        self.locks = store.key("ledger", "locks")
        self.ended = store.key("ledger", "ended")
        self.timers = Timers(store)
        tables = [self.actions, self.subjects, self.approvals, self.targets, self.locks, self.ended]
        self.run = Transactions(store, [self.state, *tables]).run

    def read(self, now: float) -> Reading:
        """Raises EpochEnded while there is no epoch."""
        reads = Transaction().do("LRANGE", self.ended, 0, -1)
        for key in (self.state, self.actions, self.approvals, self.targets):
            reads.do("HGETALL", key)
        epoch, (stored_ended, *hashes) = self.run(reads)
        state, actions, approvals, targets = map(as_dict, hashes)
        ended = sorted((unpack(stored, Action) for stored in stored_ended), key=lambda a: a.id)
        view = LedgerView(
            actions=tuple(unpack(stored, Action) for stored in actions.values()),
            ended=tuple(a for a in ended if now - (a.ended_at or 0) < _ENDED_KEPT_FOR),
            approvals={name: unpack(stored, Approval) for name, stored in approvals.items()},
            targets={name: unpack(stored, Target) for name, stored in targets.items()},
        )
        empty = pack({})
        memory = Memory(
            unpack(state.get("grow memory", empty), GrowMemory),
            unpack(state.get("disrupt memory", empty), DisruptMemory),
        )
        return Reading(epoch, view, memory, state, targets)

    def commit(
        self,
        reading: Reading,
        scope: Scope,
        plan: Plan,
        decision: str,
        now: float,
        by: str = "planner",
        bill_changes: Mapping[int, BillChange] | None = None,
    ) -> list[Action]:
        """Open the plan's actions, all or none. Raises Conflict if it must be made again.

        `bill_changes` is by the index of the intent.
        """
        commit = Transaction(reading.epoch)
        self._advance(commit, reading, f"{scope} version")
        memory = plan.memory.grow if scope is Scope.GROW else plan.memory.disrupt
        commit.do("HSET", self.state, f"{scope} memory", pack(memory))
        crowded = len(reading.view.actions) >= _MOST_OPEN_ACTIONS
        intents = [
            (intent, (bill_changes or {}).get(index))
            for index, intent in enumerate(plan.intents)
            if not (crowded and isinstance(intent, Report | Nominate))
        ]
        plan_id = reading.plan_id(scope)
        actions = [
            Action(f"{plan_id}-{number}", intent, decision, now, by, bill_change=change)
            for number, (intent, change) in enumerate(intents, 1)
        ]
        self._open(commit, reading, actions, now)
        for action_id, approval in plan.approvals.items():
            # The action may end meanwhile. Its approval then goes at the next commit.
            commit.do("HSET", self.approvals, action_id, pack(approval))
        for action_id in reading.view.approvals.keys() - {a.id for a in reading.view.actions}:
            commit.do("HDEL", self.approvals, action_id)
        self.run(commit)
        return actions

    def request(self, action_id: str, intent: Intent, by: str, now: float) -> None:
        """Open an action that a person asked for, and that reserves nothing."""
        action = Action(action_id, intent, action_id, now, by)
        opening = Transaction().do("HSET", self.actions, action_id, pack(action))
        self.run(opening.do("ZADD", self.timers.key, now + REFIRE_AFTER, str(step_of(action_id))))

    def is_open(self, action_id: str) -> bool:
        try:
            return bool(self.run(Transaction().do("HEXISTS", self.actions, action_id))[1][0])
        except EpochEnded:
            return False

    def _open(
        self, commit: Transaction, reading: Reading, actions: list[Action], now: float
    ) -> None:
        # The plan checked the cluster's limits and the disruption budget against what it read.
        # They still hold if no other plan, of either scope, has bought or retired since.
        if any(isinstance(action.intent, Grow | Detach) for action in actions):
            self._advance(commit, reading, "purchases")
        if any(isinstance(action.intent, Retire) for action in actions):
            self._advance(commit, reading, "retirements")
        for action in actions:
            if subject := subject_of(action.intent):
                commit.expect(self.subjects, subject, None)
                commit.do("HSET", self.subjects, subject, action.id)
            if isinstance(grow := action.intent, Grow):
                seen = reading.view.targets.get(grow.group, NO_TARGET)
                stored = reading.stored_targets.get(grow.group)
                self.swap_target(commit, grow.group, stored, pending_growth(seen, action.id, grow))
            commit.do("HSET", self.actions, action.id, pack(action))
            commit.do("ZADD", self.timers.key, now + REFIRE_AFTER, str(step_of(action.id)))

    def swap_target(self, swap: Transaction, group: str, old: bytes | None, new: Target) -> None:
        """`old` is as it was read. Packed again, it would lack what a newer release added."""
        swap.expect(self.targets, group, old)
        swap.do("HSET", self.targets, group, pack(new))

    def _advance(self, commit: Transaction, reading: Reading, counter: str) -> None:
        seen = reading.state.get(counter)
        commit.expect(self.state, counter, seen).do("HINCRBY", self.state, counter, 1)


def step_of(action_id: str) -> Wakeup:
    return Wakeup(Task.STEP, action_id)
