"""One scope's loop: catch up with the events, plan, and commit to the ledger."""

import math
from collections.abc import Callable
from contextlib import suppress

import structlog
from msgspec.structs import replace

from nodeherd.model.actions import Action, describe
from nodeherd.model.errors import Conflict
from nodeherd.model.plans import Plan, Scope
from nodeherd.model.policy import Policy
from nodeherd.model.wakeups import Task, Wake, Wakeup
from nodeherd.store.epoch import EpochEnded, end_epoch
from nodeherd.store.formats import UnreadableFormat
from nodeherd.store.jobs import read_jobs_started
from nodeherd.store.ledger import Ledger, Reading, step_of
from nodeherd.store.store import Store
from nodeherd.store.wakeups import acknowledge
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.mirror import Mirror

log = structlog.get_logger()

# However many tasks are lost, a scope goes no longer than this without a plan.
LONGEST_SLEEP = 10.0
_ATTEMPTS = 3


class Planner:
    def __init__(
        self, store: Store, scope: Scope, policy: Policy, wake: Wake, clock: Callable[[], float]
    ) -> None:
        self._store = store
        self._scope = scope
        self._policy = policy
        self._wake = wake
        self._clock = clock
        self._ledger = Ledger(store)
        self._mirror = Mirror(store)

    def run(self) -> str:
        """Plan once, and say in a line what came of it."""
        acknowledge(self._store, Wakeup(Task.PLAN, self._scope))
        for _ in range(_ATTEMPTS):
            try:
                with suppress(Conflict):
                    return self._plan_and_commit()
            except UnreadableFormat as error:
                log.warning("starting a new epoch", cause=str(error))
                end_epoch(self._store)
                break
            except EpochEnded:
                self._sleep_until(math.inf)
                return "waiting for the watcher"
        self._sleep_until(self._clock())
        return "will plan again"

    def _plan_and_commit(self) -> str:
        # The ledger first: the events read next then reach at least as far as its last plan's.
        reading = self._ledger.read(self._clock())
        seen = self._mirror.catch_up(reading.epoch)
        now = self._clock()
        snapshot = self._mirror.snapshot
        snapshot.ledger = replace(
            reading.view,
            epoch_started_at=seen.epoch_started_at,
            fresh_at=seen.fresh_at,
            jobs_started_at=(
                read_jobs_started(self._store, now) if self._scope is Scope.DISRUPT else {}
            ),
        )
        made = plan(snapshot, reading.memory, self._policy, now, self._scope)
        actions = self._commit(reading, made, str(seen.position), now)
        self._sleep_until(math.inf if made.wake_at is None else made.wake_at)
        return "; ".join(describe(action.intent) for action in actions) or "nothing to do"

    def _commit(self, reading: Reading, made: Plan, decision: str, now: float) -> list[Action]:
        if not (made.intents or made.rulings) and made.memory == reading.memory:
            return []
        actions = self._ledger.commit(reading, self._scope, made, decision, now)
        for action in actions:
            self._wake(step_of(action.id))
            log.info(describe(action.intent), decision=decision, action=action.id)
        for action_id in made.rulings:
            self._wake(step_of(action_id))
        return actions

    def _sleep_until(self, wake_at: float) -> None:
        latest = self._clock() + LONGEST_SLEEP
        self._ledger.timers.set(Wakeup(Task.TICK, self._scope), min(wake_at, latest))
