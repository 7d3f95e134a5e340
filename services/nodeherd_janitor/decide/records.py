"""What a sweep has read from Resque. Payloads and records hold job arguments: never log these."""

from nodeherd.model.base import Value


class Moment(Value, frozen=True):
    """When something happened. Rounding, or a zone such as CST, makes that a range."""

    earliest: float
    latest: float


class Job(Value, frozen=True):
    queue: str
    # Exactly as Redis held it.
    payload: bytes
    # The payload's class and, after it, the one inside ActiveJob's wrapper.
    classes: tuple[str, ...]
    # The same for equal jobs, however a worker has encoded them.
    fingerprint: str

    @property
    def class_name(self) -> str:
        return self.classes[-1]


class Run(Value, frozen=True):
    """A worker's attempt at a job, without the payload: a sweep holds one for every busy worker."""

    worker_id: str
    # `host:pid`, which is all that node-resque writes in a failure.
    worker_name: str
    # Of the in-flight record's bytes.
    digest: bytes
    # The payload's own class, and the job's fingerprint.
    job_class: str
    fingerprint: str
    run_at: Moment


class InFlight(Value, frozen=True):
    """The record of the job that a worker has taken, which is the only copy of that job."""

    run: Run
    raw: bytes
    job: Job

    @property
    def worker_id(self) -> str:
        return self.run.worker_id


class Failure(Value, frozen=True):
    # The failed list, without the namespace, and the record's place in it when it was read.
    list_name: str
    index: int
    raw: bytes
    job: Job
    exception: str
    worker_id: str
    worker_name: str
    failed_at: Moment
    retried: bool

    def is_outcome_of(self, run: Run) -> bool:
        """Whether that run left this failure. Equal payloads alone do not show that."""
        return (
            self.worker_name == run.worker_name
            and self.job.fingerprint == run.fingerprint
            and self.failed_at.latest >= run.run_at.earliest
        )


class WorkerId(Value, frozen=True):
    text: str
    host: str
    name: str
    queues: tuple[str, ...]


class Signs(Value, frozen=True):
    """A worker's signs of life as Redis held them. A purge checks that they have not changed."""

    started: bytes | None = None
    heartbeat: bytes | None = None
    ping: bytes | None = None


class Worker(Value, frozen=True):
    id: WorkerId
    # False while it boots, and after a peer has pruned it.
    registered: bool = True
    started: Moment | None = None
    # node-resque's ping counts as one.
    heartbeat: Moment | None = None
    in_flight: Run | None = None
    signs: Signs = Signs()
    # node-resque keeps one ping for each `host:pid`, and a worker on other queues wrote this one.
    shares_name: bool = False

    @property
    def last_sign(self) -> Moment | None:
        own_beat = None if self.shares_name else self.heartbeat
        known = (self.started, own_beat, self.in_flight.run_at if self.in_flight else None)
        return max(filter(None, known), key=lambda moment: moment.earliest, default=None)


class History(Value, frozen=True):
    """What earlier sweeps, and resque-retry, have recorded of a job."""

    requeues: int = 0
    # By worker name: when its in-flight record was requeued.
    taken_from: dict[str, float] = {}
    # resque-retry is counting this job's attempts.
    has_retry_counter: bool = False
    class_uses_retry: bool = False
