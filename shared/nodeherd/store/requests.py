"""An operator's question to a service, and the answer. The task carries only the request's id."""

import secrets
from collections.abc import Callable
from typing import TypeVar, cast

from nodeherd.model.base import Value
from nodeherd.model.errors import BadInput, Refused, Unavailable, UnreadableFormat
from nodeherd.store.formats import pack, unpack
from nodeherd.store.store import Store, redis_errors

T = TypeVar("T")

_KEPT_FOR = 600
# Shorter than the socket's time-out.
LISTEN_FOR = 1


class Request(Value, frozen=True):
    by: str
    # The id of an entry of history.
    subject: str = ""
    # Policy flags, as `--name=value`.
    flags: tuple[str, ...] = ()


class _Reply(Value, frozen=True):
    answer: bytes = b""
    refusal: str = ""


@redis_errors()
def open_request(store: Store, request: Request) -> str:
    request_id = f"{request.subject or 'request'}.{secrets.token_hex(4)}"
    store.redis.set(store.key("request", request_id), pack(request), ex=_KEPT_FOR)
    return request_id


@redis_errors()
def withdraw_request(store: Store, request_id: str) -> bool:
    """False if a service has taken it up already."""
    return bool(store.redis.delete(store.key("request", request_id)))


@redis_errors()
def listen_for_answer(store: Store, request_id: str, kind: type[T]) -> T | None:
    """None if there is none within a second. Raises Refused with the service's reason."""
    key = store.key("reply", request_id)
    popped = cast(tuple[bytes, bytes] | None, store.redis.blpop([key], LISTEN_FOR))
    if popped is None:
        return None
    try:
        reply = unpack(popped[1], _Reply)
        if not reply.refusal:
            return unpack(reply.answer, kind)
    except UnreadableFormat as error:
        raise Refused(f"the service has answered, and may have acted, but {error}") from error
    raise Refused(reply.refusal)


def answer_request(store: Store, request_id: str, work: Callable[[Request], object]) -> str:
    """Does the work once, however often the task arrives. Returns a line for Flower."""
    with redis_errors():
        stored = cast(bytes | None, store.redis.getdel(store.key("request", request_id)))
    if stored is None:
        return "the request was answered or withdrawn already"
    reply = _Reply(refusal="the service met an unexpected error, which its log shows")
    try:
        answer = work(unpack(stored, Request))
        reply = _Reply(pack(answer))
    except (BadInput, Refused, Unavailable) as error:
        reply = _Reply(refusal=str(error))
        return f"refused: {error}"
    finally:
        key = store.key("reply", request_id)
        with redis_errors():
            both = store.redis.pipeline()
            both.rpush(key, pack(reply))
            both.expire(key, _KEPT_FOR)
            both.execute()
    return str(answer)
