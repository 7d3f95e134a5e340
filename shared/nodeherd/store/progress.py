"""The health that each running service reports of itself."""

from typing import cast

from nodeherd.model.base import Value
from nodeherd.store.formats import pack, unpack_or_skip
from nodeherd.store.store import Store, redis_errors

REPORT_EVERY = 3.0
SILENT_AFTER = 20.0
_KEPT_FOR = 86_400


class Progress(Value, frozen=True):
    # A worker goes by the name of its queue.
    service: str
    process: str
    release: str
    at: float
    # When it last finished a task.
    worked_at: float | None = None
    problems: tuple[str, ...] = ()
    dry_run: bool = False
    stopped: bool = False
    # The lines of `problems` by part, without parts that are only starting. None from 0.1.0.
    failing: dict[str, str] | None = None
    # Its settings that differ from their defaults, as flags. None of them holds a secret.
    settings: tuple[str, ...] = ()

    @property
    def failures(self) -> dict[str, str]:
        if self.failing is not None:
            return self.failing
        # Release 0.1.0 reports only lines, each of the form `part: problem`.
        lines = (line for line in self.problems if not line.endswith(": starting"))
        return {line.partition(": ")[0]: line for line in lines}

    def is_running(self, now: float) -> bool:
        return not self.stopped and now - self.at < SILENT_AFTER


@redis_errors()
def report_progress(store: Store, progress: Progress) -> None:
    """Also forgets the processes of the same service that have ended."""
    key = store.key("progress")
    writes = store.redis.pipeline()
    for other in read_progress(store):
        if other.service == progress.service and not other.is_running(progress.at):
            writes.hdel(key, f"{other.service} {other.process}")
    writes.hset(key, f"{progress.service} {progress.process}", pack(progress))
    writes.expire(key, _KEPT_FOR)
    writes.execute()


@redis_errors()
def read_progress(store: Store) -> list[Progress]:
    stored = cast(list[bytes], store.redis.hvals(store.key("progress")))
    found = filter(None, (unpack_or_skip(one, Progress) for one in stored))
    return sorted(found, key=lambda progress: (progress.service, progress.process))
