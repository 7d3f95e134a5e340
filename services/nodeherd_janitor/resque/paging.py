"""Reads that are bounded in bytes. One command's reply is built while all other clients wait."""

from collections.abc import Iterator, Sequence
from typing import cast

import redis

from nodeherd_janitor.resque.records import TooLarge

PAGE = 500
_PAGE_BYTES = 2**20
# Strings up to this size come a page at a time, and larger ones singly.
SMALL = 4096

# Redis tells the size of a list's entry only by copying it, so `walk` fetches one at a time, from
# `last` towards the head, until `visit` says to stop. Each fetch seeks from the nearer end of the
# list, so far from both ends it takes up to three at once. It returns the last index visited.
WALK = f"""
local function walk(key, last, most, visit)
  local length = redis.call('LLEN', key)
  last = math.min(last, length - 1)
  local stride = math.min(1 + math.floor(math.min(last, length - last) / 16000), 3)
  local first, bytes = math.max(last - most + 1, 0), 0
  while last >= first and bytes < {_PAGE_BYTES} do
    local entries = redis.call('LRANGE', key, math.max(last - stride + 1, first), last)
    for i = #entries, 1, -1 do
      if visit(entries[i]) then return last end
      last, bytes = last - 1, bytes + #entries[i]
    end
  end
  return last + 1
end
"""
_LIST_PAGE = f"""{WALK}
local page, largest = {{}}, tonumber(ARGV[2])
local first = walk(KEYS[1], tonumber(ARGV[1]), {PAGE}, function(entry)
  page[#page + 1] = #entry > largest and #entry or entry
end)
return {{first, page}}
"""
_SMALL_STRINGS = f"""
local replies = {{}}
for i, key in ipairs(KEYS) do
  local size = redis.pcall('STRLEN', key)
  if type(size) == 'number' and size <= {SMALL} then
    replies[i] = redis.call('GET', key)
  else
    replies[i] = size
  end
end
return replies
"""


class Pager:
    """In the place of a value that is larger than `largest`, it gives a `TooLarge`."""

    def __init__(self, client: redis.Redis, largest: int) -> None:
        self._redis = client
        self._largest = largest
        self._list_page = client.register_script(_LIST_PAGE)
        self._small_strings = client.register_script(_SMALL_STRINGS)

    def entries(self, key: str) -> Iterator[list[tuple[int, bytes | Exception]]]:
        """Pages of a list, with each entry's index, from the tail to the head.

        When others remove entries meanwhile, we meet some twice but never skip one.
        """
        end = self._redis.llen(key)
        while end > 0:
            end, page = self._list_page([key], [end - 1, self._largest])
            checked = (TooLarge(one) if isinstance(one, int) else one for one in page)
            yield list(zip(range(end + len(page) - 1, end - 1, -1), checked, strict=True))

    def strings(self, keys: Sequence[str]) -> Iterator[bytes | Exception | None]:
        """One reply for each key. A large one is fetched only when its turn comes."""
        for start in range(0, len(keys), PAGE):
            page = keys[start : start + PAGE]
            for key, reply in zip(page, self._small_strings(page), strict=True):
                yield self._large_string(key, reply) if isinstance(reply, int) else reply

    def _large_string(self, key: str, size: int) -> bytes | Exception | None:
        if size > self._largest:
            return TooLarge(size)
        # Its worker may have finished by now, or have taken a larger job.
        value = cast(bytes, self._redis.getrange(key, 0, self._largest))
        return TooLarge(len(value)) if len(value) > self._largest else value or None
