"""An epoch is one unbroken life of Redis's contents.

The `epoch` hash holds `id`, `started_at` and `server`: the run id of the Redis process that the
epoch began on. A restart, restore or fail-over changes that id and a wipe removes the hash, so
each voids the epoch at once, before the watcher has noticed.
"""

from typing import cast

from nodeherd.store.store import Store, redis_errors

# For the top of every script that reads or writes within an epoch.
EPOCH_LUA = """
local function server_id()
  return string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
end

local function current_epoch(key)
  local epoch = redis.call('HMGET', key, 'id', 'server')
  return epoch[2] == server_id() and epoch[1]
end
"""


class EpochEnded(Exception):
    """Whatever was read or decided in that epoch is void."""


def epoch_key(store: Store) -> str:
    return store.key("epoch")


@redis_errors()
def end_epoch(store: Store) -> None:
    """The watcher then starts another, from a full checkpoint and with an empty ledger."""
    store.redis.delete(epoch_key(store))


@redis_errors()
def read_fresh_at(store: Store) -> float | None:
    """When the watcher last knew that it was missing nothing."""
    stored = cast(bytes | None, store.redis.hget(epoch_key(store), "fresh_at"))
    return float(stored) if stored else None
