"""A checkpoint is every record at one position, as a list of parts.

Each part travels in a command of its own, so that a large cluster never blocks Redis.
"""

from collections.abc import Iterable, Iterator
from typing import cast

from nodeherd.model.base import Value
from nodeherd.model.errors import UnreadableFormat
from nodeherd.model.records import Change, Record, Records
from nodeherd.store.formats import pack, unpack
from nodeherd.store.store import Store

PART_RECORDS = 2000
# How long a checkpoint lasts that is half written, or was replaced while someone may be reading.
SPARE_SECONDS = 60


class Position(Value, frozen=True):
    """Just after the event with this number. An epoch begins at 0."""

    epoch: str
    number: int

    def __str__(self) -> str:
        return f"{self.epoch}-{self.number}"


class _Part(Value, frozen=True):
    remaining: int
    change: Change


def stream_key(store: Store) -> str:
    return store.key("events")


def checkpoint_key(store: Store, position: Position) -> str:
    return store.key("checkpoint", position.epoch, str(position.number))


def checkpoint_parts(records: Iterable[Record]) -> Iterator[bytes]:
    """Of the records as they are now, however slowly the parts are taken."""
    frozen = tuple(records)
    starts = range(0, len(frozen) or 1, PART_RECORDS)
    return (
        pack(_Part(len(starts) - index - 1, Change(frozen[start : start + PART_RECORDS])))
        for index, start in enumerate(starts)
    )


def read_checkpoint(store: Store, position: Position) -> Records:
    """Raises UnreadableFormat if it is damaged, incomplete or gone."""
    return read_parts(store, checkpoint_key(store, position))


def read_parts(store: Store, key: str) -> Records:
    records = Records()
    count = store.redis.llen(key)
    for index in range(count or 1):
        stored = cast(bytes | None, store.redis.lindex(key, index))
        if stored is None or (part := unpack(stored, _Part)).remaining != count - index - 1:
            raise UnreadableFormat(f"{key.removeprefix(store.prefix)} is incomplete")
        records.apply(part.change.compacted())
    return records
