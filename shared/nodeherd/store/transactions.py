"""The ledger's one Lua step: run commands within an epoch, if nothing that was read has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nodeherd.model.errors import Conflict
from nodeherd.store.epoch import EPOCH_LUA, EpochEnded, OtherFormat, epoch_key
from nodeherd.store.formats import EPOCH_FORMAT, warn_once
from nodeherd.store.store import Store, redis_errors

Argument = bytes | str | float
Command = tuple[Argument, ...]

# KEYS: the epoch, the hash that names the ledger's epoch, then the ledger's other keys.
# ARGV: the expected epoch, our format, a count of (key, field, value) triples, the triples, then
# commands, each after its length. Whatever an earlier epoch left is dropped first.
_SCRIPT = (
    EPOCH_LUA
    + """
local epoch = current_epoch(KEYS[1])
if not epoch or (ARGV[1] ~= '' and ARGV[1] ~= epoch) then return {'ended'} end
local format = redis.call('HGET', KEYS[1], 'format')
if format ~= ARGV[2] then return {'format', format} end
if redis.call('HGET', KEYS[2], 'epoch') ~= epoch then
  redis.call('DEL', unpack(KEYS, 2))
  redis.call('HSET', KEYS[2], 'epoch', epoch)
end
local at = 4
for _ = 1, tonumber(ARGV[3]) do
  if (redis.call('HGET', ARGV[at], ARGV[at + 1]) or '') ~= ARGV[at + 2] then
    return {'changed', ARGV[at + 1]}
  end
  at = at + 3
end
local replies = {'ok', epoch}
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  replies[#replies + 1] = redis.call(unpack(ARGV, at + 1, last))
  at = last + 1
end
return replies
"""
)


class Changed(Conflict):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has changed in the ledger")
        self.field = name


@dataclass
class Transaction:
    """Commands that run together, and only if every expectation holds."""

    # Empty accepts whichever epoch is current.
    epoch: str = ""
    expected: list[Command] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)

    def expect(self, key: str, name: str, value: Argument | None) -> "Transaction":
        """That a hash's field has this value or, for None, is absent."""
        self.expected.append((key, name, "" if value is None else value))
        return self

    def do(self, *command: Argument) -> "Transaction":
        self.commands.append(command)
        return self


class Transactions:
    def __init__(self, store: Store, keys: Sequence[str]) -> None:
        self._script = store.redis.register_script(_SCRIPT)
        self._keys = [epoch_key(store), *keys]

    @redis_errors()
    def run(self, transaction: Transaction) -> tuple[str, list[Any]]:
        """The epoch, and each command's reply. Raises EpochEnded or Changed."""
        arguments: list[Argument] = [transaction.epoch, EPOCH_FORMAT, len(transaction.expected)]
        for triple in transaction.expected:
            arguments += triple
        for command in transaction.commands:
            arguments += (len(command), *command)
        status, *replies = self._script(self._keys, arguments)
        if status == b"ended":
            raise EpochEnded
        if status == b"format":
            mismatch = OtherFormat(replies[0])
            warn_once(str(mismatch))
            raise mismatch
        if status == b"changed":
            raise Changed(replies[0].decode())
        return replies[0].decode(), replies[1:]


def as_dict(reply: Sequence[bytes]) -> dict[str, bytes]:
    """HGETALL's reply, as Lua returns it, in the order of its fields' names."""
    return {
        name.decode(): value for name, value in sorted(zip(reply[::2], reply[1::2], strict=True))
    }
