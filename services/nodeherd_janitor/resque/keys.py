"""The names of Resque's keys, and of the janitor's own among them."""

from dataclasses import dataclass

from nodeherd_janitor.decide.records import Worker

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

    def of_worker(self, worker: Worker) -> list[str]:
        """The keys that go with a worker. Resque names them by id, and node-resque by name."""
        text, name = worker.id.text, worker.id.name
        by_id = [*self._stats(text), self("worker", text, "shutdown")]
        # The same key holds the job of a worker whose queue is called `QUEUE:started`.
        if not (worker.signs.started or b"").startswith(b"{"):
            by_id.append(self.started(text))
        return by_id if worker.shares_name else [*by_id, *self._stats(name), self.ping(name)]

    def _stats(self, owner: str) -> list[str]:
        return [self("stat", "processed", owner), self("stat", "failed", owner)]

    def history(self, fingerprint: str) -> str:
        return self("nodeherd", "requeues", fingerprint)

    def uses_retry(self, job_class: str) -> str:
        return self("nodeherd", "uses-retry", job_class)

    def archived(self, job_id: str) -> str:
        return self("nodeherd", "archive", job_id)
