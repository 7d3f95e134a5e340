"""One atomic change to Resque's Redis, made only if what was read is still there."""

from enum import StrEnum
from typing import cast

import redis

from nodeherd_janitor.resque.paging import WALK

Argument = bytes | str | int | float

# Redis does not roll a script back, so every check comes before the first write.
_SCRIPT = (
    WALK
    + """
local operations, at = {}, 1
while at <= #ARGV do
  local count = tonumber(ARGV[at + 2])
  operations[#operations + 1] = {
    verb = ARGV[at], key = KEYS[tonumber(ARGV[at + 1])], unpack(ARGV, at + 3, at + 2 + count)
  }
  at = at + 3 + count
end

local function holds(reply, allowed, from)
  local seen = reply and '+' .. reply or '-'
  for i = from, #allowed do
    if allowed[i] == seen then return true end
  end
end

-- Removals since the read have moved the record towards the head. The search is short, because
-- LREM would scan the whole list for a record that someone else has taken.
local function find(key, record, index)
  local found = false
  walk(key, index, 1000, function(entry)
    found = entry == record
    return found
  end)
  return found
end

local check = {}
function check.IS(o) return holds(redis.call('GET', o.key), o, 1) end
function check.HAS(o) return holds(redis.call('HGET', o.key, o[1]), o, 2) end
function check.TAKE(o) return find(o.key, o[1], tonumber(o[2])) end

local write = {}
function write.TAKE(o)
  local from_tail = 2 * tonumber(o[2]) >= redis.call('LLEN', o.key)
  redis.call('LREM', o.key, from_tail and -1 or 1, o[1])
end
function write.DROP(o)
  local held = redis.pcall('GET', o.key)
  if type(held) == 'string' and (#o == 0 or held == o[1]) then redis.call('DEL', o.key) end
end
function write.CALL(o) redis.call(o[1], o.key, unpack(o, 2)) end

for _, o in ipairs(operations) do
  if o.verb == 'TYPE' then
    local actual = redis.call('TYPE', o.key).ok
    if actual ~= 'none' and actual ~= o[1] then return o.key end
  elseif check[o.verb] and not check[o.verb](o) then
    return 0
  end
end
for _, o in ipairs(operations) do
  if write[o.verb] then write[o.verb](o) end
end
return 1
"""
)
_TYPE_BY_INITIAL = {"H": "hash", "R": "list", "S": "set", "Z": "zset"}


class Outcome(StrEnum):
    DONE = "done"
    # Someone else got there first, or the worker gave a sign of life.
    CHANGED = "changed"


class WrongType(Exception):
    """The step did nothing. The argument is the key."""


class Step:
    """Writes happen in the order given. Put a job's new copy before the removal of its old one."""

    def __init__(self) -> None:
        self._keys: dict[str, int] = {}
        self._arguments: list[Argument] = []

    def expect(self, key: str, *allowed: bytes | None) -> None:
        """None stands for a missing key."""
        self._add("TYPE", key, "string")
        self._add("IS", key, *map(_marked, allowed))

    def expect_field(self, key: str, field: str, value: bytes | None) -> None:
        self._add("TYPE", key, "hash")
        self._add("HAS", key, field, _marked(value))

    def take(self, key: str, record: bytes, index: int) -> None:
        """Expects the record at or shortly before `index` of a list, and removes it by value."""
        self._add("TYPE", key, "list")
        self._add("TAKE", key, record, index)

    def drop(self, key: str, only_if: bytes | None = None) -> None:
        """Deletes a string. A key of another type is not Resque's, and stays."""
        self._add("DROP", key, *([] if only_if is None else [only_if]))

    def call(self, command: str, key: str, *arguments: Argument) -> None:
        """DEL, EXPIRE, RPUSH, or a write to a hash, set or sorted set."""
        if command[0] in _TYPE_BY_INITIAL:
            self._add("TYPE", key, _TYPE_BY_INITIAL[command[0]])
        self._add("CALL", key, command, *arguments)

    def run(self, client: redis.Redis) -> Outcome:
        reply = cast(int | bytes, client.register_script(_SCRIPT)([*self._keys], self._arguments))
        if isinstance(reply, bytes):
            raise WrongType(reply.decode())
        return Outcome.DONE if reply else Outcome.CHANGED

    def _add(self, verb: str, key: str, *arguments: Argument) -> None:
        number = self._keys.setdefault(key, len(self._keys) + 1)
        self._arguments += [verb, number, len(arguments), *arguments]


def _marked(value: bytes | None) -> bytes:
    return b"-" if value is None else b"+" + value
