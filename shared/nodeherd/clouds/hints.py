"""What a group's owner writes about it, in tags or metadata, in the forms that both clouds share.

A hint that cannot be read is left out with a warning, and the rest still apply.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec
import structlog

from nodeherd.model.durations import parse_duration
from nodeherd.model.groups import GroupOptions
from nodeherd.model.quantities import Resources, parse_quantity
from nodeherd.model.selectors import Taint

T = TypeVar("T")

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")

log = structlog.get_logger()


class Warnings:
    """Logs what is wrong with a group once, and again only if it comes back."""

    def __init__(self) -> None:
        self._earlier: set[tuple[str, str]] = set()
        self._current: set[tuple[str, str]] = set()

    def next_poll(self) -> None:
        self._earlier, self._current = self._current, set()

    def warn(self, group: str, message: str) -> None:
        if (group, message) not in self._earlier and (group, message) not in self._current:
            log.warning(message, group=group)
        self._current.add((group, message))


class HintReader:
    def __init__(self, group: str, warnings: Warnings) -> None:
        self._group = group
        self._warnings = warnings

    def warn(self, message: str) -> None:
        self._warnings.warn(self._group, message)

    def each(
        self, what: str, texts: Mapping[str, str], parse: Callable[[str, str], T]
    ) -> dict[str, T]:
        parsed = {}
        for name, text in sorted(texts.items()):
            try:
                parsed[name] = parse(name, text.strip())
            except ValueError as error:
                self.warn(f"ignoring {what} {name}: {error}")
        return parsed

    def resources(self, texts: Mapping[str, str]) -> Resources:
        return self.each("the resource", texts, parse_quantity)

    def taints(self, texts: Mapping[str, str]) -> tuple[Taint, ...]:
        """From `VALUE:EFFECT` by key."""
        return tuple(self.each("the taint", texts, parse_taint).values())

    def options(self, texts: Mapping[str, str]) -> GroupOptions:
        return msgspec.convert(dict(self.each("the option", texts, _option).values()), GroupOptions)


def parse_taint(key: str, text: str) -> Taint:
    value, _, effect = text.rpartition(":")
    if effect not in _EFFECTS:
        raise ValueError(f"{text!r} is not VALUE:EFFECT, such as true:NoSchedule")
    return Taint(key, effect, value)


def _option(name: str, text: str) -> tuple[str, float | bool]:
    """An option is named as its flag is, without the dashes."""
    fields = {field.replace("_", ""): field for field in GroupOptions.__struct_fields__}
    field = fields.get(name.lower())
    if field is None:
        raise ValueError(f"the options are {', '.join(fields)}")
    if field.endswith("_time"):
        if (seconds := parse_duration(text)) < 0:
            raise ValueError(f"{text!r} is negative")
        return field, seconds
    if field.endswith("_threshold"):
        if not 0 <= float(text) <= 1:
            raise ValueError(f"{text!r} is not between 0 and 1")
        return field, float(text)
    return field, msgspec.convert(text, bool, strict=False)
