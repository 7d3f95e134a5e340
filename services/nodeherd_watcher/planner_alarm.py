"""Decides which planner a published change wakes, and when."""

import math

from nodeherd.model.plans import LIVE_SCOPES, Scope
from nodeherd.model.wakeups import Task, Wake, Wakeup
from nodeherd.store.store import Store
from nodeherd.store.wakeups import wake_once
from nodeherd_watcher.mirror import Batch

# Removing can wait, and its plans should not take the CPU from a purchase.
DISRUPT_DELAY = 1.0


class PlannerAlarm:
    """Times are on the monotonic clock."""

    def __init__(self, store: Store, wake: Wake) -> None:
        self._store = store
        self._wake = wake
        self.due_at = math.inf

    def wake_all(self) -> None:
        """Not collapsed: after a failure, a wake-up that looks queued may never have been sent."""
        for scope in LIVE_SCOPES:
            self._wake(Wakeup(Task.PLAN, scope))

    def published(self, batch: Batch, now: float) -> None:
        if batch.is_bare_poll:
            # Polls are too rare to need collapsing, and a plan may be waiting for this very one.
            for scope in LIVE_SCOPES:
                self._wake(Wakeup(Task.TICK, scope))
            return
        wake_once(self._store, self._wake, Wakeup(Task.PLAN, Scope.GROW))
        # A retirement waits for a plan that has seen its mark.
        self.due_at = min(self.due_at, now if batch.marks_changed else now + DISRUPT_DELAY)

    def ring_if_due(self, now: float) -> None:
        if now >= self.due_at:
            self.due_at = math.inf
            wake_once(self._store, self._wake, Wakeup(Task.PLAN, Scope.DISRUPT))
