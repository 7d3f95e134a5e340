"""Durations as Go writes them: `90s`, `1h30m`."""

import re
import reprlib
from datetime import UTC, datetime

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = re.compile(r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})(ns|us|ms|s|m|h)")
_WHOLE = re.compile(rf"[+-]?(?:0|(?:{_PART.pattern})+)")
_MICRO = str.maketrans({"\N{MICRO SIGN}": "u", "\N{GREEK SMALL LETTER MU}": "u"})
_LONGEST_TEXT = 200
# Go's limit, 292 years. It keeps every deadline within the years that a date can have.
_MOST_SECONDS = 2**63 / 1e9


def parse_duration(text: str) -> float:
    """A longer one than Go can hold is capped: whoever wrote it meant "for ever"."""
    if len(text) > _LONGEST_TEXT or not _WHOLE.fullmatch(plain := text.translate(_MICRO)):
        raise ValueError(f"{reprlib.repr(text)} is not a duration such as 90s or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(plain))
    seconds = min(seconds, _MOST_SECONDS)
    return -seconds if text.startswith("-") else seconds


def positive_duration(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError(f"{text!r} is not longer than 0s")
    return seconds


def format_duration(seconds: float) -> str:
    if seconds < 0:
        return "-" + format_duration(-seconds)
    if 0 < seconds < 1:
        return f"{round(seconds * 1000)}ms"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def format_instant(instant: float) -> str:
    """As Kubernetes writes a time."""
    return datetime.fromtimestamp(instant, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
