"""Runs a service as a Celery worker."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any

from celery import signals
from celery.apps import worker as celery_worker
from kombu.transport import virtual

from nodeherd.model.errors import Unavailable
from nodeherd.model.wakeups import Task
from nodeherd.runtime.consumption import Consumption
from nodeherd.runtime.health import Health
from nodeherd.runtime.metrics import measure_queues
from nodeherd.runtime.tasks import TaskFailed, worker_name
from nodeherd.store.store import Store

# Takes a wake-up's subject, and returns one line for Flower to show.
Handler = Callable[[str], str]

_PROBE_EVERY = 10.0
_EXPECTED = (TaskFailed, Unavailable)


def run_worker(
    app: Any,
    store: Store,
    health: Health,
    *,
    queue: str,
    handlers: Mapping[Task, Handler],
    threads: int = 1,
    probes: Mapping[str, Callable[[], object]] | None = None,
) -> None:
    """Returns after SIGTERM or Ctrl-C, once the running tasks have finished."""
    consumption = Consumption(lambda: measure_queues(store)[queue])
    health.delegate("tasks", consumption.problems)
    for task, handler in handlers.items():
        app.task(name=task.value, throws=_EXPECTED)(consumption.counting(task, handler))
    stop = threading.Event()
    for part, probe in {"redis": consumption.look, **(probes or {})}.items():
        repeating = (part, probe, stop, _PROBE_EVERY)
        threading.Thread(target=health.repeat, args=repeating, daemon=True).start()
    health.expect("worker")
    signals.worker_ready.connect(lambda **_: health.forget("worker"), weak=False)
    _tame_celery()
    worker = app.Worker(
        hostname=worker_name(queue),
        queues=[queue],
        pool="threads",
        concurrency=threads,
        without_gossip=True,
        without_mingle=True,
        heartbeat_interval=10,
        quiet=True,
    )
    try:
        worker.start()
    finally:
        stop.set()


def _tame_celery() -> None:
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # Our probe reports a lost Redis in one line; Celery would repeat it at every retry.
    logging.getLogger("celery.worker.consumer").setLevel(logging.CRITICAL + 1)
    # Its warnings are about pickle and redelivery, neither of which we use.
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").addFilter(lambda record: "/celery/" not in record.getMessage())
    # Celery announces a shutdown on standard output, past the logs.
    celery_worker.safe_say = lambda *_arguments, **_keywords: None
    # Putting running tasks back when Redis goes away crashes the worker. Timers do it instead.
    virtual.QoS.restore_at_shutdown = False
