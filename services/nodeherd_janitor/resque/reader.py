"""Reads one Resque namespace, in pieces small enough never to hold Redis up. It writes nothing."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

import redis

from nodeherd_janitor.decide.records import Failure, InFlight, Moment, Signs, Worker, WorkerId
from nodeherd_janitor.resque import records
from nodeherd_janitor.resque.keys import FAILED, FAILED_LISTS, HEARTBEATS, WORKERS, Keys
from nodeherd_janitor.resque.records import FailureHead, Unreadable

PAGE = 500

# Is told where something unreadable is, and what is wrong with it.
Complain = Callable[[str, str], None]
# A method of the client that takes one key, such as `Redis.get`.
Command = Callable[[redis.Redis, str], object]


class Reader:
    def __init__(
        self, client: redis.Redis, keys: Keys, complain: Complain = lambda *_: None
    ) -> None:
        self._redis = client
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

    def in_flight(self, worker_ids: Iterable[str]) -> list[InFlight]:
        """Leaves complaints to `workers`."""
        ids = sorted(set(worker_ids))
        found = []
        for worker_id, raw in zip(ids, self.strings([*map(self.keys.in_flight, ids)]), strict=True):
            if isinstance(raw, bytes):
                with suppress(Unreadable):
                    found.append(records.parse_in_flight(worker_id, raw))
        return found

    def left_by_force_clean(self, names: Collection[str]) -> list[InFlight]:
        """node-resque's failure does not give the queues that are part of the record's key."""
        if not names:
            return []
        prefix = self.keys.in_flight("")
        keys = self._redis.scan_iter(re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*", count=2 * PAGE)
        ids = (key.decode(errors="replace").removeprefix(prefix) for key in keys)
        # A key's name only makes it a candidate. The record says whose it is.
        candidates = (each for each in ids if ":".join(each.split(":", 2)[:2]) in names)
        return [record for record in self.in_flight(candidates) if record.worker_name in names]

    def pings(self, names: Collection[str]) -> dict[str, Moment]:
        found = {}
        for name, raw in zip(names, self.strings([*map(self.keys.ping, names)]), strict=True):
            with self._reading(self.keys.ping(name)):
                if ping := _string(raw):
                    found[name] = records.parse_ping(ping)
        return found

    def check_trimmings(self, workers: Iterable[Worker]) -> None:
        """Complains of the keys that a purge of these workers will leave behind."""
        keys = sorted({key for worker in workers for key in self.keys.trimmings(worker)})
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
        for start, page in self.pages(list_name):
            for index in reversed(range(len(page))):
                try:
                    if wanted(head := records.parse_failure_head(page[index])):
                        yield records.parse_failure(list_name, start + index, page[index], head)
                except Unreadable as error:
                    self._complain(f"{self.keys(list_name)}[{start + index}]", str(error))
            if page and _failed_before(page[0], since):
                return

    def pages(self, list_name: str) -> Iterator[tuple[int, list[bytes]]]:
        """From the tail: when others remove records, we meet some twice but never skip one."""
        key = self.keys(list_name)
        with self._reading(key):
            for end in range(self._redis.llen(key), 0, -PAGE):
                start = max(end - PAGE, 0)
                yield start, cast(list[bytes], self._redis.lrange(key, start, end - 1))

    def strings(self, keys: Sequence[str]) -> list[bytes | Exception | None]:
        """MGET would pass a key of the wrong type off as a missing one."""
        return self.each(redis.Redis.get, keys)

    def each(self, command: Command, keys: Sequence[str]) -> list[Any]:
        """One reply for each key: for a key of the wrong type, the error."""
        replies = []
        for start in range(0, len(keys), PAGE):
            pipeline = self._redis.pipeline(transaction=False)
            for key in keys[start : start + PAGE]:
                command(pipeline, key)
            replies += pipeline.execute(raise_on_error=False)
        for reply in replies:
            if isinstance(reply, Exception) and not _is_wrong_type(reply):
                raise reply
        return replies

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
        None if job is None else records.parse_in_flight(worker_id.text, job),
        signs,
        shares_name=author != worker_id.text and author.encode() in registered,
    )


def _failed_before(raw: bytes, since: float) -> bool:
    try:
        written = records.parse_failure_head(raw).failed_at
        return records.parse_moment(written, "failed_at").latest < since
    except Unreadable:
        return False


def _string(reply: bytes | Exception | None) -> bytes | None:
    if isinstance(reply, Exception):
        raise reply
    return reply


def _is_wrong_type(error: Exception) -> bool:
    return "WRONGTYPE" in str(error)
