"""What every service tells operators through Redis: its progress, and its tasks that failed."""

import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from celery import signals

from nodeherd.model.actions import Outcome
from nodeherd.model.errors import Unavailable
from nodeherd.model.history import Entry, Kind, recurring_id
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.health import Health
from nodeherd.runtime.logs import without_passwords
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import ActionFailed, TaskFailed
from nodeherd.store.history import History
from nodeherd.store.progress import REPORT_EVERY, Progress, report_progress
from nodeherd.store.store import Store

_LONGEST_MESSAGE = 500
# A request is taken once, so the same task would find nothing to do.
_ANSWERS = (Task.REPLAY, Task.REPLAY_JOB, Task.SWEEP_NOW)


@contextmanager
def reporting(
    settings: ServiceSettings, service: str, health: Health, dry_run: bool, flags: Sequence[str]
) -> Iterator[None]:
    store = Store.connect(settings.redis_url, settings.cluster_name)
    reporter = _Reporter(store, service, health, dry_run, flags)
    signals.task_postrun.connect(reporter.task_ended)
    signals.task_failure.connect(reporter.task_failed)
    thread = threading.Thread(target=reporter.run, name="progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        reporter.stop.set()
        thread.join(1.0)


class _Reporter:
    def __init__(
        self, store: Store, service: str, health: Health, dry_run: bool, flags: Sequence[str]
    ) -> None:
        self.stop = threading.Event()
        self._store = store
        self._service = service
        self._health = health
        self._dry_run = dry_run
        self._flags = tuple(map(without_passwords, flags))
        self._release = version("nodeherd")
        self._worked_at: float | None = None

    def run(self) -> None:
        while True:
            progress = Progress(
                self._service,
                f"{socket.gethostname()}/{os.getpid()}",
                self._release,
                time.time(),
                self._worked_at,
                tuple(map(without_passwords, self._health.unready() + self._health.stalled())),
                self._dry_run,
                self.stop.is_set(),
                {part: without_passwords(line) for part, line in self._health.failures().items()},
                self._flags,
            )
            # The health checks tell of a lost Redis.
            with suppress(Unavailable):
                report_progress(self._store, progress)
            if progress.stopped:
                return
            # A service that is starting, or in trouble, changes soon.
            self.stop.wait(0.5 if progress.problems else REPORT_EVERY)

    def task_ended(self, **_: object) -> None:
        self._worked_at = time.time()

    def task_failed(
        self, sender: Any, exception: Exception, args: Sequence[str], **_: object
    ) -> None:
        wakeup = Wakeup(Task(sender.name), args[0])
        if not isinstance(exception, ActionFailed):
            History(self._store).add(failed_task(wakeup, exception, self._service, time.time()))


def failed_task(wakeup: Wakeup, error: Exception, service: str, now: float) -> Entry:
    expected = isinstance(error, TaskFailed | Unavailable)
    message = without_passwords(str(error) if expected else f"{type(error).__name__}: {error}")
    return Entry(
        recurring_id("task", f"{wakeup} {message}", now),
        Kind.TASK,
        now,
        str(wakeup).strip(),
        Outcome.FAILED,
        message[:_LONGEST_MESSAGE],
        service,
        wakeup=None if wakeup.task in _ANSWERS else wakeup,
    )
