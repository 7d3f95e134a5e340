"""Rings the timers that other services set, and passes on their requests for a poll."""

import time

from nodeherd.model.wakeups import Wake
from nodeherd.store.events import poll_request_key, take_poll_request
from nodeherd.store.store import Store
from nodeherd.store.timers import Timers
from nodeherd_watcher.cloud_poller import CloudPoller

CHECK_EVERY = 0.25


class TimerRinger:
    def __init__(self, store: Store, wake: Wake, poller: CloudPoller | None) -> None:
        self._store = store
        self._timers = Timers(store)
        self._wake = wake
        self._poller = poller

    def step(self) -> None:
        if not self._timers.any_due(time.time(), or_key=poll_request_key(self._store)):
            return
        for wakeup in self._timers.take_due(time.time()):
            self._wake(wakeup)
        if self._poller:
            request = take_poll_request(self._store)
            self._poller.poll_once_settled(None if request.for_all else request.groups)
