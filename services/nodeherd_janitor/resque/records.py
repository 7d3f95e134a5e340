"""Parses Resque's records. No error repeats a record's content, which holds job arguments."""

import hashlib
import json
import re
from typing import Any, TypeVar

import msgspec

from nodeherd.model.quantities import MEMORY, format_quantity
from nodeherd_janitor.decide.records import Failure, InFlight, Job, Moment, Run, WorkerId
from nodeherd_janitor.resque.times import failure_time, parse_time

T = TypeVar("T")

# The pid of a node-resque MultiWorker is `1+2`. Queue names may hold colons.
_WORKER_ID = re.compile(r"(([^:\s]+):[0-9][^:\s]*):(.*)")
_ABSENT = msgspec.Raw()
# An escaped backslash or a whole surrogate pair, and else, in group 1, half of one.
_ESCAPE = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
# A sweep keeps the names of every job that it reports.
_LONGEST_NAME = 1000
# The record's own `run_at` has no brace between it and one end of the record. A payload's has.
_NO_BRACE = rb'(?:"(?:[^"\\]|\\.)*+"|[^"{}])'
_RUN_AT = rb'"run_at"\s*:\s*("[^"]*"|[0-9.]+)'
_RUN_AT_FIRST = re.compile(rb"\s*\{%s*?%s\s*," % (_NO_BRACE, _RUN_AT))
_RUN_AT_LAST = re.compile(rb"%s%s*+\}\s*\Z" % (_RUN_AT, _NO_BRACE))


class Unreadable(Exception):
    """The record is reported, and left as it is."""


class TooLarge(Unreadable):
    def __init__(self, size: int) -> None:
        super().__init__(f"at {format_quantity(MEMORY, size)}, it is over --max-record-size")


class FailureHead(msgspec.Struct, gc=False):
    """A failure record, decoded just far enough to tell whether it matters."""

    exception: str
    queue: str
    payload: msgspec.Raw
    worker: str | None = None
    failed_at: str | float | None = None
    retried_at: msgspec.Raw = _ABSENT


class _InFlight(msgspec.Struct):
    queue: str
    payload: msgspec.Raw
    run_at: str | float
    worker: str | None = None


class _Ping(msgspec.Struct):
    time: float
    queues: object = None


_FAILURE = msgspec.json.Decoder(FailureHead)
_IN_FLIGHT = msgspec.json.Decoder(_InFlight)
_PING = msgspec.json.Decoder(_Ping)


def parse_worker_id(raw: bytes) -> WorkerId:
    text = raw.decode(errors="replace")
    found = _WORKER_ID.fullmatch(text)
    if not found or text.encode() != raw:
        raise Unreadable("the id is not HOST:PID:QUEUES")
    return WorkerId(text, host=found[2], name=found[1], queues=tuple(found[3].split(",")))


def parse_moment(written: bytes | str | float | None, what: str) -> Moment:
    text = written.decode(errors="replace") if isinstance(written, bytes) else str(written)
    if (moment := parse_time(text[:200])) is None:
        raise Unreadable(f"{what} is not a time")
    return moment


def parse_ping(raw: bytes) -> Moment:
    return parse_moment(_decode(_PING, raw, "time").time, "the ping")


def ping_author(name: str, raw: bytes) -> str:
    """The id of the worker that wrote the ping."""
    return f"{name}:{_decode(_PING, raw, 'time').queues}"


def parse_in_flight(worker_id: str, raw: bytes) -> InFlight:
    record = _decode(_IN_FLIGHT, raw, "queue, run_at and payload")
    job = parse_job(record.queue, bytes(record.payload))
    run = Run(
        worker_id,
        record.worker or _name_of(worker_id),
        hashlib.blake2b(raw, digest_size=16).digest(),
        job.classes[0],
        job.fingerprint,
        parse_moment(record.run_at, "run_at"),
    )
    return InFlight(run, raw, job)


def parse_run_at(head: bytes, tail: bytes) -> Moment:
    """From the two ends of an in-flight record, whatever lies between them."""
    found = _RUN_AT_FIRST.match(head) or _RUN_AT_LAST.search(tail)
    return parse_moment(found[1].strip(b'"') if found else None, "run_at")


def parse_failure_head(raw: bytes) -> FailureHead:
    return _decode(_FAILURE, raw, "exception, queue and payload")


def parse_failure(list_name: str, index: int, raw: bytes, head: FailureHead) -> Failure:
    return Failure(
        list_name,
        index,
        raw,
        parse_job(head.queue, bytes(head.payload)),
        head.exception,
        worker_id=head.worker or "",
        worker_name=_name_of(head.worker or ""),
        failed_at=parse_moment(head.failed_at, "failed_at"),
        retried=len(head.retried_at) > 0,
    )


def parse_job(queue: str, payload: bytes) -> Job:
    try:
        content = json.loads(payload.decode(errors="surrogateescape"))
        canonical = json.dumps([queue, _as_cjson_leaves_it(content)], sort_keys=True)
    except (ValueError, RecursionError):
        raise Unreadable("the payload cannot be decoded") from None
    if not (queue and isinstance(content, dict) and isinstance(content.get("class"), str)):
        raise Unreadable("the job has no queue or no class")
    names = [content["class"]]
    match content.get("args"):
        case [{"job_class": str(wrapped)}, *_] if "JobWrapper" in content["class"]:
            names.append(wrapped)
    if max(map(len, [queue, *names])) > _LONGEST_NAME:
        raise Unreadable(f"its queue or class has over {_LONGEST_NAME} characters")
    classes = tuple(name.encode(errors="replace").decode() for name in names)
    fingerprint = hashlib.blake2b(canonical.encode(), digest_size=16).hexdigest()
    return Job(queue, payload, classes, fingerprint)


def failure_record(record: InFlight, exception: str, error: str, now: float) -> bytes:
    """As Resque writes one, so that its web page can show and retry the job."""
    return msgspec.json.encode(
        {
            "failed_at": failure_time(now),
            "payload": msgspec.Raw(record.job.payload),
            "exception": exception,
            "error": error,
            "backtrace": [],
            "worker": record.worker_id,
            "queue": record.job.queue,
        }
    )


def _decode(decoder: "msgspec.json.Decoder[T]", raw: bytes, members: str) -> T:
    try:
        try:
            return decoder.decode(raw)
        except msgspec.DecodeError:
            return _decode_with_half_pairs(decoder, raw)
    except (ValueError, RecursionError):
        raise Unreadable(f"it is not a JSON object with {members}") from None


def _decode_with_half_pairs(decoder: "msgspec.json.Decoder[T]", raw: bytes) -> T:
    """JavaScript writes half of a surrogate pair for a text cut in an emoji. msgspec refuses it."""
    mended = _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], raw)
    record = decoder.decode(mended)
    if isinstance(record, FailureHead | _InFlight):
        # Mending moves no byte, so the job can be taken from the original.
        start = mended.index(bytes(record.payload))
        record.payload = msgspec.Raw(raw[start : start + len(record.payload)])
    return record


def _name_of(worker_id: str) -> str:
    return ":".join(worker_id.split(":", 2)[:2])


def _as_cjson_leaves_it(value: Any) -> Any:
    """node-resque's in-flight record has `{}` and `1e+15` where a failure has `[]` and digits.

    It changes `value` in place, since a decoded payload can take forty times its size.
    """
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            value[key] = _as_cjson_leaves_it(value[key])
        return value or {}
    return value
