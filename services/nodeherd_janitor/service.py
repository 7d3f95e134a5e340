"""The janitor as a service: it sweeps on its own timer, and at once when a worker's pod dies."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec
import redis
import structlog

from nodeherd.model.errors import Refused, Unavailable
from nodeherd.model.hosts import Host
from nodeherd.model.wakeups import IDLE, Task, Wakeup
from nodeherd.runtime.health import STALLED_AFTER, Health
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import TaskFailed, celery_app
from nodeherd.runtime.workers import Handler, run_worker
from nodeherd.store.container_ends import read_ends
from nodeherd.store.history import History
from nodeherd.store.jobs import PUBLISH_EVERY, publish_jobs_started
from nodeherd.store.queues import JANITOR_QUEUE
from nodeherd.store.requests import answer_request
from nodeherd.store.store import Store, redis_errors
from nodeherd.store.sweeps import LastSweep, record_sweep
from nodeherd.store.wakeups import pending_key
from nodeherd_janitor import cluster
from nodeherd_janitor.decide.fates import Fate
from nodeherd_janitor.decide.liveness import Pods
from nodeherd_janitor.history import record_jobs, replay_job
from nodeherd_janitor.metrics import count_sweep
from nodeherd_janitor.report import JobLine, Report, UnreadableLine, WorkerLine
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.running_jobs import RunningJobs
from nodeherd_janitor.servers import unavailable
from nodeherd_janitor.settings import JanitorSettings
from nodeherd_janitor.sweep import Janitor, janitors_for

log = structlog.get_logger()

# Failed lists can be very long. Most sweeps read only what has been added lately.
_READ_ALL_EVERY = 600.0
_LOOK_BACK = 2 * _READ_ALL_EVERY
# A worker that is told to stop unregisters before its container ends.
_HOSTS_REMEMBERED_FOR = 120.0


def run_janitor(
    service: ServiceSettings, janitor: JanitorSettings, health: Health, dry_run: bool
) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    store = Store.connect(service.redis_url, service.cluster_name)
    janitors = janitors_for(janitor, service.kube, service.namespace, dry_run)
    sweepers = [Sweeper(each, store, janitor.sweep_interval) for each in janitors]
    stop = threading.Event()
    # However long the interval, the timer must show progress.
    tick = min(janitor.sweep_interval, STALLED_AFTER / 2)
    for sweeper in sweepers:
        health.start(f"jobs {sweeper.name}", sweeper.publish_jobs, stop, PUBLISH_EVERY)
        health.start(f"sweep {sweeper.name}", sweeper.sweep_if_due, stop, tick)
    answer = partial(answer_request, store)
    handlers: dict[Task, Handler] = {
        Task.SWEEP: partial(_on_wakeup, store, sweepers),
        Task.SWEEP_NOW: partial(answer, work=lambda _request: _sweep_all(store, sweepers)),
        Task.REPLAY_JOB: partial(answer, work=partial(replay_job, History(store), janitors)),
    }
    try:
        run_worker(celery_app(service), store, health, queue=JANITOR_QUEUE, handlers=handlers)
    finally:
        stop.set()


def _on_wakeup(store: Store, sweepers: Sequence["Sweeper"], subject: str) -> str:
    with redis_errors():
        store.redis.delete(pending_key(store, Wakeup(Task.SWEEP, subject)))
    ends = read_ends(store, time.time())
    reports = [
        sweeper.sweep(ends, _LOOK_BACK) for sweeper in sweepers if sweeper.has_lost_a_pod(ends)
    ]
    summary = "; ".join(report.summary for report in reports) or IDLE
    if any(report.problem for report in reports):
        raise TaskFailed(summary)
    return summary


def _sweep_all(store: Store, sweepers: Sequence["Sweeper"]) -> str:
    reports = [sweeper.sweep(read_ends(store, time.time()), math.inf) for sweeper in sweepers]
    summary = "; ".join(report.summary for report in reports)
    if any(report.problem for report in reports):
        raise Refused(summary)
    return summary


class Sweeper:
    """Looks after one server. Its sweeps may overlap, as those of several janitors may."""

    def __init__(self, janitor: Janitor, store: Store, interval: float) -> None:
        self.name = janitor.server.name
        self._janitor = janitor
        self._store = store
        self._interval = interval
        self._reader = Reader(janitor.client, janitor.keys)
        self._running = RunningJobs(janitor)
        self._ends_seen: set[object] = set()
        self._logged: set[object] = set()
        # These are on the monotonic clock.
        self._hosts_seen_at: dict[str, float] = {}
        self._swept_at = self._read_all_at = self._outage_seen_at = -math.inf
        self._outage_began = math.inf

    def sweep_if_due(self) -> None:
        began = time.monotonic()
        if began < self._swept_at + self._interval:
            return
        ends = []
        # Resque is swept even while our own Redis is away.
        with suppress(Unavailable):
            ends = read_ends(self._store, time.time())
        read_all = began >= self._read_all_at + _READ_ALL_EVERY
        if problem := self.sweep(ends, math.inf if read_all else _LOOK_BACK).problem:
            raise Refused(problem)
        self._swept_at = began
        if read_all:
            self._read_all_at = began

    def sweep(self, ends: Sequence[Host], look_back: float) -> Report:
        # After an outage, live workers need time to beat again.
        since_outage = time.monotonic() - self._outage_seen_at
        settling = since_outage < self._janitor.policy.heartbeat_expiry / 2
        report = self._janitor.sweep(ends, look_back, self._outage_began if settling else math.inf)
        self._log(report)
        count_sweep(report)
        last = LastSweep(self.name, time.time(), report.counts, report.held_back, report.problem)
        with suppress(Unavailable):
            record_sweep(self._store, last)
        return report

    def has_lost_a_pod(self, ends: Sequence[Host]) -> bool:
        """Whether an end that is new to us concerns a worker. Most in a cluster do not."""
        by_identity = {(pod.uid, pod.containers, pod.phase, pod.terminating): pod for pod in ends}
        new = (pod for identity, pod in by_identity.items() if identity not in self._ends_seen)
        pods = Pods(cluster.in_scope(new, self._janitor.server.pods))
        self._ends_seen = set(by_identity)
        if not pods.uids:
            return False
        hosts = set(self._hosts_seen_at)
        with suppress(redis.RedisError):
            hosts |= {worker.host for worker in self._reader.worker_ids()}
        return any(map(pods.named, hosts))

    def publish_jobs(self) -> None:
        now, moment = time.time(), time.monotonic()
        try:
            workers = self._reader.worker_ids()
            started_at = self._running.started_at(workers)
        except redis.RedisError as error:
            if moment - self._outage_seen_at > self._janitor.policy.heartbeat_expiry / 2:
                self._outage_began = now
            self._outage_seen_at = moment
            raise unavailable(error) from error
        oldest = moment - _HOSTS_REMEMBERED_FOR
        lately = {host: at for host, at in self._hosts_seen_at.items() if at > oldest}
        self._hosts_seen_at = lately | {worker.host: moment for worker in workers}
        publish_jobs_started(self._store, self.name, started_at, now)

    def _log(self, report: Report) -> None:
        """Each change is logged. What merely stays as it is, is logged once."""
        logger = log.bind(server=self.name)
        if report.held_back:
            logger = logger.bind(held_back=report.held_back)
        purges = (line for line in report.workers if line.outcome == "purge")
        lines: list[WorkerLine | JobLine | UnreadableLine] = [
            *purges,
            *report.jobs,
            *report.unreadable,
        ]
        news = [
            line
            for line in lines
            if line not in self._logged or (not report.held_back and _is_change(line))
        ]
        for line in news:
            logger.info(_EVENTS[type(line)], **msgspec.structs.asdict(line))
        jobs = (line for line in news if isinstance(line, JobLine))
        record_jobs(History(self._store), report, jobs, self._janitor.dry_run)
        for note in set(report.notes) - self._logged:
            logger.warning(note)
        self._logged = {*lines, *report.notes}


_EVENTS = {WorkerLine: "dead worker", JobLine: "stranded job", UnreadableLine: "unreadable record"}


def _is_change(line: WorkerLine | JobLine | UnreadableLine) -> bool:
    if isinstance(line, JobLine):
        return line.outcome is not Fate.KEEP
    return isinstance(line, WorkerLine)
