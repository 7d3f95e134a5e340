"""What a sweep did and why. It holds no job arguments, so it is safe to print and to log."""

from enum import StrEnum

import msgspec

from nodeherd_janitor.decide.fates import Cause, Fate, JobVerdict
from nodeherd_janitor.decide.liveness import Life, WorkerVerdict
from nodeherd_janitor.decide.records import Failure, InFlight

# Of the things that a sweep leaves as they are, it counts all and lists this many of a kind.
MOST_LISTED = 100

_MESSAGES: dict[StrEnum, str] = {
    Life.CONTAINER_ENDED: "its container has ended",
    Life.POD_GONE: "it has no pod, and its heartbeat has expired",
    Life.POD_MISSING: "it has no pod and no heartbeat",
    Life.HEARTBEAT_EXPIRED: "its pod is there, but its heartbeat has expired",
    Life.BEATING: "its heartbeat is fresh",
    Life.POD_PRESENT: "its pod is there, and nothing shows that it has died",
    Life.POD_TERMINATING: "its pod is terminating, and may still be working",
    Life.NODE_LOST: "its node is not Ready, and the machine may still be running",
    Life.PROTECTED: "it listens on a protected queue",
    Cause.STRANDED: "its worker died during the job",
    Cause.DIRTY_EXIT: "it was killed, and recorded as a dirty exit",
    Cause.RECORDED_TWICE: "the failed list holds the same run",
    Cause.RETRIED_BY_HAND: "someone has retried it already",
    Cause.ALREADY_REQUEUED: "it was requeued while Resque was pruning its worker",
    Cause.RESQUE_RETRY: "resque-retry handles it",
    Cause.RULE: "a --job-rule says so",
    Cause.TOO_OLD: "it is older than --max-job-age",
    Cause.TOO_MANY_REQUEUES: "it has used up --max-requeues",
    Cause.MAY_BE_RUNNING: "its worker is alive, and may still be running it",
}
_COUNTED_AS = {
    Fate.REQUEUE: "requeued",
    Fate.ARCHIVE: "archived",
    Fate.KEEP: "keptInFailed",
    Fate.GIVE_UP: "givenUp",
    Fate.MERGE: "merged",
}
_COUNTS = ("workersKept", "workersPurged", *_COUNTED_AS.values(), "changedMeanwhile", "unreadable")


class WorkerLine(msgspec.Struct, frozen=True):
    worker: str
    outcome: str
    reason: Life
    message: str


class JobLine(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    job_class: str
    queue: str
    worker: str
    # `in-flight`, or the name of a failed list.
    found_in: str
    outcome: Fate
    reason: Cause
    message: str
    id: str = ""


class UnreadableLine(msgspec.Struct, frozen=True):
    where: str
    message: str


class Report(msgspec.Struct, rename="camel"):
    server: str
    # Why nothing was changed: a dry run or a pause. The lines then say what would have been.
    held_back: str = ""
    # Why the sweep stopped early.
    problem: str = ""
    notes: list[str] = []
    counts: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(_COUNTS, 0))
    workers: list[WorkerLine] = []
    jobs: list[JobLine] = []
    unreadable: list[UnreadableLine] = []

    def add_worker(self, verdict: WorkerVerdict) -> None:
        so_far = self.count("workersPurged" if verdict.dead else "workersKept")
        if verdict.dead or so_far <= MOST_LISTED:
            outcome, reason = "purge" if verdict.dead else "keep", verdict.reason
            line = WorkerLine(verdict.worker.id.text, outcome, reason, _MESSAGES[reason])
            self.workers.append(line)

    def add_job(self, record: InFlight | Failure, verdict: JobVerdict, job_id: str = "") -> None:
        so_far = self.count(_COUNTED_AS[verdict.fate])
        listed = isinstance(record, Failure)
        if not (listed and verdict.fate is Fate.KEEP and so_far > MOST_LISTED):
            self.jobs.append(
                JobLine(
                    record.job.class_name,
                    record.job.queue,
                    record.worker_id,
                    record.list_name if isinstance(record, Failure) else "in-flight",
                    verdict.fate,
                    verdict.reason,
                    _MESSAGES[verdict.reason],
                    job_id,
                )
            )

    def add_unreadable(self, where: str, message: str) -> None:
        if self.count("unreadable") <= MOST_LISTED:
            self.unreadable.append(UnreadableLine(where, message))

    def count(self, name: str) -> int:
        self.counts[name] += 1
        return self.counts[name]

    @property
    def summary(self) -> str:
        counts = self.counts
        workers = f"workers: {counts['workersPurged']} purged, {counts['workersKept']} kept"
        parts = [f"{workers}; jobs: {counts['requeued']} requeued"]
        for name, words in (
            ("archived", "archived"),
            ("givenUp", "given up on"),
            ("keptInFailed", "kept in the failed list"),
            ("changedMeanwhile", "changed meanwhile"),
            ("unreadable", "unreadable"),
        ):
            if counts[name]:
                parts.append(f"{counts[name]} {words}")
        held_back = self.held_back and f" ({self.held_back}; nothing was changed)"
        return f"{self.server}: {self.problem or ', '.join(parts) + held_back}"
