"""One scope's loop: catch up with the events, plan, and commit to the ledger."""

import math
from collections.abc import Callable
from contextlib import suppress

import structlog
from msgspec.structs import replace

from nodeherd.model.actions import Action, Grow, Report, describe
from nodeherd.model.errors import Conflict, UnreadableFormat
from nodeherd.model.history import Entry, PlanInput, is_routine
from nodeherd.model.plans import Plan, Scope
from nodeherd.model.policy import Policy
from nodeherd.model.wakeups import IDLE, Task, Wake, Wakeup
from nodeherd.store.epoch import EpochEnded, OtherFormat, end_unreadable_epoch
from nodeherd.store.jobs import read_jobs_started
from nodeherd.store.ledger import Ledger, step_of
from nodeherd.store.queues import planner_queue, queue_depths
from nodeherd.store.store import Store
from nodeherd.store.wakeups import acknowledge
from nodeherd_planner.decide.bill.changes import bill_changes
from nodeherd_planner.decision import RELEASE, Decision, Look, plan_from, situation_of
from nodeherd_planner.dry_run import DryRunPlanner
from nodeherd_planner.metrics import LatestPlan
from nodeherd_planner.mirror import Mirror
from nodeherd_planner.recording.recorder import Recorder
from nodeherd_planner.recording.settings import DEFAULT_HISTORY_SIZE

log = structlog.get_logger()

# However many tasks are lost, a scope goes no longer than this without a plan.
LONGEST_SLEEP = 10.0
_ATTEMPTS = 3
_PASS_ON_AFTER = 1.0
# The Events about a purchase would take the actuator's time from the purchase itself.
_REPORT_DELAY = 0.1


class Planner:
    def __init__(
        self,
        store: Store,
        scope: Scope,
        policy: Policy,
        wake: Wake,
        clock: Callable[[], float],
        history_size: int = DEFAULT_HISTORY_SIZE,
        dry_run: bool = False,
        longest_sleep: float = LONGEST_SLEEP,
        reporting: bool = True,
    ) -> None:
        """Without `reporting`, no plan, verdict or metric is kept."""
        self._longest_sleep = longest_sleep
        self._reporting = reporting
        self.recorder = Recorder(store, history_size)
        self._dry_run = DryRunPlanner(store) if dry_run else None
        self._store = store
        self._scope = scope
        self._policy = policy
        self._wake = wake
        self._clock = clock
        self._ledger = Ledger(store)
        self._mirror = Mirror(store)
        self.latest = LatestPlan(scope)
        # The failed launches that the latest answer was the first to see.
        self.failures: list[Entry] = []

    def answer(self) -> str:
        """Of the wake-ups that piled up in the queue during a plan, only the last one plans."""
        self.failures = []
        if not queue_depths(self._store)[planner_queue(self._scope)]:
            return self.run()
        # The next task may be a replay, or get lost. A plan clears this timer.
        self._sleep_until(self._clock() + _PASS_ON_AFTER)
        return f"{IDLE}: a later wake-up is queued"

    def run(self) -> str:
        """Plan once, and say in a line what came of it, under the ids that history has."""
        acknowledge(self._store, Wakeup(Task.PLAN, self._scope))
        for _ in range(_ATTEMPTS):
            try:
                with suppress(Conflict):
                    return self._plan_and_commit()
            except UnreadableFormat as error:
                end_unreadable_epoch(self._store, error)
                return self._stand_aside(error)
            except OtherFormat as error:
                return self._stand_aside(error)
            except EpochEnded:
                self._sleep_until(math.inf)
                return f"{IDLE} until the watcher publishes"
        self._sleep_until(self._clock())
        return f"{IDLE} until the next plan"

    def look(self, scope: Scope) -> Look:
        # The ledger first: the events read next then reach at least as far as its last plan's.
        reading = self._ledger.read(self._clock())
        seen = self._mirror.catch_up(reading.epoch)
        now = self._clock()
        view = replace(
            reading.view,
            epoch_started_at=seen.epoch_started_at,
            fresh_at=seen.fresh_at,
            jobs_started_at=read_jobs_started(self._store, now) if scope is Scope.DISRUPT else {},
        )
        self._mirror.snapshot.ledger = view
        given = PlanInput(RELEASE, scope, now, self._policy, reading.memory, view)
        return Look(reading, seen, self._mirror.snapshot, given)

    def commit(self, look: Look, made: Plan, by: str = "planner") -> list[Action]:
        reading, decision = look.reading, str(look.seen.position)
        if not (made.intents or made.approvals) and made.memory == reading.memory:
            return []
        given = look.input
        changes = bill_changes(situation_of(look.snapshot, given), made) if self._reporting else {}
        actions = self._ledger.commit(reading, given.scope, made, decision, given.now, by, changes)
        buying = any(isinstance(action.intent, Grow) for action in actions)
        for action in actions:
            if buying and isinstance(action.intent, Report):
                self._ledger.timers.set(step_of(action.id), given.now + _REPORT_DELAY)
            else:
                self._wake(step_of(action.id))
            log.info(describe(action.intent), decision=decision, action=action.id)
        # No event tells the grow scope of pods that are to make room.
        if made.memory.disrupt.making_room != reading.memory.disrupt.making_room:
            self._wake(Wakeup(Task.PLAN, Scope.GROW))
        for action_id in made.approvals:
            self._wake(step_of(action_id))
        return actions

    def _plan_and_commit(self) -> str:
        look = self.look(self._scope)
        made = plan_from(look.snapshot, look.input)
        actions = self.commit(look, self._dry_run.to_commit(look, made) if self._dry_run else made)
        decision = Decision(look.reading, look.seen, look.snapshot, look.input, made, actions)
        if self._reporting:
            self.recorder.record(decision)
        if self._dry_run:
            self._dry_run.compare(decision)
        wake_at = math.inf if made.wake_at is None else made.wake_at
        self._sleep_until(min(wake_at, self.recorder.due_at))
        if self._reporting:
            self.latest.observe(decision)
            self.failures = decision.failed_launches
        news = [f"{one.id}: {one.summary}: {one.message.rstrip('.')}" for one in self.failures]
        if notable := [describe(one.intent) for one in actions if not is_routine(one.intent)]:
            news.append(f"{look.reading.plan_id(self._scope)}: {'; '.join(notable)}")
        return "; ".join(news) or IDLE

    def _stand_aside(self, why: Exception) -> str:
        """The wake-up is passed on soon, since a planner of another release may be able to plan."""
        self._sleep_until(self._clock() + _PASS_ON_AFTER)
        return f"{IDLE}: {why}"

    def _sleep_until(self, wake_at: float) -> None:
        latest = self._clock() + self._longest_sleep
        self._ledger.timers.set(Wakeup(Task.TICK, self._scope), min(wake_at, latest))
