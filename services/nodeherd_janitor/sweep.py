"""One pass over one Resque server.

The order of the reads matters. Workers come before pods, so that a pod which starts in between
does not look dead. Failures come after pods, so that a dead worker has written all of its own.

A pass holds few payloads at once. It settles dirty exits in batches as it reads them, and reads a
worker's record again when it needs the job itself.
"""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import redis

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Conflict, Forbidden, Refused, Unavailable
from nodeherd.model.hosts import Host
from nodeherd.runtime.settings import KubeSettings
from nodeherd_janitor import cluster
from nodeherd_janitor.decide import fates, liveness
from nodeherd_janitor.decide.fates import Fate, Witnesses
from nodeherd_janitor.decide.liveness import Cluster, Pods, WorkerVerdict
from nodeherd_janitor.decide.policy import FORCE_CLEANED, SweepPolicy
from nodeherd_janitor.decide.records import Failure, Run, Worker
from nodeherd_janitor.report import Report
from nodeherd_janitor.resque.archive import given_up_id
from nodeherd_janitor.resque.changes import Changes
from nodeherd_janitor.resque.history import Histories
from nodeherd_janitor.resque.keys import Keys
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.resque.records import FailureHead
from nodeherd_janitor.resque.step import Outcome, Step, WrongType
from nodeherd_janitor.servers import Server, unavailable
from nodeherd_janitor.settings import ResqueSettings, kubeconfig_path

# A batch of dirty exits ends at either.
_BATCH_BYTES, _BATCH_RECORDS = 4 * 2**20, 5000
# The report lists each change, so this bounds its memory. Records that stay do not count.
_MOST_CHANGES = 50_000


@dataclass(frozen=True)
class Janitor:
    """All that a sweep of one server needs."""

    server: Server
    client: redis.Redis
    api: KubeApi
    policy: SweepPolicy
    # Where nodeherd keeps its pauses.
    own_namespace: str
    dry_run: bool = False

    @property
    def keys(self) -> Keys:
        return Keys(self.server.namespace)

    def sweep(
        self,
        ends: Sequence[Host] = (),
        look_back: float = math.inf,
        heard_until: float = math.inf,
    ) -> Report:
        """`ends` come from the watcher. Failures older than `look_back` need not be read.

        Silence after `heard_until` counts against no worker. A sweep that had to stop says so in
        the report's `problem`.
        """
        report = Report(self.server.name, held_back="dry run" if self.dry_run else "")
        try:
            _Pass(self, report, ends, heard_until).run(look_back)
        except redis.RedisError as error:
            report.problem = str(unavailable(error))
        except (Conflict, Refused, Unavailable) as error:
            report.problem = str(error)
        return report


def janitors_for(
    settings: ResqueSettings, kube: KubeSettings, own_namespace: str, dry_run: bool
) -> list[Janitor]:
    """One for each server. Nothing is called yet."""
    servers = settings.servers(os.environ)
    policy = settings.sweep_policy(os.environ)
    api = KubeApi(kubeconfig_path(kube, os.environ), kube.context)
    return [
        Janitor(server, server.connect(), api, policy, own_namespace, dry_run) for server in servers
    ]


