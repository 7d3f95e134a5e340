"""How a field declares itself a setting. Its flag, variable and file key follow from its name."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from nodeherd.model.base import Value
from nodeherd.model.durations import format_duration, parse_duration


class Section(Value, frozen=True):
    """A set of settings. A field that is itself a section adds its settings, under no prefix."""

    def problems(self) -> list[str]:
        """Faults that lie between settings, each of which is valid alone."""
        return []


def setting(
    description: str,
    *,
    parse: Callable[[str], object] | None = None,
    show: Callable[..., str] = str,
    metavar: str = "",
    aliases: tuple[str, ...] = (),
    **bounds: Any,
) -> msgspec.Meta:
    """`parse` raises ValueError for bad text. On a tuple, it reads one item or a list of them.

    `bounds` are msgspec's: `ge`, `gt`, `le` and `lt`.
    """
    extra = {"parse": parse, "show": show, "metavar": metavar, "aliases": aliases}
    return msgspec.Meta(description=description, extra=extra, **bounds)


def duration(
    description: str, *, positive: bool = False, aliases: tuple[str, ...] = ()
) -> msgspec.Meta:
    bound: dict[str, Any] = {"gt" if positive else "ge": 0}
    return setting(
        description,
        parse=parse_duration,
        show=format_duration,
        metavar="DURATION",
        aliases=aliases,
        **bound,
    )


def parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def changed_settings(section: Section) -> list[str]:
    """The names of the flags that differ from their defaults."""
    return [field.name.replace("_", "-") for _, field in changed_fields(section)]


def changed_fields(section: Section) -> Iterator[tuple[Section, msgspec.structs.FieldInfo]]:
    """Those that differ from their defaults, each with the section that has it."""
    for field in msgspec.structs.fields(section):
        if isinstance(value := getattr(section, field.name), Section):
            yield from changed_fields(value)
        elif value != field.default:
            yield section, field
