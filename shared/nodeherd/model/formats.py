"""Reading what another release may have written. docs/upgrading.md has the rules."""

from typing import TypeVar

import msgspec

from nodeherd.model.base import Value
from nodeherd.model.errors import NewerFormat, UnreadableFormat

T = TypeVar("T")


class _Versioned(Value, frozen=True):
    version: int


def read_json(text: str | bytes, kind: type[T], what: str) -> T:
    """Raises UnreadableFormat."""
    try:
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        raise unreadable(what, error) from error


def read_versioned(text: str | bytes, kind: type[T], what: str, latest: int) -> T:
    """For a JSON object with a `version`. Raises UnreadableFormat."""
    require_version(read_json(text, _Versioned, what).version, latest, what)
    return read_json(text, kind, what)


def require_version(found: int, latest: int, what: str) -> None:
    if found > latest:
        raise NewerFormat(
            f"{what} is in format {found}, from a newer release; this one reads up to {latest}"
        )
    if found < 1:
        raise UnreadableFormat(f"{what} cannot be read: there is no format {found}")


def unreadable(what: str, error: Exception) -> UnreadableFormat:
    # msgspec's words for an enum's value, and a union's tag, that it does not know.
    if str(error).startswith(("Invalid enum value", "Invalid value")):
        return NewerFormat(f"{what} holds something that only a newer release knows: {error}")
    return UnreadableFormat(f"{what} cannot be read: {error}")
