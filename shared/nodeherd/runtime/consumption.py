"""Whether a worker gets its work done. A live process and a reachable Redis do not show that."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Gauge, Histogram

from nodeherd.model.durations import format_duration
from nodeherd.model.errors import Unavailable
from nodeherd.runtime.metrics import DURATION_BUCKETS
from nodeherd.runtime.tasks import WillRetry

# Far longer than any task should take.
STUCK_AFTER = 180.0

_TASKS = Counter("nodeherd_tasks", "Tasks that have ended.", ["task", "outcome"])
_DURATION = Histogram(
    "nodeherd_task_duration_seconds", "How long tasks ran.", ["task"], buckets=DURATION_BUCKETS
)
_LAST_TASK = Gauge("nodeherd_last_task_timestamp_seconds", "When a task last ended.", ["task"])


class Consumption:
    def __init__(
        self, waiting: Callable[[], int], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._waiting = waiting
        self._clock = clock
        self._lock = threading.Lock()
        self._running = 0
        # Since when there has been work, and none of it has ended.
        self._owing_since: float | None = None

    def look(self) -> None:
        """Reads the queue's length. Raises Unavailable."""
        try:
            waiting = self._waiting()
        except Unavailable:
            # A restart would not bring Redis back.
            self._owing_since = None
            raise
        with self._lock:
            if not (waiting or self._running):
                self._owing_since = None
            elif self._owing_since is None:
                self._owing_since = self._clock()

    def counting(self, task: str, handler: Callable[[str], str]) -> Callable[[str], str]:
        def run(subject: str) -> str:
            with self._count(task):
                return handler(subject)

        return run

    @contextmanager
    def _count(self, task: str) -> Iterator[None]:
        with self._lock:
            self._running += 1
        began, outcome = self._clock(), "failed"
        try:
            yield
            outcome = "done"
        except WillRetry:
            # The step has run, and its action stays open. Only an action that ends can fail.
            outcome = "done"
            raise
        finally:
            with self._lock:
                self._running -= 1
                self._owing_since = None
            _DURATION.labels(task).observe(self._clock() - began)
            _TASKS.labels(task, outcome).inc()
            _LAST_TASK.labels(task).set_to_current_time()

    def problems(self, _check: str) -> list[str]:
        """A stuck worker is neither ready nor alive."""
        since = self._owing_since
        if since is None or self._clock() < since + STUCK_AFTER:
            return []
        return [f"work waits, and no task has ended for over {format_duration(STUCK_AFTER)}"]
