"""The values of the cloud's flags, and how they are written."""

import math
import re
from collections.abc import Mapping

from nodeherd.model.base import Tagged, Value

_NAMED_GROUP = re.compile(r"([0-9]{1,9}):([0-9]{1,9}):(.+)")


class NamedGroup(Value, frozen=True):
    name: str
    min_size: int
    max_size: int


class TagDiscovery(Tagged, frozen=True):
    # None accepts any value.
    tags: tuple[tuple[str, str | None], ...]

    def covers(self, tags: Mapping[str, str]) -> bool:
        return all(key in tags and value in (None, tags[key]) for key, value in self.tags)


class NamedPrice(Value, frozen=True):
    name: str
    per_hour: float


def parse_named_group(text: str) -> NamedGroup:
    match = _NAMED_GROUP.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not MIN:MAX:NAME, such as 1:10:workers")
    group = NamedGroup(match[3].strip(), int(match[1]), int(match[2]))
    if group.min_size > group.max_size:
        raise ValueError(f"{text!r} has a minimum above its maximum")
    return group


def parse_discovery(text: str) -> TagDiscovery:
    if text.startswith("asg:tag="):
        return _parse_tags(text)
    raise ValueError(f"{text!r} is not asg:tag=KEY,KEY=VALUE")


def parse_price(text: str) -> float:
    try:
        price = float(text)
    except ValueError:
        price = math.nan
    if not 0 <= price < 1e9:
        raise ValueError(f"{text!r} is not a price such as 0.192")
    return price


def parse_named_price(text: str) -> NamedPrice:
    name, _, price = text.rpartition("=")
    if not name.strip():
        raise ValueError(f"{text!r} is not NAME=PRICE, such as m5.xlarge=0.192")
    return NamedPrice(name.strip(), parse_price(price))


def parse_max_pods(text: str) -> str | int:
    if text in ("auto", "eni"):
        return text
    if not re.fullmatch(r"[1-9][0-9]{0,4}", text):
        raise ValueError(f"{text!r} is not auto, eni or a number of pods")
    return int(text)


def _parse_tags(text: str) -> TagDiscovery:
    items = [item.partition("=") for item in text.removeprefix("asg:tag=").split(",")]
    if not all(key.strip() for key, _, _ in items):
        raise ValueError(f"{text!r} has an empty tag key")
    return TagDiscovery(tuple((key.strip(), value.strip() or None) for key, _, value in items))
