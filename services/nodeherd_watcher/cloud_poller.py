"""Polls the cloud's groups on a schedule, and sooner when there is reason to."""

import math
import threading
import time
from collections.abc import Iterable

from nodeherd.clouds.cloud import Cloud
from nodeherd.model.groups import CloudPoll
from nodeherd_watcher.mirror import Mirror

# Clouds throttle by account, and the actuator's writes need that allowance more.
SHORTEST_GAP = 1.0
# Each return from `step` shows the liveness check that we are not stuck.
_LONGEST_WAIT = 60.0


class CloudPoller:
    def __init__(self, cloud: Cloud, mirror: Mirror, interval: float, read_lag: float) -> None:
        self._cloud = cloud
        self._mirror = mirror
        self._interval = interval
        self._read_lag = read_lag
        self._asked = threading.Condition()
        # These times are on the monotonic clock. A poll serves all that were due when it began.
        self._wanted_at: set[float] = set()
        self._regular_at = -math.inf
        self._tried_at = -math.inf
        self._listed: frozenset[str] = frozenset()

    def poll_soon(self) -> None:
        self._want(0.0)

    def poll_once_settled(self) -> None:
        """When the cloud's reads are sure to show every write made so far."""
        self._want(self._read_lag)

    def notice_machines(self, provider_ids: Iterable[str]) -> None:
        if not self._listed.issuperset(provider_ids):
            self.poll_soon()

    def step(self, stop: threading.Event) -> None:
        """Waits until a poll is due, and makes it. After a failure, one is due again."""
        with self._asked:
            give_up_at = time.monotonic() + _LONGEST_WAIT
            while (delay := self._due_at() - time.monotonic()) > 0:
                if time.monotonic() >= give_up_at:
                    return
                self._asked.wait(min(delay, _LONGEST_WAIT))
            began = self._tried_at = self._regular_at = time.monotonic()
            self._wanted_at = {at for at in self._wanted_at if at > began}
        if stop.is_set():
            return
        poll = CloudPoll(started_at=time.time())
        groups = self._cloud.poll()
        self._listed = frozenset(one.provider_id for group in groups for one in group.instances)
        self._regular_at = began + self._interval
        self._mirror.report_poll(groups, poll)

    def _want(self, delay: float) -> None:
        with self._asked:
            self._wanted_at.add(time.monotonic() + delay)
            self._asked.notify()

    def _due_at(self) -> float:
        earliest = self._tried_at + min(SHORTEST_GAP, self._interval)
        return max(earliest, min([self._regular_at, *self._wanted_at]))
