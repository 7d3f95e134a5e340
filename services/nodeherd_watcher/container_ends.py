"""Tells the janitor when a container ends or a pod is deleted."""

import time

import msgspec
import structlog

from nodeherd.kube.hosts import read_host
from nodeherd.model.errors import Unavailable
from nodeherd.model.hosts import Host
from nodeherd.model.wakeups import Task, Wake, Wakeup
from nodeherd.store.container_ends import KEPT_FOR, MOST_KEPT, record_end
from nodeherd.store.jobs import janitor_is_running
from nodeherd.store.store import Store
from nodeherd.store.wakeups import wake_once

log = structlog.get_logger()

# The pod watch must not wait for Redis at every end. A missed one only delays the requeue.
_RETRY_AFTER = 10.0


class ContainerEnds:
    """A pod observer."""

    def __init__(self, store: Store, wake: Wake) -> None:
        self._store = store
        self._wake = wake
        # By pod UID, oldest first.
        self._told: dict[str, object] = {}
        self._retry_at = 0.0

    def __call__(self, raw: msgspec.Raw, deleted: bool) -> None:
        text = bytes(raw)
        if not (deleted or b'"terminated"' in text or b'"Failed"' in text):
            return
        pod, now = read_host(text), time.time()
        ends = (tuple(container.ended_at for container in pod.containers), pod.finished)
        is_news = self._told.get(pod.uid) != ends and _ended_lately(pod, now)
        if (is_news or (deleted and not pod.finished)) and self._tell(pod, now):
            self._told[pod.uid] = ends
            if len(self._told) > MOST_KEPT:
                del self._told[next(iter(self._told))]

    def _tell(self, pod: Host, now: float) -> bool:
        if time.monotonic() < self._retry_at:
            return False
        try:
            record_end(self._store, pod, now)
            # Without a janitor, nobody would take the tasks off the queue.
            if janitor_is_running(self._store):
                wake_once(self._store, self._wake, Wakeup(Task.SWEEP))
        except Unavailable as error:
            log.debug("could not tell the janitor of a container's end", cause=str(error))
            self._retry_at = time.monotonic() + _RETRY_AFTER
            return False
        return True


def _ended_lately(pod: Host, now: float) -> bool:
    return pod.finished if pod.ended_at is None else now - pod.ended_at < KEPT_FOR
