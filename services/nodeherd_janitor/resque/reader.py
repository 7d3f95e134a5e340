"""Reads one Resque namespace, in pieces small enough never to hold Redis up. It writes nothing."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis

from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.decide.records import Failure, InFlight, Moment, Run, Signs, Worker, WorkerId
from nodeherd_janitor.resque import records
from nodeherd_janitor.resque.keys import FAILED, FAILED_LISTS, HEARTBEATS, WORKERS, Keys
from nodeherd_janitor.resque.paging import PAGE, Pager
from nodeherd_janitor.resque.records import FailureHead, Unreadable

# So many bytes at either end of an in-flight record hold all but its payload.
_ENDS = 1024

# Is told where something unreadable is, and what is wrong with it.
Complain = Callable[[str, str], None]
# A method of the client that takes one key, such as `Redis.get`.
Command = Callable[[redis.Redis, str], object]


class Reader:
    def __init__(
        self,
        client: redis.Redis,
        keys: Keys,
        largest: int = SweepPolicy().max_record_size,
        complain: Complain = lambda *_: None,
    ) -> None:
        self._redis = client
        self._pager = Pager(client, largest)
        self.keys = keys
        self._complain = complain

    def now(self) -> float:
        """Heartbeats are written by Redis's clock."""
        return float(self._redis.time()[0])

    def worker_ids(self) -> list[WorkerId]:
        return self._parse_ids(*self._roster())

    def workers(self) -> list[Worker]:
        registered, heartbeats = self._roster()
        ids = self._parse_ids(registered, heartbeats)
        jobs = self.strings([self.keys.in_flight(each.text) for each in ids])
        starts = self.strings([self.keys.started(each.text) for each in ids])
        pings = self.strings([self.keys.ping(each.name) for each in ids])
        workers = []
        for worker_id, job, started, ping in zip(ids, jobs, starts, pings, strict=True):
            raw_id = worker_id.text.encode()
            with self._reading(f"worker {worker_id.text}"):
                signs = Signs(_string(started), heartbeats.get(raw_id), _string(ping))
                workers.append(_worker(worker_id, registered, signs, _string(job)))
        return workers

    def runs(self, worker_ids: Iterable[str]) -> list[Run]:
        return [record.run for record in self._in_flight(worker_ids)]

    def record_of(self, run: Run) -> InFlight | None:
        """None if the record has gone or changed since the run was read."""
        return next((one for one in self._in_flight([run.worker_id]) if one.run == run), None)

    def jobs_started(self, worker_ids: Sequence[str]) -> dict[str, Moment]:
        """For each busy worker. It reads no payload, so it serves for a job of any size."""
        found = {}
        for start in range(0, len(worker_ids), PAGE):
            ids = worker_ids[start : start + PAGE]
            keys = [*map(self.keys.in_flight, ids)]
            heads = self.each(lambda client, key: client.getrange(key, 0, _ENDS - 1), keys)
            ends = dict(zip(keys, heads, strict=True))
            cut = [key for key in keys if isinstance(ends[key], bytes) and len(ends[key]) == _ENDS]
            tails = self.each(lambda client, key: client.getrange(key, -_ENDS, -1), cut)
            ends.update(zip(cut, tails, strict=True))
            for worker_id, head, tail in zip(ids, heads, ends.values(), strict=True):
                if head and isinstance(head, bytes) and isinstance(tail, bytes):
                    with suppress(Unreadable):
                        found[worker_id] = records.parse_run_at(head, tail)
        return found

    def left_by_force_clean(self, names: Collection[str]) -> list[Run]:
        """node-resque's failure does not give the queues that are part of the record's key."""
        if not names:
            return []
        prefix = self.keys.in_flight("")
        keys = self._redis.scan_iter(re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*", count=2 * PAGE)
        ids = (key.decode(errors="replace").removeprefix(prefix) for key in keys)
        # A key's name only makes it a candidate. The record says whose it is.
        candidates = (each for each in ids if ":".join(each.split(":", 2)[:2]) in names)
        return [run for run in self.runs(candidates) if run.worker_name in names]

    def pings(self, names: Collection[str]) -> dict[str, Moment]:
        found = {}
        for name, raw in zip(names, self.strings([*map(self.keys.ping, names)]), strict=True):
            with self._reading(self.keys.ping(name)):
                if ping := _string(raw):
                    found[name] = records.parse_ping(ping)
        return found

    def check_worker_keys(self, workers: Iterable[Worker]) -> None:
        """Complains of the keys that a purge of these workers will leave behind."""
        keys = sorted({key for worker in workers for key in self.keys.of_worker(worker)})
        for key, reply in zip(keys, self.strings(keys), strict=True):
            with self._reading(key):
                _string(reply)

    def failed_lists(self) -> list[str]:
        """The default list comes first."""
        names: set[str] = set()
        with self._reading(self.keys(FAILED_LISTS)):
            members = self._redis.sscan_iter(self.keys(FAILED_LISTS), count=PAGE)
            names = {member.decode(errors="replace") for member in members}
        return [FAILED, *sorted(names - {FAILED})]

    def failures(
        self, list_name: str, wanted: Callable[[FailureHead], bool], since: float
    ) -> Iterator[Failure]:
        """Newest first. It stops after the page that reaches back to `since`."""
        key = self.keys(list_name)
        for page in self.pages(list_name):
            for index, entry in page:
                try:
                    if isinstance(entry, Exception):
                        raise entry
                    if wanted(head := records.parse_failure_head(entry)):
                        yield records.parse_failure(list_name, index, entry, head)
                except Unreadable as error:
                    self._complain(f"{key}[{index}]", str(error))
            if page and _failed_before(page[-1][1], since):
                return

    def pages(self, list_name: str) -> Iterator[list[tuple[int, bytes | Exception]]]:
        key = self.keys(list_name)
        with self._reading(key):
            yield from self._pager.entries(key)

    def strings(self, keys: Sequence[str]) -> Iterator[bytes | Exception | None]:
        """For a key of the wrong type or size, the error."""
        return map(_unless_refused, self._pager.strings(keys))

    def each(self, command: Command, keys: Sequence[str]) -> list[Any]:
        """One reply for each key: for a key of the wrong type, the error."""
        replies = []
        for start in range(0, len(keys), PAGE):
            pipeline = self._redis.pipeline(transaction=False)
            for key in keys[start : start + PAGE]:
                command(pipeline, key)
            replies += pipeline.execute(raise_on_error=False)
        return [*map(_unless_refused, replies)]

    def _in_flight(self, worker_ids: Iterable[str]) -> Iterator[InFlight]:
        """Leaves complaints to `workers`."""
        ids = sorted(set(worker_ids))
        for worker_id, raw in zip(ids, self.strings([*map(self.keys.in_flight, ids)]), strict=True):
            if isinstance(raw, bytes):
                with suppress(Unreadable):
                    yield records.parse_in_flight(worker_id, raw)

    def _roster(self) -> tuple[set[bytes], dict[bytes, bytes]]:
        """Both are empty if either is unreadable: half the evidence would mislead."""
        with self._reading(f"{self.keys(WORKERS)} or {self.keys(HEARTBEATS)}"):
            registered = set(self._redis.sscan_iter(self.keys(WORKERS), count=PAGE))
            return registered, dict(self._redis.hscan_iter(self.keys(HEARTBEATS), count=PAGE))
        return set(), {}

    def _parse_ids(self, registered: set[bytes], heartbeats: Iterable[bytes]) -> list[WorkerId]:
        ids = []
        for raw_id in sorted(registered.union(heartbeats)):
            with self._reading(f"worker {raw_id.decode(errors='replace')[:200]!r}"):
                ids.append(records.parse_worker_id(raw_id))
        return ids

    @contextmanager
    def _reading(self, where: str) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            self._complain(where, str(error))
        except redis.ResponseError as error:
            if not _is_wrong_type(error):
                raise
            self._complain(where, "a key has the wrong type")


def _worker(worker_id: WorkerId, registered: set[bytes], signs: Signs, job: bytes | None) -> Worker:
    heartbeat, author = None, worker_id.text
    if signs.heartbeat is not None:
        heartbeat = records.parse_moment(signs.heartbeat, "the heartbeat")
    elif signs.ping is not None:
        heartbeat = records.parse_ping(signs.ping)
        author = records.ping_author(worker_id.name, signs.ping)
    started = None
    # Ruby writes it with `Time#to_s`, which an application may have given any form.
    with suppress(Unreadable):
        started = records.parse_moment(signs.started, "its start")
    return Worker(
        worker_id,
        worker_id.text.encode() in registered,
        started,
        heartbeat,
        None if job is None else records.parse_in_flight(worker_id.text, job).run,
        signs,
        shares_name=author != worker_id.text and author.encode() in registered,
    )


def _failed_before(raw: bytes | Exception, since: float) -> bool:
    if isinstance(raw, Exception):
        return False
    try:
        written = records.parse_failure_head(raw).failed_at
        return records.parse_moment(written, "failed_at").latest < since
    except Unreadable:
        return False


def _string(reply: bytes | Exception | None) -> bytes | None:
    if isinstance(reply, Exception):
        raise reply
    return reply


def _unless_refused(reply: Any) -> Any:
    """A key of the wrong type concerns only its own record. Other errors stop the sweep."""
    if isinstance(reply, redis.RedisError) and not _is_wrong_type(reply):
        raise reply
    return reply


def _is_wrong_type(error: Exception) -> bool:
    return "WRONGTYPE" in str(error)
