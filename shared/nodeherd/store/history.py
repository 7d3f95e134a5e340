"""History's entries, in the order they were written. They belong to no epoch, and outlive one."""

import secrets
from collections.abc import Iterator, Sequence
from typing import cast

import structlog

from nodeherd.model.errors import Unavailable
from nodeherd.model.history import Entry
from nodeherd.store.formats import pack, unpack_or_skip
from nodeherd.store.store import Store, redis_errors

log = structlog.get_logger()

KEPT_FOR = 7 * 86_400
MOST_BYTES = 8 * 2**20
_PAGE = 200
_START = "0-0"

# `index` maps an entry's id, and the name of a node that it removed, to its place in the stream.
_ADD = """
local stream, index = unpack(KEYS)
local id, alias, at, entry, most_bytes, kept_for = unpack(ARGV)
if redis.call('HEXISTS', index, id) == 1 then return 0 end
local place = redis.call('XADD', stream, '*', 'id', id, 'alias', alias, 'at', at, 'entry', entry)
redis.call('HSET', index, id, place, alias, place)
local bytes = redis.call('HINCRBY', index, ' bytes', #entry)
while true do
  local oldest = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  local fields = oldest[2]
  local fits = bytes <= tonumber(most_bytes) and at - fields[6] <= tonumber(kept_for)
  if fits or oldest[1] == place then break end
  redis.call('XDEL', stream, oldest[1])
  redis.call('HDEL', index, fields[2])
  if redis.call('HGET', index, fields[4]) == oldest[1] then redis.call('HDEL', index, fields[4]) end
  bytes = redis.call('HINCRBY', index, ' bytes', -#fields[8])
end
redis.call('EXPIRE', stream, kept_for)
redis.call('EXPIRE', index, kept_for)
return 1
"""

_Rows = list[tuple[bytes, dict[bytes, bytes]]]


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(4)}"


class History:
    def __init__(self, store: Store, most_bytes: int = MOST_BYTES) -> None:
        self._replayed = store.key("history", "replayed", "")
        self._redis = store.redis
        self._most_bytes = most_bytes
        self._stream = store.key("history", "entries")
        self._index = store.key("history", "index")
        self._add = store.redis.register_script(_ADD)

    def add(self, entry: Entry) -> None:
        """For services, whose work goes on whether or not it is recorded."""
        try:
            self.append(entry)
        except Unavailable as error:
            log.warning("could not add to history", entry=entry.id, cause=str(error))

    @redis_errors()
    def append(self, entry: Entry) -> None:
        """An id is added only once."""
        node = entry.removed.node if entry.removed else entry.interrupted
        alias = f"node {node}" if node else entry.id
        arguments = (entry.id, alias, entry.at, pack(entry), self._most_bytes, KEPT_FOR)
        self._add([self._stream, self._index], arguments)

    @redis_errors()
    def find(self, entry_id: str) -> Entry | None:
        place = cast(bytes | None, self._redis.hget(self._index, entry_id))
        rows = cast(_Rows, self._redis.xrange(self._stream, place, place)) if place else []
        return next(_entries(rows), None)

    def removal_of(self, node: str) -> Entry | None:
        return self.find(f"node {node}")

    def newest_first(self) -> Iterator[Entry]:
        before = "+"
        with redis_errors():
            while rows := cast(_Rows, self._redis.xrevrange(self._stream, before, "-", _PAGE)):
                yield from _entries(rows)
                before = f"({rows[-1][0].decode()}"

    @redis_errors()
    def end(self) -> str:
        """The cursor just after the newest entry."""
        rows = cast(_Rows, self._redis.xrevrange(self._stream, count=1))
        return rows[0][0].decode() if rows else _START

    @redis_errors()
    def after(self, cursor: str) -> list[tuple[str, Entry]]:
        """The next entries, oldest first, each with the cursor just after it."""
        while rows := cast(_Rows, self._redis.xrange(self._stream, f"({cursor}", "+", _PAGE)):
            if found := [(row[0].decode(), entry) for row in rows for entry in _entries([row])]:
                return found
            cursor = rows[-1][0].decode()
        return []

    @redis_errors()
    def claim_replay(self, entry_id: str, by: str) -> bool:
        """True for one caller only, unless that one gives the claim back."""
        return bool(self._redis.set(self._replay_key(entry_id), by, nx=True, ex=KEPT_FOR))

    @redis_errors()
    def give_back_replay(self, entry_id: str) -> None:
        self._redis.delete(self._replay_key(entry_id))

    @redis_errors()
    def replayers(self, ids: Sequence[str]) -> dict[str, str]:
        """Who has replayed each of these entries, where someone has."""
        keys = [self._replay_key(entry_id) for entry_id in ids]
        names = cast(list[bytes | None], self._redis.mget(keys)) if keys else []
        return {one: name.decode() for one, name in zip(ids, names, strict=True) if name}

    def _replay_key(self, entry_id: str) -> str:
        return self._replayed + entry_id


def _entries(rows: _Rows) -> Iterator[Entry]:
    for _, fields in rows:
        if entry := unpack_or_skip(fields[b"entry"], Entry):
            yield entry
