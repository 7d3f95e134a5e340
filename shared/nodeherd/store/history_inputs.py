"""What recorded plans were made from.

The plans made between two checkpoints share one *segment*: a copy of the first checkpoint and of
the events after it. Redis makes the copies, so a large cluster never crosses the network for them.
"""

import zlib
from collections.abc import Sequence
from typing import cast

from nodeherd.model.errors import NotFound, UnreadableFormat
from nodeherd.model.history import RecordedPlan
from nodeherd.model.records import Change, Records
from nodeherd.store.epoch import epoch_key
from nodeherd.store.events_checkpoints import Position, checkpoint_key, read_parts, stream_key
from nodeherd.store.formats import unpack, unzip
from nodeherd.store.history import KEPT_FOR
from nodeherd.store.store import Store, redis_errors

# `queue` lists the kept plans, oldest first, as `ID SEGMENT BYTES TIME`. `sizes` holds the total,
# and each segment's bytes and number of plans. A segment goes with its last plan.
_KEEP = """
local epoch, checkpoint, stream, queue, sizes = unpack(KEYS)
local prefix, id, segment, packed, epoch_id = unpack(ARGV)
local first, last, now, cap, kept_for = unpack(ARGV, 6)
local records, events = prefix .. segment .. ':records', prefix .. segment .. ':events'
local limit = tonumber(string.match(redis.call('INFO', 'memory'), 'maxmemory:(%d+)') or 0)
cap = math.min(tonumber(cap), limit > 0 and limit / 4 or math.huge)
if redis.call('HGET', epoch, 'id') ~= epoch_id then return 0 end

local function count(bytes)
  redis.call('HINCRBY', sizes, 'total', bytes)
  redis.call('HINCRBY', sizes, segment, bytes)
end

local copied = redis.call('EXISTS', records) == 1
local size = copied and 0 or redis.call('MEMORY', 'USAGE', checkpoint, 'SAMPLES', 0)
local from = first + redis.call('LLEN', events) + 1
local missing = from <= tonumber(last) and redis.call('XRANGE', stream, from, last) or {}
if not size or size + #packed > cap or #missing < last - from + 1 then return 0 end
if not copied then redis.call('COPY', checkpoint, records) end
for _, event in ipairs(missing) do
  redis.call('RPUSH', events, event[2][4])
  size = size + #event[2][4]
end
count(size)
redis.call('HSET', prefix .. id, 'segment', segment, 'events', last - first, 'plan', packed)
redis.call('RPUSH', queue, table.concat({id, segment, #packed, now}, ' '))
redis.call('HINCRBY', sizes, 'total', #packed)
redis.call('HINCRBY', sizes, segment .. ' plans', 1)
for _, key in ipairs({records, events, prefix .. id, queue, sizes}) do
  redis.call('EXPIRE', key, kept_for)
end

while redis.call('LLEN', queue) > 0 do
  local old, its, bytes, at = string.match(redis.call('LINDEX', queue, 0), '(.+) (.+) (.+) (.+)')
  local fits = tonumber(redis.call('HGET', sizes, 'total')) <= cap
  if fits and now - at <= tonumber(kept_for) then break end
  redis.call('LPOP', queue)
  redis.call('UNLINK', prefix .. old)
  if redis.call('HINCRBY', sizes, its .. ' plans', -1) <= 0 then
    bytes = bytes + (redis.call('HGET', sizes, its) or 0)
    redis.call('UNLINK', prefix .. its .. ':records', prefix .. its .. ':events')
    redis.call('HDEL', sizes, its, its .. ' plans')
  end
  redis.call('HINCRBY', sizes, 'total', -bytes)
end
return redis.call('EXISTS', prefix .. id)
"""


class InputExpired(NotFound):
    def __init__(self, plan_id: str) -> None:
        super().__init__(
            f"the input of {plan_id} has expired; a larger --history-size keeps inputs for longer"
        )


class PlanInputs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._prefix = store.key("history", "input", "")
        self._keep = store.redis.register_script(_KEEP)

    @redis_errors()
    def keep(
        self, plan_id: str, packed: bytes, checkpoint: int, seen: Position, now: float, cap: int
    ) -> bool:
        """`packed` is a RecordedPlan. False if it does not fit, or its events are gone."""
        store, start = self._store, Position(seen.epoch, checkpoint)
        keys = [epoch_key(store), checkpoint_key(store, start), stream_key(store)]
        keys += [store.key("history", "inputs"), store.key("history", "input-sizes")]
        what = (self._prefix, plan_id, str(start), zlib.compress(packed, 1), seen.epoch)
        return bool(self._keep(keys, [*what, checkpoint, seen.number, now, cap, KEPT_FOR]))

    @redis_errors()
    def expired(self, plan_ids: Sequence[str]) -> set[str]:
        looks = self._store.redis.pipeline(transaction=False)
        for plan_id in plan_ids:
            looks.exists(self._prefix + plan_id)
        return {one for one, kept in zip(plan_ids, looks.execute(), strict=True) if not kept}

    @redis_errors()
    def read(self, plan_id: str) -> tuple[RecordedPlan, Records]:
        """Raises InputExpired."""
        redis = self._store.redis
        stored = cast(dict[bytes, bytes], redis.hgetall(self._prefix + plan_id))
        if not stored:
            raise InputExpired(plan_id)
        segment, count = self._prefix + stored[b"segment"].decode(), int(stored[b"events"])
        events = cast(list[bytes], redis.lrange(f"{segment}:events", 0, count))[:count]
        if len(events) < count:
            raise InputExpired(plan_id)
        try:
            recorded = unpack(unzip(stored[b"plan"]), RecordedPlan)
            records = read_parts(self._store, f"{segment}:records")
            for event in events:
                records.apply(unpack(event, Change))
        except UnreadableFormat as error:
            raise NotFound(f"the input of {plan_id} cannot be used: {error}") from error
        return recorded, records
