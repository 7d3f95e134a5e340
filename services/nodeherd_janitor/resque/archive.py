"""Jobs that were purged without a retry, or given up on. Each can be put back on its queue once."""

import hashlib
import math
import secrets
from typing import cast

import msgspec
import redis

from nodeherd.model.base import Value
from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.formats import read_versioned
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.decide.records import Job
from nodeherd_janitor.resque.keys import QUEUES, Keys
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.resque.step import Outcome, Step, WrongType

_VERSION = 1
# The most by which an unclear time zone can make a failure look younger than it is.
_ZONE_DOUBT = 26 * 3600


class ArchivedJob(Value, frozen=True, rename="camel", omit_defaults=False):
    """All that may be shown of it."""

    id: str
    queue: str
    job_class: str
    # A `fates.Cause`. As text, so that a reason which a newer release adds stops no replay.
    reason: str
    at: float
    # For a job that was given up on: the failed list in which it stays.
    failed_list: str = ""
    version: int = _VERSION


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


def replay_archived(client: redis.Redis, keys: Keys, job_id: str) -> ArchivedJob:
    key = keys.archived(job_id)
    stored = cast(dict[bytes, bytes], client.hgetall(key))
    gone = NotFound(f"{job_id} is not in the archive: it has been replayed, or has expired")
    if b"about" not in stored:
        raise gone
    about = read_versioned(stored[b"about"], ArchivedJob, f"the archived {job_id}", _VERSION)
    step = Step()
    step.expect_field(key, "about", stored[b"about"])
    enqueue(step, keys, about.queue, stored[b"payload"])
    if about.failed_list:
        index = _place_in_failed_list(client, keys, about, stored[b"record"])
        step.take(keys(about.failed_list), stored[b"record"], index)
    step.call("DEL", key)
    try:
        if step.run(client) is Outcome.CHANGED:
            raise gone
    except WrongType as error:
        raise Refused(f"{job_id} cannot be replayed: {error} has the wrong type") from error
    return about


def _place_in_failed_list(
    client: redis.Redis, keys: Keys, about: ArchivedJob, record: bytes
) -> int:
    for page in Reader(client, keys, largest=len(record)).pages(about.failed_list):
        for index, entry in page:
            if entry == record:
                return index
    raise Refused(f"{about.id} has left the failed list: someone retried or removed it")
