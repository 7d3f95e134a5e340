"""The names of Resque's keys, and of the janitor's own among them."""

from dataclasses import dataclass

from nodeherd_janitor.decide.records import WorkerId

FAILED = "failed"
FAILED_LISTS = "failed_queues"
HEARTBEATS = "workers:heartbeat"
QUEUES = "queues"
WORKERS = "workers"


@dataclass(frozen=True)
class Keys:
    namespace: str

    def __call__(self, *parts: str) -> str:
        return ":".join((self.namespace, *parts) if self.namespace else parts)

    def queue(self, name: str) -> str:
        return self("queue", name)

    def in_flight(self, worker_id: str) -> str:
        return self("worker", worker_id)

    def started(self, worker_id: str) -> str:
        return self("worker", worker_id, "started")

    def ping(self, worker_name: str) -> str:
        return self("worker", "ping", worker_name)

    def trimmings(self, worker: WorkerId) -> list[str]:
        """The keys that go with a worker. node-resque counts by name, and Resque by id."""
        stats = [
            self("stat", outcome, owner)
            for outcome in ("processed", "failed")
            for owner in (worker.text, worker.name)
        ]
        shutdown = self("worker", worker.text, "shutdown")
        return [*stats, shutdown, self.started(worker.text), self.ping(worker.name)]

    def history(self, fingerprint: str) -> str:
        return self("nodeherd", "requeues", fingerprint)

    def uses_retry(self, job_class: str) -> str:
        return self("nodeherd", "uses-retry", job_class)

    def archived(self, job_id: str) -> str:
        return self("nodeherd", "archive", job_id)

    @property
    def archive_index(self) -> str:
        return self("nodeherd", "archive")
