"""What the janitor remembers of jobs between sweeps. It lives beside them, in Resque's Redis."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

import redis

from nodeherd_janitor.decide.records import History, Job
from nodeherd_janitor.resque.keys import Keys
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.resque.resque_retry import counter_names
from nodeherd_janitor.resque.step import Step

_COUNT = "count"
_FROM = "from:"
_RETRY_REMEMBERED_FOR = 30 * 86_400


class Histories:
    """Jobs' histories as they were before this sweep, which reads them a few at a time."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        # By fingerprint. Equal jobs of one sweep must not be charged with each other's requeues.
        self._before_requeue: dict[str, History] = {}
        # The classes for which this sweep has seen a counter of resque-retry's.
        self._retried: set[str] = set()

    def read(self, jobs: Iterable[Job]) -> dict[str, History]:
        """By fingerprint."""
        unique = list({job.fingerprint: job for job in jobs}.values())
        reader, keys = self._reader, self._reader.keys
        stored = reader.each(redis.Redis.hgetall, [keys.history(job.fingerprint) for job in unique])
        known = reader.each(redis.Redis.exists, [keys.uses_retry(job.classes[0]) for job in unique])
        counted = self.look_for_retry_counters(unique)
        histories = {}
        for job, fields, uses_retry in zip(unique, stored, known, strict=True):
            numbers = _numbers(fields if isinstance(fields, dict) else {})
            histories[job.fingerprint] = self._before_requeue.get(job.fingerprint) or History(
                requeues=numbers.pop(_COUNT, 0),
                taken_from={field.removeprefix(_FROM): at for field, at in numbers.items()},
                has_retry_counter=job in counted,
                class_uses_retry=bool(uses_retry) or job.classes[0] in self._retried,
            )
        return histories

    def note_requeue(self, job: Job, history: History) -> None:
        self._before_requeue[job.fingerprint] = history

    def look_for_retry_counters(self, jobs: Sequence[Job]) -> set[Job]:
        """Returns the jobs that have one."""
        counters = [(job, self._reader.keys(name)) for job in jobs for name in counter_names(job)]
        found = self._reader.each(redis.Redis.exists, [key for _, key in counters])
        counted = {job for (job, _), exists in zip(counters, found, strict=True) if exists}
        self._retried.update(job.classes[0] for job in counted)
        return counted

    def store_retried_classes(self, client: redis.Redis) -> None:
        """A counter is gone once the retry has finished, so remember the classes that have them."""
        for name in self._retried:
            client.set(self._reader.keys.uses_retry(name), 1, ex=_RETRY_REMEMBERED_FOR)


def count_requeue(
    step: Step, keys: Keys, job: Job, history: History, taken_from: str, now: float, lasting: float
) -> None:
    """Sets the count, where adding to it would charge equal jobs of one sweep to each other."""
    key = keys.history(job.fingerprint)
    source = (_FROM + taken_from, int(now)) if taken_from else ()
    step.call("HMSET", key, _COUNT, history.requeues + 1, *source)
    step.call("EXPIRE", key, math.ceil(lasting))


def _numbers(fields: dict[bytes, bytes]) -> dict[str, int]:
    numbers = {}
    for field, value in fields.items():
        with suppress(ValueError):
            numbers[field.decode()] = int(value)
    return numbers
