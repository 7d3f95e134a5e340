"""Stored values: MessagePack, after one byte of format version. docs/upgrading.md has the rules."""

import logging
import zlib
from functools import lru_cache
from typing import TypeVar

import msgspec

from nodeherd.model.errors import UnreadableFormat
from nodeherd.model.formats import require_version, unreadable

# Of each value. It rises when an older release would misread one.
FORMAT_VERSION = 1
# Of the stream and the ledger together. It also rises when they gain a kind or an enum's value.
EPOCH_FORMAT = 2

T = TypeVar("T")

_encoder = msgspec.msgpack.Encoder()


def pack(value: object) -> bytes:
    return bytes([FORMAT_VERSION]) + _encoder.encode(value)


def unpack(stored: bytes, kind: type[T]) -> T:
    """Raises UnreadableFormat."""
    what = f"a stored {kind.__name__.lstrip('_')}"
    require_version(int.from_bytes(stored[:1]), FORMAT_VERSION, what)
    try:
        return msgspec.msgpack.decode(memoryview(stored)[1:], type=kind)
    except (ValueError, RecursionError) as error:
        raise unreadable(what, error) from error


def unpack_or_skip(stored: bytes | None, kind: type[T], *, zipped: bool = False) -> T | None:
    """None if there is no value. Also None, with a warning, if it cannot be read."""
    if not stored:
        return None
    try:
        return unpack(unzip(stored) if zipped else stored, kind)
    except UnreadableFormat as error:
        warn_once(f"skipped: {error}")
        return None


def unzip(stored: bytes) -> bytes:
    try:
        return zlib.decompress(stored)
    except zlib.error as error:
        raise unreadable("a compressed value", error) from error


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    # Not structlog, which in a command would write to standard output, amid the JSON.
    logging.getLogger(__name__).warning(message)
