"""An epoch is one unbroken life of Redis's contents.

The `epoch` hash holds `id`, `started_at` and `server`: the run id of the Redis process that the
epoch began on. A restart, restore or fail-over changes that id and a wipe removes the hash, so
each voids the epoch at once, before the watcher has noticed.

It also holds the `format` of the watcher that began it. A release of another format neither uses
the epoch nor ends it, so two releases never take turns to start one.
"""

from typing import cast

from nodeherd.store.formats import EPOCH_FORMAT, warn_once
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

# If what could not be read comes back in the next epoch, starting more would not help.
REST_SECONDS = 60

# The checkpoint may have moved on: the reader then only lost a race with its replacement.
_END_UNREADABLE = f"""
local format, id, checkpoint = unpack(redis.call('HMGET', KEYS[1], 'format', 'id', 'checkpoint'))
if format ~= ARGV[1] or (ARGV[2] and (id ~= ARGV[2] or checkpoint ~= ARGV[3])) then return 1 end
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[2], id or '', 'EX', {REST_SECONDS})
return id or ''
"""


class EpochEnded(Exception):
    """Whatever was read or decided in that epoch is void."""


class OtherFormat(EpochEnded):
    """The leading watcher is of a release whose stream and ledger this one does not share."""

    def __init__(self, found: bytes | None) -> None:
        super().__init__(
            f"the watcher writes format {(found or b'?').decode(errors='replace')} and this "
            f"release reads format {EPOCH_FORMAT}; finish the upgrade, or roll it back"
        )


def epoch_key(store: Store) -> str:
    return store.key("epoch")


@redis_errors()
def end_epoch(store: Store) -> None:
    """The watcher then starts another, from a full checkpoint and with an empty ledger."""
    store.redis.delete(epoch_key(store))


@redis_errors()
def end_unreadable_epoch(store: Store, cause: Exception, *read_at: str | int) -> bool:
    """False if it stays for now. `read_at` is the epoch and the checkpoint, if they are known."""
    keys = [epoch_key(store), store.key("epoch-ended")]
    result = store.redis.register_script(_END_UNREADABLE)(keys, [EPOCH_FORMAT, *read_at])
    if isinstance(result, bytes):
        warn_once(f"ended epoch {result.decode()}: {cause}")
    elif result == 0:
        warn_once(f"the last epoch was unreadable too, so this one stays a minute: {cause}")
    return bool(result != 0)


@redis_errors()
def format_mismatch(store: Store) -> OtherFormat | None:
    found = cast(bytes | None, store.redis.hget(epoch_key(store), "format"))
    return None if found in (None, b"%d" % EPOCH_FORMAT) else OtherFormat(found)


@redis_errors()
def read_fresh_at(store: Store) -> float | None:
    """When the watcher last knew that it was missing nothing."""
    stored = cast(bytes | None, store.redis.hget(epoch_key(store), "fresh_at"))
    return float(stored) if stored else None