class _Pass:
    def __init__(
        self, janitor: Janitor, report: Report, ends: Sequence[Host], heard_until: float
    ) -> None:
        self._janitor = janitor
        self._policy = janitor.policy
        self._report = report
        self._ends = ends
        self._reader = Reader(
            janitor.client, janitor.keys, self._policy.max_record_size, report.add_unreadable
        )
        self._histories = Histories(self._reader)
        self._now = self._reader.now()
        self._clock = min(self._now, heard_until)
        self._lists = self._reader.failed_lists()
        self._changes = Changes(self._reader.keys, self._policy, self._now, len(self._lists) > 1)
        # The stranded runs that also left a failure, dirty or not.
        self._explained: set[Run] = set()
        self._changes_left = _MOST_CHANGES
        self._pause_is_read = False

    def run(self, look_back: float) -> None:
        verdicts = self._judge_workers(self._reader.workers())
        self._reader.check_worker_keys(verdict.worker for verdict in verdicts if verdict.dead)
        self._look_for_retry_counters(verdicts)
        stranded = [verdict.stranded for verdict in verdicts if verdict.stranded]
        batch: list[Failure] = []
        size = 0
        for failure in self._read_dirty_exits(stranded, look_back):
            batch.append(failure)
            size += len(failure.raw)
            if size >= _BATCH_BYTES or len(batch) >= min(_BATCH_RECORDS, self._changes_left):
                self._settle_failures(batch, self._hear_witnesses(verdicts, batch))
                batch, size = [], 0
        witnesses = self._hear_witnesses(verdicts, batch)
        # Only now is it known which stranded runs left a failure.
        self._settle_workers(verdicts)
        self._settle_failures(batch, witnesses)
        if not self._report.held_back:
            self._histories.store_retried_classes(self._janitor.client)

    def _judge_workers(self, workers: Sequence[Worker]) -> list[WorkerVerdict]:
        world = self._read_cluster(workers)
        if self._clock < self._now:
            self._report.notes.append("Redis was away, so silence since then counts against nobody")
        verdicts = [liveness.judge(worker, world, self._policy, self._clock) for worker in workers]
        if problem := liveness.misconfiguration(verdicts, world.listed, self._policy):
            raise Refused(problem)
        return verdicts

    def _read_cluster(self, workers: Sequence[Worker]) -> Cluster:
        api, scope = self._janitor.api, self._janitor.server.pods
        listed = Pods(cluster.list_pods(api, scope))
        ended = (pod for pod in cluster.in_scope(self._ends, scope) if pod.uid not in listed.uids)
        silent = liveness.silent_pods(workers, listed, self._clock - self._policy.heartbeat_expiry)
        try:
            nodes = cluster.read_nodes(api, (pod.node for pod in silent))
        except Forbidden:
            self._report.notes.append("may not get nodes, so silent workers in live pods are kept")
            nodes = {}
        heard_from = liveness.beating_hosts(workers, self._policy, self._clock)
        return Cluster(listed, Pods(ended), nodes, heard_from)

    def _look_for_retry_counters(self, verdicts: Sequence[WorkerVerdict]) -> None:
        """Any running job of a class has a counter if one has, so one of each is enough."""
        runs = ((v.worker.in_flight, v.stranded is None) for v in verdicts)
        for run in {(run.job_class, live): run for run, live in runs if run}.values():
            if record := self._reader.record_of(run):
                self._histories.look_for_retry_counters([record.job])

    def _read_dirty_exits(self, stranded: Sequence[Run], look_back: float) -> Iterator[Failure]:
        """Those that may need a change, newest first."""
        by_worker: dict[str | None, list[Run]] = {}
        for run in stranded:
            for name in {run.worker_id, run.worker_name}:
                by_worker.setdefault(name, []).append(run)

        def wanted(head: FailureHead) -> bool:
            return head.worker in by_worker or self._policy.is_dirty(head.exception)

        since = min([self._now - look_back, *(run.run_at.earliest for run in stranded)])
        some_wait = False
        for list_name in self._lists:
            for failure in self._reader.failures(list_name, wanted, since):
                suspects = by_worker.get(failure.worker_id, ())
                self._explained.update(filter(failure.is_outcome_of, suspects))
                if not self._policy.is_dirty(failure.exception):
                    continue
                if verdict := fates.kept_outright(failure, self._policy, self._now):
                    self._report.add_job(failure, verdict)
                elif self._changes_left > 0:
                    yield failure
                else:
                    some_wait = True
        if some_wait:
            self._report.notes.append("more dirty exits wait for the next sweep")

    def _hear_witnesses(
        self, verdicts: Sequence[WorkerVerdict], dirty: Sequence[Failure]
    ) -> Witnesses:
        cleaned = {failure.worker_name for failure in dirty if failure.exception == FORCE_CLEANED}
        # Read again: a worker may have taken the job, and lost its child, since the first read.
        in_flight = self._reader.runs(failure.worker_id for failure in dirty)
        in_flight += self._reader.left_by_force_clean(cleaned)
        expired_by = self._clock - self._policy.heartbeat_expiry
        return Witnesses(verdicts, in_flight, self._reader.pings(cleaned), expired_by)

    def _read_pause(self) -> None:
        """Once, and as late as can be: just before the first change."""
        if not self._pause_is_read:
            self._pause_is_read = True
            janitor = self._janitor
            if pause := cluster.read_pause(janitor.api, janitor.own_namespace, self._now):
                self._report.held_back = str(pause)

    def _settle_workers(self, verdicts: Sequence[WorkerVerdict]) -> None:
        self._read_pause()
        for verdict in verdicts:
            if verdict.stranded or verdict.dead:
                self._settle_worker(verdict)
            else:
                self._report.add_worker(verdict)

    def _settle_worker(self, verdict: WorkerVerdict) -> None:
        record = self._reader.record_of(verdict.stranded) if verdict.stranded else None
        if verdict.stranded and not record:
            self._report.count("changedMeanwhile")
            return
        step = self._changes.for_worker(verdict, record)
        if record:
            history = self._histories.read([record.job])[record.job.fingerprint]
            fate = fates.judge_in_flight(record, self._explained, history, self._policy, self._now)
            job_id = self._changes.settle_in_flight(step, record, fate, history)
        if verdict.dead:
            self._changes.unregister(step, verdict.worker)
        if self._run(step):
            self._report.add_worker(verdict)
            if record:
                if fate.fate is Fate.REQUEUE:
                    self._histories.note_requeue(record.job, history)
                self._report.add_job(record, fate, "" if self._report.held_back else job_id)

    def _settle_failures(self, newest_first: Sequence[Failure], witnesses: Witnesses) -> None:
        self._read_pause()
        keys, dirty = self._reader.keys, newest_first[::-1]
        histories = self._histories.read(failure.job for failure in dirty)
        ids = [given_up_id(failure.raw) for failure in dirty]
        on_record = self._reader.each(redis.Redis.exists, [*map(keys.archived, ids)])
        removed: Counter[str] = Counter()
        for failure, own_id, given_up in zip(dirty, ids, on_record, strict=True):
            history = histories[failure.job.fingerprint]
            fate = fates.judge_dirty_exit(failure, witnesses, history, given_up, self._policy)
            if fate.fate is Fate.KEEP:
                self._report.add_job(failure, fate, own_id if given_up else "")
                continue
            step = self._changes.for_failure(failure, witnesses)
            index = failure.index - removed[failure.list_name]
            job_id = self._changes.settle_failure(step, failure, fate, history, index)
            if (twin := witnesses.twin(failure)) and (record := self._reader.record_of(twin)):
                step.drop(keys.in_flight(twin.worker_id), only_if=record.raw)
            if self._run(step):
                self._changes_left -= 1
                if fate.fate is Fate.REQUEUE:
                    self._histories.note_requeue(failure.job, history)
                removed[failure.list_name] += fate.fate is not Fate.GIVE_UP
                self._report.add_job(failure, fate, "" if self._report.held_back else job_id)

    def _run(self, step: Step) -> bool:
        """Whether the step was carried out, or would have been."""
        try:
            if self._report.held_back or step.run(self._janitor.client) is Outcome.DONE:
                return True
            self._report.count("changedMeanwhile")
        except WrongType as error:
            self._report.add_unreadable(str(error), "a key has the wrong type")
        return False
