"""Limits on how many nodes may be out of service at once, and the hours in which each applies."""

import math
import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from nodeherd.model.base import Value

EACH_GROUP = "*"

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WHOLE_DAY = 24 * 60
_WINDOW_FIELDS = ("days", "hours", "zone")
_FIELDS = ("nodes", "group", "reason", *_WINDOW_FIELDS)


class BudgetReason(StrEnum):
    EMPTY = "empty"
    UNDERUSED = "underused"
    CHEAPER = "cheaper"
    OUTDATED = "outdated"
    UNHEALTHY = "unhealthy"


class Window(Value, frozen=True):
    """Opens on each of its days. It closes on the next if `end` is not after `start`."""

    zone: str
    # Monday is 0.
    days: tuple[int, ...]
    # Minutes after midnight on the local clock.
    start: int
    end: int

    def is_open(self, now: float) -> bool:
        return any(start <= now < end for start, end in self._spans(now))

    def next_change(self, now: float) -> float | None:
        """None if it never closes."""
        edge = now
        for start, end in self._spans(now):
            if start > edge:
                return start if edge == now else edge
            edge = max(edge, end)
        return None

    def _spans(self, now: float) -> Iterator[tuple[float, float]]:
        zone = ZoneInfo(self.zone)
        today = datetime.fromtimestamp(now, UTC).astimezone(zone).date()
        end = self.end if self.end > self.start else self.end + _WHOLE_DAY
        for offset in range(-1, 15):
            midnight = datetime.combine(today + timedelta(days=offset), time(), zone)
            if midnight.weekday() in self.days:
                # Adding to a zoned time moves its wall clock, so summer time is followed.
                yield (
                    (midnight + timedelta(minutes=self.start)).timestamp(),
                    (midnight + timedelta(minutes=end)).timestamp(),
                )


class DisruptionBudget(Value, frozen=True):
    # As it was typed, for messages.
    text: str
    amount: int
    percent: bool = False
    # Empty for the cluster as a whole.
    group: str = ""
    window: Window | None = None
    # None stands for all but repair.
    reasons: tuple[BudgetReason, ...] | None = None

    def __str__(self) -> str:
        return self.text

    def covers(self, reasons: Collection[BudgetReason]) -> bool:
        if self.reasons is None:
            return BudgetReason.UNHEALTHY not in reasons
        return any(reason in self.reasons for reason in reasons)

    def allows(self, nodes: int) -> int:
        """A percentage rounds up, so that only 0% stops a small group."""
        return math.ceil(nodes * self.amount / 100) if self.percent else self.amount


def parse_budget(text: str) -> DisruptionBudget:
    fields = _parse_fields(text, _FIELDS, unnamed="nodes")
    nodes = re.fullmatch(r"([0-9]{1,9})(%?)", fields.get("nodes", ""))
    if nodes is None or (nodes[2] and int(nodes[1]) > 100):
        raise ValueError(f"{text!r} needs a count or a percentage, such as nodes=2 or nodes=10%")
    amount, group = (int(nodes[1]), bool(nodes[2])), fields.get("group", "")
    reasons = _parse_reasons(fields["reason"]) if "reason" in fields else None
    return DisruptionBudget(text, *amount, group, _parse_window(fields), reasons)


def parse_window(text: str) -> Window | None:
    """The `days`, `hours` and `zone` of a budget, by themselves."""
    return _parse_window(_parse_fields(text, _WINDOW_FIELDS))


def _parse_fields(text: str, names: tuple[str, ...], unnamed: str = "") -> dict[str, str]:
    """`unnamed` is the field that may come first with no name."""
    fields: dict[str, str] = {}
    for item in text.split(","):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals and not fields:
            name, value = unnamed, name
        if name not in names or not value:
            expected = ", ".join(f"{field}=" for field in names)
            raise ValueError(f"{item!r} in {text!r} is not one of {expected} with a value")
        if name in fields:
            raise ValueError(f"{text!r} gives {name} twice")
        fields[name] = value
    return fields


def _parse_reasons(text: str) -> tuple[BudgetReason, ...]:
    words = [word.strip() for word in text.lower().split("+")]
    if not set(words) <= set(BudgetReason):
        raise ValueError(f"{text!r} is not one of {', '.join(BudgetReason)}, or several with +")
    return tuple(map(BudgetReason, words))


def _parse_window(fields: dict[str, str]) -> Window | None:
    if "days" not in fields and "hours" not in fields:
        if "zone" in fields:
            raise ValueError("zone needs days or hours")
        return None
    zone = fields.get("zone", "UTC")
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ValueError(f"{zone!r} is not a time zone such as Europe/Paris") from error
    days = _parse_days(fields.get("days", "mon-sun"))
    return Window(zone, days, *_parse_hours(fields.get("hours", "00:00-24:00")))


def _parse_days(text: str) -> tuple[int, ...]:
    days: set[int] = set()
    for span in text.lower().split("+"):
        ends = span.split("-")
        if len(ends) > 2 or not set(ends) <= set(_DAYS):
            raise ValueError(f"{text!r} is not days such as mon-fri or wed+sat")
        first, last = _DAYS.index(ends[0]), _DAYS.index(ends[-1])
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return tuple(sorted(days))


def _parse_hours(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])-([0-9]{1,2}):([0-5][0-9])", text):
        start, end = int(match[1]) * 60 + int(match[2]), int(match[3]) * 60 + int(match[4])
        if start < _WHOLE_DAY and end <= _WHOLE_DAY and start != end:
            return start, end
    raise ValueError(f"{text!r} is not hours such as 09:00-17:00 or 22:00-06:00")
