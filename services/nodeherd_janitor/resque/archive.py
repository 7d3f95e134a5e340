"""Jobs that were purged without a retry, or given up on. Each can be put back on its queue once."""

import hashlib
import math
import secrets
from typing import cast

import msgspec
import redis

from nodeherd.model.base import Value
from nodeherd.model.errors import NotFound, Refused
from nodeherd_janitor.decide.fates import Cause
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.decide.records import Job
from nodeherd_janitor.resque.keys import QUEUES, Keys
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.resque.step import Outcome, Step, WrongType

# The most by which an unclear time zone can make a failure look younger than it is.
_ZONE_DOUBT = 26 * 3600


class ArchivedJob(Value, frozen=True, rename="camel", omit_defaults=False):
    """All that may be shown of it."""

    id: str
    queue: str
    job_class: str
    reason: Cause
    at: float
    # For a job that was given up on: the failed list in which it stays.
    failed_list: str = ""
    version: int = 1


def new_id() -> str:
    return "job-" + secrets.token_hex(6)


def given_up_id(failure_record: bytes) -> str:
    """Made from the record, so that later sweeps know it again."""
    return "job-" + hashlib.blake2b(failure_record, digest_size=6).hexdigest()


def enqueue(step: Step, keys: Keys, queue: str, payload: bytes) -> None:
    step.call("RPUSH", keys.queue(queue), payload)
    # Workers that listen on `*` see only the queues in this set.
    step.call("SADD", keys(QUEUES), queue)


def archive(
    step: Step, keys: Keys, about: ArchivedJob, job: Job, record: bytes, policy: SweepPolicy
) -> None:
    # The entry of a job that was given up on keeps it from being requeued, until its age does.
    longest = max(policy.archive_retention, policy.max_job_age + _ZONE_DOUBT)
    lasting = longest if about.failed_list else policy.archive_retention
    key = keys.archived(about.id)
    described = msgspec.json.encode(about)
    step.call("HMSET", key, "about", described, "payload", job.payload, "record", record)
    step.call("EXPIRE", key, math.ceil(lasting))
    step.call("ZREMRANGEBYSCORE", keys.archive_index, "-inf", about.at)
    step.call("ZADD", keys.archive_index, about.at + lasting, about.id)
    step.call("EXPIRE", keys.archive_index, math.ceil(longest))


def list_archived(client: redis.Redis, keys: Keys, limit: int) -> list[ArchivedJob]:
    """The newest `limit`, newest first."""
    pipeline = client.pipeline(transaction=False)
    for job_id in cast(list[bytes], client.zrevrange(keys.archive_index, 0, limit - 1)):
        pipeline.hget(keys.archived(job_id.decode()), "about")
    found = filter(None, map(_read_about, pipeline.execute()))
    return sorted(found, key=lambda job: (-job.at, job.id))


def replay_archived(client: redis.Redis, keys: Keys, job_id: str) -> ArchivedJob:
    key = keys.archived(job_id)
    stored = cast(dict[bytes, bytes], client.hgetall(key))
    gone = NotFound(f"{job_id} is not in the archive: it has been replayed, or has expired")
    if (about := _read_about(stored.get(b"about"))) is None:
        raise gone
    step = Step()
    step.expect_field(key, "about", stored[b"about"])
    enqueue(step, keys, about.queue, stored[b"payload"])
    if about.failed_list:
        index = _place_in_failed_list(client, keys, about, stored[b"record"])
        step.take(keys(about.failed_list), stored[b"record"], index)
    step.call("DEL", key)
    step.call("ZREM", keys.archive_index, job_id)
    try:
        if step.run(client) is Outcome.CHANGED:
            raise gone
    except WrongType as error:
        raise Refused(f"{job_id} cannot be replayed: {error} has the wrong type") from error
    return about


def _place_in_failed_list(
    client: redis.Redis, keys: Keys, about: ArchivedJob, record: bytes
) -> int:
    for start, page in Reader(client, keys).pages(about.failed_list):
        if record in page:
            return start + page.index(record)
    raise Refused(f"{about.id} has left the failed list: someone retried or removed it")


def _read_about(stored: bytes | None) -> ArchivedJob | None:
    try:
        about = msgspec.json.decode(stored or b"", type=ArchivedJob)
    except msgspec.DecodeError:
        return None
    return about if about.version == 1 else None
