"""Writes the stream. Only the writer whose token is in the epoch's `fence` field can.

A writer gets its token there in three steps: it leaves the token as a bid, confirms that it is
the leader, and promotes the bid if that still stands. A successor's bid replaces it and a wipe
removes it, so a writer that froze after confirming fails the last step.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator

from nodeherd.model.records import Change, Record, Records
from nodeherd.store.epoch import EPOCH_LUA, EpochEnded, epoch_key
from nodeherd.store.events_checkpoints import (
    SPARE_SECONDS,
    Position,
    checkpoint_key,
    checkpoint_parts,
    stream_key,
)
from nodeherd.store.events_reader import EventReader
from nodeherd.store.formats import EPOCH_FORMAT, pack
from nodeherd.store.store import Store, redis_errors

# A checkpoint is due after this much. The stream reaches back to the checkpoint before last.
CHECKPOINT_EVENTS = 5000
CHECKPOINT_BYTES = 16 * 2**20
_BID_SECONDS = 30

# Every script starts with the same keys and arguments. `kept` names the one checkpoint that does
# not expire. It is no field of the epoch, so that ending an epoch leaves no checkpoint behind.
_COMMON = (
    EPOCH_LUA
    + f"""
local epoch, stream, bid, kept, checkpoint, draft = unpack(KEYS)
local id, token = ARGV[1], ARGV[2]

local function bid_stands()
  return redis.call('GET', bid) == server_id() .. token
end

local function refusal()
  if current_epoch(epoch) ~= id then return 'ended' end
  if redis.call('HGET', epoch, 'fence') ~= token then return 'fenced' end
end

local function swap_checkpoint(number)
  local old = redis.call('GETSET', kept, checkpoint)
  if old then redis.call('EXPIRE', old, {SPARE_SECONDS}) end
  redis.call('PERSIST', checkpoint)
  redis.call('HSET', epoch, 'checkpoint', number)
end
"""
)
_FENCED = _COMMON + "local refused = refusal()\nif refused then return refused end\n"

_BID = _COMMON + f"redis.call('SET', bid, server_id() .. token, 'EX', {_BID_SECONDS})"

_TAKE_OVER = (
    _COMMON
    + """
if not bid_stands() then return 'fenced' end
if current_epoch(epoch) then redis.call('HSET', epoch, 'fence', token) end
"""
)

_START = (
    _COMMON
    + """
if not bid_stands() then return 'fenced' end
if redis.call('LLEN', checkpoint) ~= tonumber(ARGV[3]) then return 'ended' end
swap_checkpoint(0)
redis.call('UNLINK', stream)
redis.call('HSET', epoch, 'id', id, 'server', server_id(), 'fence', token, 'number', 0,
           'trimmed', 0, 'format', ARGV[4], 'started_at', ARGV[5], 'fresh_at', ARGV[6])
"""
)

_APPEND = (
    _FENCED
    + """
local number, last = tonumber(ARGV[3]), tonumber(redis.call('HGET', epoch, 'number'))
if number == last then return end -- sent again, after its reply was lost
if number ~= last + 1 then return 'ended' end
redis.call('XADD', stream, ARGV[3] .. '-0', 'at', ARGV[4], 'change', ARGV[5])
redis.call('HSET', epoch, 'number', ARGV[3])
"""
)

_BEAT = _FENCED + "if ARGV[3] then redis.call('HSET', epoch, 'fresh_at', ARGV[3]) end"

_SWAP = (
    _FENCED
    + """
