"""The many ways in which Resque and its ports write a time."""

import re
import zoneinfo
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache

from nodeherd_janitor.decide.records import Moment

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:\.\d+)?"
_ZONE = r" ?(?:(?:GMT)?(?P<offset>[+-][01]\d(?::?[0-5]\d)?)|(?P<zone>[A-Za-z]{1,6}))?"
_DAY = rf"[A-Za-z]{{3}} (?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?)"
_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T ]{_CLOCK}{_ZONE}",
        # JavaScript's: Fri Dec 25 2026 11:03:40 GMT+0100 (Central European Standard Time)
        rf"{_DAY} (?P<year>\d{{4}}) {_CLOCK}{_ZONE}(?: \(.*\))?",
        # php-resque 1.2's: Fri Dec 25 11:03:40 UTC 2026
        rf"{_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})",
    )
]
_ANY_ZONE = (-12 * 3600.0, 14 * 3600.0)


@lru_cache(maxsize=4096)
def parse_time(text: str) -> Moment | None:
    """To the whole second, as Kubernetes gives a container's times."""
    if re.fullmatch(r"[0-9]{9,10}(\.[0-9]+)?", text):
        # node-resque rounds these to the nearest second, and cuts its other times down.
        second = float(text.partition(".")[0])
        return Moment(second - 1, second)
    for form in _FORMS:
        if found := form.fullmatch(text):
            with suppress(ValueError):
                return _moment(found)
    return None


def failure_time(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y/%m/%d %H:%M:%S UTC")


def _moment(found: re.Match[str]) -> Moment:
    month = int(found["month"]) if found["month"].isdigit() else _MONTHS.index(found["month"]) + 1
    year, day, hour, minute, second = map(
        int, found.group("year", "day", "hour", "minute", "second")
    )
    as_if_utc = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    west, east = _offsets(found["offset"], found["zone"])
    return Moment(as_if_utc - east, as_if_utc - west)


def _offsets(offset: str | None, zone: str | None) -> tuple[float, float]:
    """The least and the greatest offset from UTC that this may mean."""
    if offset:
        digits = offset[1:].replace(":", "").ljust(4, "0")
        seconds = (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if "-" in offset else 1)
        return seconds, seconds
    if zone in ("Z", "UTC", "GMT"):
        return 0, 0
    return _abbreviations().get(zone, _ANY_ZONE) if zone else _ANY_ZONE


@cache
def _abbreviations() -> dict[str | None, tuple[float, float]]:
    found: dict[str | None, list[float]] = {}
    this_year = datetime.now(UTC).year
    for name in zoneinfo.available_timezones():
        for month in (1, 7):
            day = datetime(this_year, month, 1, tzinfo=zoneinfo.ZoneInfo(name))
            ahead = day.replace(tzinfo=UTC).timestamp() - day.timestamp()
            found.setdefault(day.tzname(), []).append(ahead)
    return {name: (min(offsets), max(offsets)) for name, offsets in found.items()}
