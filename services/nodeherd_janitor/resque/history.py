"""What the janitor remembers of jobs between sweeps. It lives beside them, in Resque's Redis."""

import math
from collections.abc import Iterable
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


def read_histories(reader: Reader, jobs: Iterable[Job]) -> dict[str, History]:
    """By fingerprint."""
    unique = list({job.fingerprint: job for job in jobs}.values())
    keys = reader.keys
    stored = reader.each(redis.Redis.hgetall, [keys.history(job.fingerprint) for job in unique])
    known = reader.each(redis.Redis.exists, [keys.uses_retry(job.classes[0]) for job in unique])
    counted = _with_retry_counter(reader, unique)
    counted_classes = {job.classes[0] for job in counted}
    histories = {}
    for job, fields, uses_retry in zip(unique, stored, known, strict=True):
        numbers = _numbers(fields if isinstance(fields, dict) else {})
        histories[job.fingerprint] = History(
            requeues=numbers.pop(_COUNT, 0),
            taken_from={field.removeprefix(_FROM): at for field, at in numbers.items()},
            has_retry_counter=job in counted,
            class_uses_retry=bool(uses_retry) or job.classes[0] in counted_classes,
        )
    return histories


def count_requeue(
    step: Step, keys: Keys, job: Job, history: History, taken_from: str, now: float, lasting: float
) -> None:
    """Sets the count, where adding to it would charge equal jobs of one sweep to each other."""
    key = keys.history(job.fingerprint)
    source = (_FROM + taken_from, int(now)) if taken_from else ()
    step.call("HMSET", key, _COUNT, history.requeues + 1, *source)
    step.call("EXPIRE", key, math.ceil(lasting))


def learn_retried_classes(client: redis.Redis, reader: Reader, jobs: Iterable[Job]) -> None:
    """A counter is gone once the retry has finished, so remember the classes that have them."""
    for name in {job.classes[0] for job in _with_retry_counter(reader, jobs)}:
        client.set(reader.keys.uses_retry(name), 1, ex=_RETRY_REMEMBERED_FOR)


def _with_retry_counter(reader: Reader, jobs: Iterable[Job]) -> set[Job]:
    counters = [(job, reader.keys(name)) for job in jobs for name in counter_names(job)]
    found = reader.each(redis.Redis.exists, [key for _, key in counters])
    return {job for (job, _), exists in zip(counters, found, strict=True) if exists}


def _numbers(fields: dict[bytes, bytes]) -> dict[str, int]:
    numbers = {}
    for field, value in fields.items():
        with suppress(ValueError):
            numbers[field.decode()] = int(value)
    return numbers
