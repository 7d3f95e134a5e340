"""Stored values: MessagePack, after one byte of format version."""

from typing import TypeVar

import msgspec

FORMAT_VERSION = 1

T = TypeVar("T")

_encoder = msgspec.msgpack.Encoder()


class UnreadableFormat(Exception):
    """The value is damaged, or a newer release wrote it."""


def pack(value: object) -> bytes:
    return bytes([FORMAT_VERSION]) + _encoder.encode(value)


def unpack(stored: bytes, kind: type[T]) -> T:
    if stored[:1] != bytes([FORMAT_VERSION]):
        raise UnreadableFormat(
            f"a stored {kind.__name__} is not in format {FORMAT_VERSION}, which this release reads"
        )
    try:
        return msgspec.msgpack.decode(memoryview(stored)[1:], type=kind)
    except msgspec.DecodeError as error:
        raise UnreadableFormat(f"a stored {kind.__name__} cannot be read: {error}") from error
