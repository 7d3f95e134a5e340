"""Publishes the model's changes through the real event stream."""

from contextlib import suppress

from nodeherd.model.errors import Unavailable
from nodeherd.model.groups import CloudPoll
from nodeherd.model.plans import LIVE_SCOPES
from nodeherd.model.records import Change, Records
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.events import EventWriter
from nodeherd.store.timers import Timers

POLL_EVERY = 10


class ModelWatcher:
    def __init__(self, store, cluster, cloud, wake):
        self.blind_until = 0
        self.poll_at = 0
        self._cluster = cluster
        self._cloud = cloud
        self._wake = wake
        self._writer = EventWriter(store)
        self._timers = Timers(store)
        self._polled = []
        self._published = None

    def advance(self, now):
        """A blind watcher has lost its watches. It still fires timers."""
        if now >= self.poll_at:
            with suppress(Unavailable):
                self._polled = [*self._cloud.poll(), CloudPoll(now)]
                self.poll_at = now + POLL_EVERY
        if now >= self.blind_until:
            self._publish([*self._cluster.records(), *self._polled], now)
        for wakeup in self._timers.take_due(now):
            self._wake(wakeup)

    def _publish(self, records, now):
        current = {(type(record).__name__, record.key): record for record in records}
        try:
            if self._published is None:
                raise EpochEnded
            puts = tuple(r for key, r in current.items() if self._published.get(key) != r)
            deletes = tuple(key for key in self._published if key not in current)
            if changed := bool(puts or deletes):
                self._writer.append(Change(puts, deletes), now)
            self._writer.beat(now)
        except EpochEnded:
            self._writer.start_epoch(Records(records), now)
            changed = True
        self._published = current
        for scope in LIVE_SCOPES if changed else ():
            self._wake(Wakeup(Task.PLAN, scope))
