"""What chat keeps in Redis, so that a restart or a second replica repeats nothing."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from redis.exceptions import LockError

from nodeherd.model.base import Value
from nodeherd.store.formats import pack, unpack
from nodeherd.store.store import Store, redis_errors
from nodeherd_chatops.commands import Proposal

CONFIRM_WITHIN = 300
_REQUESTS_KEPT_FOR = 3600
_KEPT_FOR = 30 * 86_400
_LONGEST_TURN = 120


class Posted(Value, frozen=True):
    """A message that is edited in place."""

    channel: str
    ts: str
    # Of what it now says.
    checksum: int


class Memory:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._redis = store.redis

    @redis_errors()
    def is_first_delivery(self, trigger_id: str) -> bool:
        key = self._key("request", trigger_id)
        return bool(self._redis.set(key, 1, nx=True, ex=_REQUESTS_KEPT_FOR))

    @redis_errors()
    def propose(self, proposal: Proposal) -> str:
        proposal_id = secrets.token_hex(8)
        key = self._key("proposal", proposal.user, proposal_id)
        self._redis.set(key, pack(proposal), ex=CONFIRM_WITHIN)
        return proposal_id

    @redis_errors()
    def take_proposal(self, user: str, proposal_id: str) -> Proposal | None:
        """Each can be taken once, and only by the user that it was made to."""
        key = self._key("proposal", user, proposal_id)
        stored = cast(bytes | None, self._redis.get(key))
        proposal = unpack(stored, Proposal) if stored else None
        return proposal if self._redis.delete(key) else None

    @redis_errors()
    def cursor(self) -> str | None:
        stored = cast(bytes | None, self._redis.getex(self._key("cursor"), ex=_KEPT_FOR))
        return stored.decode() if stored else None

    @redis_errors()
    def set_cursor(self, cursor: str) -> None:
        self._redis.set(self._key("cursor"), cursor, ex=_KEPT_FOR)

    @redis_errors()
    def posted(self, subject: str) -> Posted | None:
        """Raises UnreadableFormat."""
        stored = cast(bytes | None, self._redis.get(self._key("posted", subject)))
        return unpack(stored, Posted) if stored else None

    @redis_errors()
    def set_posted(self, subject: str, posted: Posted) -> None:
        self._redis.set(self._key("posted", subject), pack(posted), ex=_KEPT_FOR)

    @contextmanager
    def turn(self, job: str) -> Iterator[bool]:
        """False while another replica is doing that job."""
        lock = self._redis.lock(self._key("turn", job), timeout=_LONGEST_TURN)
        with redis_errors():
            ours = bool(lock.acquire(blocking=False))
        try:
            yield ours
        finally:
            if ours:
                with redis_errors(), suppress(LockError):
                    lock.release()

    def _key(self, *parts: str) -> str:
        return self._store.key("slack", *parts)
