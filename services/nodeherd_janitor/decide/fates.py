"""What becomes of each stranded job."""

from collections.abc import Iterable, Mapping, Sequence, Set
from enum import StrEnum

from nodeherd.model.base import Value
from nodeherd_janitor.decide.liveness import WorkerVerdict
from nodeherd_janitor.decide.policy import PRUNED, SweepPolicy, Treatment
from nodeherd_janitor.decide.records import Failure, History, InFlight, Job, Moment, Run, Worker

# Resque's prune reads a record and writes its failure in two steps. This allows for clock skew.
_PRUNE_RACE = 60.0


class Fate(StrEnum):
    REQUEUE = "requeue"
    # Removed without a retry.
    ARCHIVE = "archive"
    # Left in the failed list or, from a dead worker, put there.
    KEEP = "keep"
    # Kept, and given an id by which it can be replayed.
    GIVE_UP = "give-up"
    # Removed, because a failure record holds the same job.
    MERGE = "merge"


class Cause(StrEnum):
    STRANDED = "Stranded"
    DIRTY_EXIT = "DirtyExit"
    RECORDED_TWICE = "RecordedTwice"
    RETRIED_BY_HAND = "RetriedByHand"
    ALREADY_REQUEUED = "AlreadyRequeued"
    RESQUE_RETRY = "ResqueRetry"
    RULE = "Rule"
    TOO_OLD = "TooOld"
    TOO_MANY_REQUEUES = "TooManyRequeues"
    MAY_BE_RUNNING = "MayBeRunning"


class JobVerdict(Value, frozen=True):
    fate: Fate
    reason: Cause


class Witnesses:
    """What the workers' records say about the failures."""

    def __init__(
        self,
        verdicts: Sequence[WorkerVerdict],
        in_flight: Iterable[Run],
        pings: Mapping[str, Moment],
        expired_by: float,
    ) -> None:
        """`in_flight` and `pings` are of the failures' workers, and were read after them."""
        alive = [verdict for verdict in verdicts if not verdict.dead]
        self._alive = {verdict.worker.id.text for verdict in alive}
        self._stranded = {verdict.stranded for verdict in alive if verdict.stranded}
        # Resque's failures name a worker by its id, and node-resque's by its name.
        self._called: dict[str, list[Worker]] = {}
        for worker in (verdict.worker for verdict in alive):
            for called in (worker.id.text, worker.id.name):
                self._called.setdefault(called, []).append(worker)
        self._pinging = {name for name, ping in pings.items() if ping.latest >= expired_by}
        self._in_flight: dict[str, list[Run]] = {}
        for record in in_flight:
            self._in_flight.setdefault(record.worker_name, []).append(record)

    def twin(self, failure: Failure) -> Run | None:
        """The in-flight record that the same run left behind."""
        records = self._in_flight.get(failure.worker_name, ())
        return next((record for record in records if failure.is_outcome_of(record)), None)

    def may_be_running(self, failure: Failure) -> bool:
        if failure.exception in PRUNED and self._outlived(failure):
            return True
        twin = self.twin(failure)
        return twin is not None and twin.worker_id in self._alive and twin not in self._stranded

    def awaits_silence(self, failure: Failure) -> bool:
        """Whether a heartbeat from its worker would overturn the verdict."""
        return failure.exception in PRUNED and failure.worker_id not in self._alive

    def _outlived(self, pruned: Failure) -> bool:
        """Whether the very process that was pruned is alive, and not one that took its name."""
        workers = self._called.get(pruned.worker_id, ())
        if starts := [worker.started for worker in workers if worker.registered]:
            # One that is older than the failure was pruned after we had read the workers.
            return any(start and start.latest < pruned.failed_at.earliest for start in starts)
        # A worker that was pruned while alive goes on beating, and never registers again.
        return bool(workers) or pruned.worker_name in self._pinging


def judge_in_flight(
    record: InFlight, failed: Set[Run], history: History, policy: SweepPolicy, now: float
) -> JobVerdict:
    """`failed` holds the runs that have also left a failure."""
    if record.run in failed:
        return JobVerdict(Fate.MERGE, Cause.RECORDED_TWICE)
    return (
        _left_by_rule(record.job, policy)
        or _too_old(record.run.run_at, policy, now)
        or _not_retried(record.job, history, policy)
        or JobVerdict(Fate.REQUEUE, Cause.STRANDED)
    )


def kept_outright(failure: Failure, policy: SweepPolicy, now: float) -> JobVerdict | None:
    """Needs nothing but the record, so that years of dirty exits need not be held in memory."""
    by_age = None if failure.retried else _too_old(failure.failed_at, policy, now)
    return _left_by_rule(failure.job, policy) or by_age


def judge_dirty_exit(
    failure: Failure, witnesses: Witnesses, history: History, given_up: bool, policy: SweepPolicy
) -> JobVerdict:
    """For one that is not `kept_outright`."""
    if witnesses.may_be_running(failure):
        return JobVerdict(Fate.KEEP, Cause.MAY_BE_RUNNING)
    if failure.retried:
        return JobVerdict(Fate.ARCHIVE, Cause.RETRIED_BY_HAND)
    if given_up:
        return JobVerdict(Fate.KEEP, Cause.TOO_MANY_REQUEUES)
    if _raced_with_prune(failure, history):
        return JobVerdict(Fate.ARCHIVE, Cause.ALREADY_REQUEUED)
    if history.has_retry_counter:
        return JobVerdict(Fate.ARCHIVE, Cause.RESQUE_RETRY)
    if history.class_uses_retry:
        # Without a counter, its retry has either finished or been refused.
        return JobVerdict(Fate.KEEP, Cause.RESQUE_RETRY)
    return _not_retried(failure.job, history, policy) or JobVerdict(Fate.REQUEUE, Cause.DIRTY_EXIT)


def _left_by_rule(job: Job, policy: SweepPolicy) -> JobVerdict | None:
    left = policy.treatment(job.queue, job.classes) is Treatment.LEAVE
    return JobVerdict(Fate.KEEP, Cause.RULE) if left else None


def _too_old(at: Moment, policy: SweepPolicy, now: float) -> JobVerdict | None:
    return JobVerdict(Fate.KEEP, Cause.TOO_OLD) if now - at.latest > policy.max_job_age else None


def _not_retried(job: Job, history: History, policy: SweepPolicy) -> JobVerdict | None:
    if policy.treatment(job.queue, job.classes) is Treatment.PURGE:
        return JobVerdict(Fate.ARCHIVE, Cause.RULE)
    if history.requeues >= policy.max_requeues:
        return JobVerdict(Fate.GIVE_UP, Cause.TOO_MANY_REQUEUES)
    return None


def _raced_with_prune(failure: Failure, history: History) -> bool:
    taken_at = history.taken_from.get(failure.worker_name)
    return (
        failure.exception in PRUNED
        and taken_at is not None
        and failure.failed_at.earliest <= taken_at + _PRUNE_RACE
        and failure.failed_at.latest >= taken_at - _PRUNE_RACE
    )
