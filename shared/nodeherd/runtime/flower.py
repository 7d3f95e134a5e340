"""Flower, read-only, on nodeherd's queues."""

import logging
import signal
import threading
import time
from contextlib import suppress
from typing import Annotated, Any

import redis
import structlog

from nodeherd.model.errors import BadInput
from nodeherd.model.setting import Section, setting
from nodeherd.runtime.flower_events import TaskFilter
from nodeherd.runtime.health import Health
from nodeherd.runtime.metrics import measure_queues
from nodeherd.runtime.settings import ServiceSettings, host_and_port, is_loopback, parse_address
from nodeherd.store.primary import ASK_ROLE_EVERY, reaches_a_replica
from nodeherd.store.queues import QUEUES
from nodeherd.store.store import Store

log = structlog.get_logger()

_PROBE_EVERY = 5.0
_RETRY_AFTER = 1.0
# Flower keeps tasks in memory, and its own default of 100,000 would outgrow its pod.
_TASKS_KEPT = 5000
# How long a silent worker stays listed when another serves its queue.
_REPLACED_AFTER = 300.0
# Flower cuts a result at one line, and the cause of a failure comes at its end.
_STYLE = """
#tasks-table td.overflow-auto { white-space: normal !important; overflow-wrap: break-word; }
#tasks-table td.overflow-auto:nth-child(2) { min-width: 9rem; }
#tasks-table td.overflow-auto:nth-child(4) { min-width: 14rem; }
#tasks-table td:nth-child(6) { max-width: 6rem; overflow: hidden; text-overflow: ellipsis; }
"""


def _parse_login(login: str) -> str:
    user, _, password = login.partition(":")
    if not (user and password):
        raise ValueError("expected USER:PASSWORD")
    return login


class FlowerSettings(Section, frozen=True):
    """Flower"""

    flower_address: Annotated[
        str, setting("Where Flower listens.", parse=parse_address, metavar="HOST:PORT")
    ] = "127.0.0.1:5555"
    flower_login: Annotated[
        str,
        setting("Needed to listen beyond loopback.", parse=_parse_login, metavar="USER:PASSWORD"),
    ] = ""

    def problems(self) -> list[str]:
        if self.flower_login or is_loopback(host_and_port(self.flower_address)[0]):
            return []
        return [f"--flower-address: {self.flower_address} is not loopback, so set --flower-login"]


def run_flower(service: ServiceSettings, settings: FlowerSettings, health: Health) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    from flower.app import Flower
    from flower.options import options
    from flower.urls import settings as site
    from flower.views import BaseHandler
    from tornado.ioloop import PeriodicCallback
    from tornado.web import TemplateModule

    from nodeherd.runtime.tasks import celery_app

    options.address, options.port = host_and_port(settings.flower_address)
    options.basic_auth = [settings.flower_login] if settings.flower_login else []
    options.read_only = True
    # The id is the link to a task's own page, which has its traceback.
    options.tasks_columns = "name,args,state,result,received,uuid"
    # The workers send events unasked.
    options.enable_events = False
    options.max_tasks = _TASKS_KEPT
    # Flower lists only the queues that a live worker reports, and so hides the one that matters.
    BaseHandler.get_active_queue_names = lambda _handler: sorted(QUEUES)
    app = celery_app(service)
    # Flower's exit waits for its questions to the workers, so they must not wait for Redis.
    app.conf.broker_transport_options["max_retries"] = 0

    class Styled(TemplateModule):
        """Every page draws its navigation bar with this module, and so gets its style."""

        def embedded_css(self) -> str:
            return _STYLE

    flower = Flower(capp=app, options=options, ui_modules={"Template": Styled}, **site)
    _follow_events(flower)
    PeriodicCallback(lambda: _forget_replaced_workers(flower), 1000).start()
    try:
        port = flower.start_http_server()
    except OSError as error:
        address = settings.flower_address
        raise BadInput(f"--flower-address: cannot listen on {address}: {error.strerror}") from error
    log.info(f"Flower is at http://{options.address or 'localhost'}:{port}")
    store = Store.connect(service.redis_url, service.cluster_name)
    health.start("redis", lambda: measure_queues(store), threading.Event(), _PROBE_EVERY)
    # That probe reports a lost Redis in one line, which these would repeat at every retry.
    for name in ("flower.inspector", "flower.views.broker", "kombu"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for number in (signal.SIGTERM, signal.SIGINT):
        flower.io_loop.asyncio_loop.add_signal_handler(number, flower.stop)
    flower.start()


def _forget_replaced_workers(flower: Any) -> None:
    """Flower's own purge would also hide the worker that is missing, and leave all looking well."""
    from nodeherd.runtime.tasks import queue_served_by

    state, now = flower.events.state, time.time()
    workers = dict(state.workers.items())
    served = {queue_served_by(name) for name, worker in workers.items() if worker.alive}
    for name, worker in workers.items():
        # A worker that said goodbye has no heartbeats, only the time of that event.
        seen_at = max(worker.heartbeats, default=getattr(worker, "timestamp", 0))
        if queue_served_by(name) in served and now >= seen_at + _REPLACED_AFTER:
            for table in (state.workers, state.counter, state.tasks_by_worker, flower.workers):
                table.pop(name, None)
            state.metrics.remove_workers({name})


class _FailoverCheck:
    """A connection opened with a subscription, which itself would never notice a failover."""

    def __init__(self, pool: Any) -> None:
        self._connection = pool.get_connection()
        self._check_at = 0.0

    def check(self) -> None:
        """Raises RedisError if the server has been demoted, or has fallen silent."""
        if time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + ASK_ROLE_EVERY
            if reaches_a_replica(self._connection):
                raise redis.ReadOnlyError


def _follow_events(flower: Any) -> None:
    """Replaces the body of Flower's event thread, whose wait after a failure doubles for ever."""
    from kombu.exceptions import OperationalError
    from tornado.ioloop import PeriodicCallback

    task_filter = TaskFilter(flower.events.state.event, time.monotonic)
    handlers = {"*": lambda event: flower.io_loop.add_callback(task_filter.take, event)}

    def follow() -> None:
        while True:
            with (
                suppress(OperationalError, OSError, redis.RedisError),
                flower.capp.connection() as connection,
            ):
                receiver = flower.capp.events.Receiver(connection, handlers)
                receiver.on_iteration = _FailoverCheck(connection.default_channel.pool).check
                receiver.capture()
            time.sleep(_RETRY_AFTER)

    flower.events.run = follow
    PeriodicCallback(task_filter.release_slow_tasks, 1000).start()
