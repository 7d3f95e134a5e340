"""Polls all of the cloud's groups on a schedule, and some of them sooner when there is reason to.

Clouds throttle by account, and the actuator's writes need that allowance more. So however many
early polls are asked for, only a fixed number are made, and each serves all that are waiting.
"""

import math
import threading
import time
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from nodeherd.clouds.cloud import Cloud
from nodeherd.clouds.lookups import MINUTE, Clock, RateLimit
from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.groups import CloudPoll, Group
from nodeherd_watcher.mirror import Mirror

SHORTEST_GAP = 1.0
# AWS describes this many in one call.
_MOST_GROUPS_A_READ = 100
# Each return from `step` shows the liveness check that we are not stuck.
_LONGEST_WAIT = 60.0
_NO_SETTINGS = CloudSettings()


class CloudPoller:
    def __init__(
        self,
        cloud: Cloud,
        mirror: Mirror,
        interval: float,
        read_lag: float,
        clock: Clock = time.monotonic,
        settings: CloudSettings = _NO_SETTINGS,
    ) -> None:
        self._cloud = cloud
        self._settings = settings
        self._mirror = mirror
        self._interval = interval
        self._read_lag = read_lag
        self._clock = clock
        self._early_polls = RateLimit(2, min(6 * interval, MINUTE))
        self._searches = RateLimit(1, MINUTE)
        self._group_reads = RateLimit(2, min(interval, 10.0))
        self._asked = threading.Condition()
        # From when each request may be served. A poll serves all that were due when it began.
        self._all_wanted_at: set[float] = set()
        self._groups_wanted_at: set[tuple[float, str]] = set()
        self._regular_at = -math.inf
        self._tried_at = -math.inf
        self._groups: dict[str, Group] = {}
        self._poll = CloudPoll(0.0)

    def poll_once_settled(self, only: Collection[str] | None = None) -> None:
        """When the cloud's reads are sure to show every write made so far."""
        self._want(only, self._read_lag)

    def notice_machines(self, provider_ids: Collection[str]) -> None:
        """A Node that no group lists most likely belongs to one that was short of its size."""
        groups = self._groups.values()
        if not provider_ids or _listed(groups).issuperset(provider_ids):
            return
        if short := [group.key for group in groups if _is_short(group)]:
            self._want(short, 0.0)
        elif self._searches.free_at <= self._clock():
            self._searches.count_call(self._clock())
            self._want(None, 0.0)

    def step(self, stop: threading.Event) -> None:
        """Waits until a poll is due, and makes it."""
        with self._asked:
            give_up_at = self._clock() + _LONGEST_WAIT
            while (delay := self._due_at() - self._clock()) > 0:
                if self._clock() >= give_up_at:
                    return
                self._asked.wait(min(delay, _LONGEST_WAIT))
        if not stop.is_set():
            self.poll_if_due()

    def poll_if_due(self) -> None:
        """After a failure, a poll is due again."""
        with self._asked:
            began = self._clock()
            if began < self._due_at():
                return
            self._tried_at = began
            is_whole = began >= self._whole_due_at()
            served = {wanted for wanted in self._groups_wanted_at if wanted[0] <= began}
            self._all_wanted_at -= {at for at in self._all_wanted_at if is_whole and at <= began}
        if is_whole:
            self._poll_all(began)
        else:
            oldest = list(dict.fromkeys(key for _, key in sorted(served)))[:_MOST_GROUPS_A_READ]
            served = {(at, key) for at, key in served if key in oldest}
            self._poll_groups(oldest, began)
        with self._asked:
            self._groups_wanted_at -= served
        self._mirror.report_poll(list(self._groups.values()), self._poll)

    def _poll_all(self, began: float) -> None:
        if began < self._regular_at:
            self._early_polls.count_call(began)
        self._regular_at, started_at = began, time.time()
        self._groups = {group.key: group for group in self._cloud.poll()}
        self._regular_at = began + self._interval
        unmatched = tuple(self._settings.unmatched(self._groups.values()))
        self._poll = CloudPoll(started_at, unmatched=unmatched)

    def _poll_groups(self, keys: list[str], began: float) -> None:
        self._group_reads.count_call(began)
        read_at = dict.fromkeys(keys, time.time())
        unread = {key: group for key, group in self._groups.items() if key not in read_at}
        self._groups = unread | {group.key: group for group in self._cloud.poll(keys)}
        self._poll = replace(self._poll, reread_at=self._poll.reread_at | read_at)

    def _want(self, only: Collection[str] | None, delay: float) -> None:
        with self._asked:
            at = self._clock() + delay
            if only is None:
                self._all_wanted_at.add(at)
            else:
                self._groups_wanted_at.update((at, key) for key in only)
            self._asked.notify()

    def _whole_due_at(self) -> float:
        wanted_at = min(self._all_wanted_at, default=math.inf)
        return min(self._regular_at, max(wanted_at, self._early_polls.free_at))

    def _due_at(self) -> float:
        wanted_at, _ = min(self._groups_wanted_at, default=(math.inf, ""))
        due_at = min(self._whole_due_at(), max(wanted_at, self._group_reads.free_at))
        return max(due_at, self._tried_at + min(SHORTEST_GAP, self._interval))


def _listed(groups: Iterable[Group]) -> set[str]:
    return {instance.provider_id for group in groups for instance in group.instances}


def _is_short(group: Group) -> bool:
    return sum(instance.state.counts for instance in group.instances) < (group.target_size or 0)