local previous = redis.call('HGET', epoch, 'checkpoint')
if tonumber(ARGV[3]) <= tonumber(previous) then return end
if redis.call('LLEN', draft) ~= tonumber(ARGV[4]) then return 'incomplete' end
redis.call('RENAME', draft, checkpoint)
swap_checkpoint(ARGV[3])
redis.call('XTRIM', stream, 'MINID', previous + 1)
redis.call('HSET', epoch, 'trimmed', previous)
"""
)


class Fenced(Exception):
    """Another writer has taken over."""


class EventWriter:
    """Writes raise Unavailable, Fenced or EpochEnded. After the last, start another epoch."""

    def __init__(self, store: Store, confirm_leadership: Callable[[], None] = lambda: None) -> None:
        """`confirm_leadership` asks whoever elects the leader, and raises if it is not us."""
        self._store = store
        self._confirm_leadership = confirm_leadership
        self._token = secrets.token_hex(8)
        self._scripts = {
            source: store.redis.register_script(source)
            for source in (_BID, _TAKE_OVER, _START, _APPEND, _BEAT, _SWAP)
        }
        self._begin_at(Position("", 0), checkpoint=0, size=0)

    @property
    def checkpoint_due(self) -> bool:
        return self._backlog() >= 1

    @redis_errors()
    def take_over(self) -> Records | None:
        """Fence off every other writer. Returns the published records if the epoch is sound."""
        self._bid()
        self._run(_TAKE_OVER, self.position)
        found = EventReader(self._store).read(None)
        if found is None or found.restart is None:
            return None
        for change in found.changes:
            found.restart.apply(change)
        size = sum(len(pack(change)) for change in found.changes)
        self._begin_at(found.position, found.checkpoint_number, size)
        return found.restart

    @redis_errors()
    def start_epoch(
        self, records: Iterable[Record], now: float, fresh_at: float | None = None
    ) -> Position:
        """The records count as fresh `now`, unless `fresh_at` says otherwise."""
        start = Position(secrets.token_hex(3), 0)
        key = checkpoint_key(self._store, start)
        parts = sum(1 for _ in self._upload(key, checkpoint_parts(records)))
        self._bid()
        self._run(_START, start, parts, EPOCH_FORMAT, now, now if fresh_at is None else fresh_at)
        self._begin_at(start, checkpoint=0, size=0)
        return start

    @redis_errors()
    def append(self, change: Change, now: float) -> Position:
        """After Unavailable the change is not lost: it is sent again before any later write."""
        if self._backlog() >= 2:
            raise EpochEnded("the stream is full, and no checkpoint was written")
        self._unconfirmed.append((now, pack(change)))
        self._send()
        return self.position

    @redis_errors()
    def beat(self, now: float | None) -> None:
        """Say that the stream holds all that was known at `now`. None only checks the epoch."""
        self._send()
        self._run(_BEAT, self.position, *([] if now is None else [now]))

    def checkpoint(self, records: Iterable[Record]) -> None:
        """`records` must be the result of every change appended so far."""
        for _ in self.checkpoint_in_steps(records):
            pass

    def checkpoint_in_steps(self, records: Iterable[Record]) -> Iterator[None]:
        """Reads `records` in the first step. Changes may be appended between steps."""
        with redis_errors():
            self._send()
            position, size = self.position, self._size
            # A name of its own, so that a deposed writer cannot spoil its successor's upload.
            draft = self._store.key("checkpoint", "draft", secrets.token_hex(8))
            parts = 0
            for _ in self._upload(draft, checkpoint_parts(records)):
                parts += 1
                yield
            if self._run(_SWAP, position, position.number, parts, draft=draft) is None:
                self._checkpoint_number = position.number
                self._size -= size

    def _begin_at(self, position: Position, checkpoint: int, size: int) -> None:
        self.position = position
        self._checkpoint_number = checkpoint
        self._size: int = size  # of the events since the checkpoint
        self._unconfirmed: list[tuple[float, bytes]] = []

    def _backlog(self) -> float:
        events = self.position.number - self._checkpoint_number
        return max(events / CHECKPOINT_EVENTS, self._size / CHECKPOINT_BYTES)

    def _bid(self) -> None:
        self._run(_BID, self.position)
        self._confirm_leadership()

    def _send(self) -> None:
        while self._unconfirmed:
            at, change = self._unconfirmed[0]
            following = Position(self.position.epoch, self.position.number + 1)
            self._run(_APPEND, following, following.number, at, change)
            self.position = following
            self._size += len(change)
            del self._unconfirmed[0]

    def _upload(self, key: str, parts: Iterator[bytes]) -> Iterator[None]:
        for part in parts:
            both = self._store.redis.pipeline()
            both.rpush(key, part)
            both.expire(key, SPARE_SECONDS)
            both.execute()
            yield

    def _run(
        self, script: str, position: Position, *arguments: float | bytes, draft: str = ""
    ) -> object:
        store = self._store
        keys = [epoch_key(store), stream_key(store), store.key("watcher-bid")]
        keys += [store.key("checkpoint-kept"), checkpoint_key(store, position)]
        keys += [draft] if draft else []
        refusal = self._scripts[script](keys, [position.epoch, self._token, *arguments])
        if refusal == b"ended":
            raise EpochEnded(f"epoch {position.epoch} is over")
        if refusal == b"fenced":
            raise Fenced("another watcher has taken over the stream")
        return refusal
