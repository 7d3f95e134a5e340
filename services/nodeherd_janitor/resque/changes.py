"""Turns each verdict into the one step that carries it out."""

from dataclasses import dataclass

from nodeherd_janitor.decide.fates import Cause, Fate, JobVerdict, Witnesses
from nodeherd_janitor.decide.liveness import WorkerVerdict
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.decide.records import Failure, History, InFlight, Job, Worker
from nodeherd_janitor.resque import archive
from nodeherd_janitor.resque.archive import ArchivedJob
from nodeherd_janitor.resque.history import count_requeue
from nodeherd_janitor.resque.keys import FAILED, FAILED_LISTS, HEARTBEATS, WORKERS, Keys
from nodeherd_janitor.resque.records import failure_record
from nodeherd_janitor.resque.step import Step

# Its failure record bears today's date, so a name that is no dirty exit keeps it in the list.
_TOO_OLD = "Nodeherd::ExpiredDirtyExit"


@dataclass(frozen=True)
class Changes:
    """The `settle` methods return the id that the job is archived under, if any."""

    keys: Keys
    policy: SweepPolicy
    now: float
    # Whether the application keeps a failed list for each queue.
    lists_by_queue: bool

    def for_worker(self, verdict: WorkerVerdict, record: InFlight | None) -> Step:
        """Rechecks a dead worker, or one that has inherited a record, and removes the dead."""
        worker, keys = verdict.worker, self.keys
        step = Step()
        step.expect(keys.in_flight(worker.id.text), record.raw if record else None)
        step.expect(keys.started(worker.id.text), worker.signs.started)
        if verdict.dead:
            step.expect_field(keys(HEARTBEATS), worker.id.text, worker.signs.heartbeat)
            # Two ids can share a ping, which then goes with the first.
            step.expect(keys.ping(worker.id.name), worker.signs.ping, None)
        return step

    def for_failure(self, failure: Failure, witnesses: Witnesses) -> Step:
        """Rechecks that a pruned worker has not resumed."""
        step = Step()
        if witnesses.awaits_silence(failure):
            step.expect_field(self.keys(HEARTBEATS), failure.worker_id, None)
        return step

    def unregister(self, step: Step, worker: Worker) -> None:
        step.call("SREM", self.keys(WORKERS), worker.id.text)
        step.call("HDEL", self.keys(HEARTBEATS), worker.id.text)
        for key in self.keys.of_worker(worker):
            step.drop(key)

    def settle_in_flight(
        self, step: Step, record: InFlight, verdict: JobVerdict, history: History
    ) -> str:
        job_id = ""
        match verdict.fate:
            case Fate.REQUEUE:
                self._requeue(step, record.job, history, record.run.worker_name)
            case Fate.ARCHIVE:
                job_id = self._archive(step, record.job, record.raw, verdict.reason)
            case Fate.KEEP:
                self._fail(step, record, verdict.reason)
            case Fate.GIVE_UP:
                list_name, failure = self._fail(step, record, verdict.reason)
                job_id = self._give_up(step, record.job, list_name, failure)
        step.drop(self.keys.in_flight(record.worker_id))
        return job_id

    def settle_failure(
        self, step: Step, failure: Failure, verdict: JobVerdict, history: History, index: int
    ) -> str:
        job_id = ""
        match verdict.fate:
            case Fate.REQUEUE:
                self._requeue(step, failure.job, history, "")
            case Fate.ARCHIVE:
                job_id = self._archive(step, failure.job, failure.raw, verdict.reason)
            case Fate.GIVE_UP:
                return self._give_up(step, failure.job, failure.list_name, failure.raw)
        step.take(self.keys(failure.list_name), failure.raw, index)
        return job_id

    def _requeue(self, step: Step, job: Job, history: History, taken_from: str) -> None:
        archive.enqueue(step, self.keys, job.queue, job.payload)
        count_requeue(step, self.keys, job, history, taken_from, self.now, self.policy.max_job_age)

    def _archive(self, step: Step, job: Job, record: bytes, reason: Cause) -> str:
        about = ArchivedJob(archive.new_id(), job.queue, job.class_name, reason, self.now)
        archive.archive(step, self.keys, about, job, record, self.policy)
        return about.id

    def _give_up(self, step: Step, job: Job, list_name: str, failure: bytes) -> str:
        job_id = archive.given_up_id(failure)
        about = ArchivedJob(
            job_id, job.queue, job.class_name, Cause.TOO_MANY_REQUEUES, self.now, list_name
        )
        archive.archive(step, self.keys, about, job, failure, self.policy)
        return job_id

    def _fail(self, step: Step, record: InFlight, reason: Cause) -> tuple[str, bytes]:
        exception = _TOO_OLD if reason is Cause.TOO_OLD else "Resque::DirtyExit"
        error = f"The worker died during this job, and nodeherd did not requeue it ({reason})"
        failure = failure_record(record, exception, error, self.now)
        list_name = f"{record.job.queue}_failed" if self.lists_by_queue else FAILED
        step.call("RPUSH", self.keys(list_name), failure)
        if self.lists_by_queue:
            step.call("SADD", self.keys(FAILED_LISTS), list_name)
        return list_name, failure
