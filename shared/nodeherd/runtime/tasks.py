"""The Celery app, its queues, and sending wake-ups."""

import os
import socket
from typing import Any
from urllib.parse import quote

import redis
from celery import Celery
from celery.exceptions import Retry
from kombu import Queue
from kombu.exceptions import OperationalError
from kombu.transport import TRANSPORT_ALIASES

from nodeherd.model.wakeups import Task, Wake, Wakeup
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.store.location import SOCKET_OPTIONS, RedisLocation
from nodeherd.store.queues import (
    ACTUATOR_QUEUE,
    JANITOR_QUEUE,
    QUEUES,
    REPLAY_QUEUE,
    planner_queue,
)
from nodeherd.store.store import key_prefix, locate, unavailable

# Under kombu's own name, since Flower reads the kind of broker from the URL's scheme.
TRANSPORT_ALIASES["redis"] = "nodeherd.runtime.broker:Transport"


class TaskFailed(Exception):
    """Shows a task as failed in Flower. Whoever raises it has logged the cause."""


class ActionFailed(TaskFailed):
    """The task itself worked. It tells of a failed action, which has its own entry in history."""


class WillRetry(Retry):  # type: ignore[misc]
    """Shows a task as retried in Flower. It sends nothing: a timer wakes the next attempt."""

    def __repr__(self) -> str:
        return repr(self.message)


def worker_name(queue: str) -> str:
    return f"{queue}-{os.getpid()}@{socket.gethostname()}"


def queue_served_by(worker: str) -> str:
    return worker.partition("@")[0].rpartition("-")[0]


def celery_app(settings: ServiceSettings) -> Any:
    location = locate(settings.redis_url)
    sentinel = {"master_name": location.master, "sentinel_kwargs": location.sentinel_options()}
    app = Celery("nodeherd", broker=_broker_url(location), set_as_current=False)
    app.conf.update(
        broker_use_ssl=dict(location.tls),
        accept_content=["json"],
        task_queues=[Queue(name, routing_key=name) for name in QUEUES],
        task_default_queue=ACTUATOR_QUEUE,
        task_ignore_result=True,
        task_acks_late=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_send_task_events=True,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # A full Redis answers with an error, which would otherwise end the worker.
        broker_channel_error_retry=True,
        # No `retry_on_timeout`: with it, a dropped subscription comes back unsubscribed, and the
        # worker then waits on it for ever.
        broker_transport_options={
            **SOCKET_OPTIONS,
            **(sentinel if location.master else {}),
            "global_keyprefix": key_prefix(settings.cluster_name) + "celery:",
            "polling_interval": 4,
            # Timers make up for a lost task sooner than Celery would send it again.
            "ack_emulation": False,
        },
    )
    return app


def waker(app: Any) -> Wake:
    def wake(wakeup: Wakeup) -> None:
        try:
            app.send_task(wakeup.task.value, [wakeup.subject], queue=_queue_of(wakeup))
        except (OperationalError, redis.RedisError) as error:
            raise unavailable(error) from error

    return wake


def _broker_url(location: RedisLocation) -> str:
    """As Celery spells it: a URL for each Sentinel, and TLS as a setting apart."""
    scheme = "sentinel" if location.master else "redis"
    login = f"{quote(location.username, safe='')}:{quote(location.password, safe='')}"
    hosts = [(f"[{host}]" if ":" in host else host, port) for host, port in location.addresses]
    return ";".join(f"{scheme}://{login}@{host}:{port}/{location.database}" for host, port in hosts)


def _queue_of(wakeup: Wakeup) -> str:
    match wakeup.task:
        case Task.PLAN | Task.TICK:
            return planner_queue(wakeup.subject)
        case Task.STEP:
            return ACTUATOR_QUEUE
        case Task.REPLAY:
            return REPLAY_QUEUE
        case Task.SWEEP | Task.SWEEP_NOW | Task.REPLAY_JOB:
            return JANITOR_QUEUE
