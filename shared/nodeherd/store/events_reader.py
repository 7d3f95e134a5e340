"""Follows the stream, and never across a gap."""

from dataclasses import dataclass
from typing import NamedTuple, cast

from nodeherd.model.errors import UnreadableFormat
from nodeherd.model.records import Change, Records
from nodeherd.store.epoch import EPOCH_LUA, OtherFormat, end_unreadable_epoch, epoch_key
from nodeherd.store.events_checkpoints import Position, read_checkpoint, stream_key
from nodeherd.store.formats import EPOCH_FORMAT, unpack, warn_once
from nodeherd.store.store import Store, redis_errors

PAGE_EVENTS = 200

# Returns the epoch's fields and the events that follow the reader's position. If the stream does
# not reach back to that position, it returns 0 for the events. Of another format, only that.
_READ = (
    EPOCH_LUA
    + """
local id = current_epoch(KEYS[1])
if not id then return nil end
local format = redis.call('HGET', KEYS[1], 'format') or ''
if format ~= ARGV[1] then return format end
local fields = redis.call('HMGET', KEYS[1], 'number', 'checkpoint', 'trimmed', 'started_at',
                          'fresh_at')
local after = tonumber(ARGV[3])
local reachable = id == ARGV[2] and after >= tonumber(fields[3]) and after <= tonumber(fields[1])
local events = reachable and redis.call('XRANGE', KEYS[2], after + 1, '+', 'COUNT', ARGV[4])
return {id, fields[1], fields[2], fields[4], fields[5], events or 0}
"""
)


@dataclass(frozen=True)
class CatchUp:
    """What takes a reader to the end of the stream."""

    position: Position
    # If set, the reader drops its mirror and begins from these. `changes` come after them.
    restart: Records | None
    changes: list[Change]
    # The current checkpoint. The stream holds every event from there to `position`.
    checkpoint_number: int
    epoch_started_at: float
    # When the watcher last knew that it was missing nothing.
    fresh_at: float


_Entries = list[tuple[bytes, list[bytes]]]
_Reply = tuple[bytes, bytes, bytes, bytes, bytes, _Entries | int]


class _Page(NamedTuple):
    epoch: str
    last: int
    checkpoint: int
    started_at: float
    fresh_at: float
    events: _Entries | None


class EventReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys = [epoch_key(store), stream_key(store)]
        self._read = store.redis.register_script(_READ)

    @redis_errors()
    def read(self, after: Position | None) -> CatchUp | None:
        """None while there is no valid epoch. Finding damage ends the epoch."""
        position = after or Position("", 0)
        restart: Records | None = None
        changes: list[Change] = []
        while page := self._page(position):
            try:
                if page.events is None:
                    checkpoint = Position(page.epoch, page.checkpoint)
                    restart = read_checkpoint(self._store, checkpoint)
                    position, changes = checkpoint, []
                    continue
                changes += _consecutive(page.events, position.number, page.last)
            except UnreadableFormat as error:
                if end_unreadable_epoch(self._store, error, page.epoch, page.checkpoint):
                    continue
                return None
            position = Position(page.epoch, position.number + len(page.events))
            if position.number == page.last:
                return CatchUp(
                    position, restart, changes, page.checkpoint, page.started_at, page.fresh_at
                )
        return None

    def _page(self, after: Position) -> _Page | None:
        reply = self._read(self._keys, [EPOCH_FORMAT, after.epoch, after.number, PAGE_EVENTS])
        if isinstance(reply, bytes):
            warn_once(str(OtherFormat(reply)))
        if not isinstance(reply, list):
            return None
        epoch, last, checkpoint, started_at, fresh_at, events = cast(_Reply, reply)
        return _Page(
            epoch.decode(),
            int(last),
            int(checkpoint),
            float(started_at),
            float(fresh_at),
            None if isinstance(events, int) else events,
        )


def _consecutive(events: _Entries, after: int, last: int) -> list[Change]:
    expected = range(after + 1, min(last, after + PAGE_EVENTS) + 1)
    if [entry_id for entry_id, _ in events] != [b"%d-0" % number for number in expected]:
        raise UnreadableFormat(f"the events after number {after} are not consecutive")
    return [unpack(fields[-1], Change).compacted() for _, fields in events]
