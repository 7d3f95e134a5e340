"""Decides which planner a published change wakes, and when."""

import math

from nodeherd.model.plans import LIVE_SCOPES, Scope
from nodeherd.model.wakeups import Task, Wake, Wakeup
from nodeherd.store.store import Store
from nodeherd.store.wakeups import wake_once
from nodeherd_watcher.mirror import Batch

# Removing can wait, and its plans should not take the CPU from a purchase.
DISRUPT_DELAY = 1.0
# A plan made for a new pod would still be running when the scheduler's verdict on it arrives.
VERDICT_DELAY = 0.1


class PlannerAlarm:
    """Times are on the monotonic clock."""

    def __init__(self, store: Store, wake: Wake) -> None:
        self._store = store
        self._wake = wake
        self._due_at = dict.fromkeys(LIVE_SCOPES, math.inf)

    @property
    def due_at(self) -> float:
        return min(self._due_at.values())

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
        self._set(Scope.GROW, now + VERDICT_DELAY if batch.awaits_scheduler else now)
        # A retirement waits for a plan that has seen its mark.
        self._set(Scope.DISRUPT, now if batch.marks_changed else now + DISRUPT_DELAY)
        self.ring_if_due(now)

    def ring_if_due(self, now: float) -> None:
        for scope, due_at in self._due_at.items():
            if now >= due_at:
                self._due_at[scope] = math.inf
                wake_once(self._store, self._wake, Wakeup(Task.PLAN, scope))

    def _set(self, scope: Scope, at: float) -> None:
        self._due_at[scope] = min(self._due_at[scope], at)
