"""The values of the cloud's flags, and how they are written."""

import math
import re
from collections.abc import Mapping

from nodeherd.model.base import Tagged, Value

GCE_NAME = re.compile(r"[a-z][-a-z0-9]{0,62}")
# An old project may have a domain in front: example.com:shop.
GCE_PROJECT = re.compile(r"[a-z0-9][-a-z0-9.:]{0,99}")
MIG_URL = re.compile(
    rf"https://[^/]+/(?:[^/]+/)*projects/(?P<project>{GCE_PROJECT.pattern})"
    rf"/zones/(?P<zone>{GCE_NAME.pattern})"
    rf"/instanceGroup(?:s|Managers)/(?P<name>{GCE_NAME.pattern})"
)

_NAMED_GROUP = re.compile(r"([0-9]{1,9}):([0-9]{1,9}):(.+)")


class NamedGroup(Value, frozen=True):
    name: str
    min_size: int
    max_size: int

    def __str__(self) -> str:
        return f"{self.min_size}:{self.max_size}:{self.name}"


class TagDiscovery(Tagged, frozen=True, tag="TagDiscovery"):
    # None accepts any value.
    tags: tuple[tuple[str, str | None], ...]

    def __str__(self) -> str:
        tags = (key if value is None else f"{key}={value}" for key, value in self.tags)
        return f"asg:tag={','.join(tags)}"

    def covers(self, tags: Mapping[str, str]) -> bool:
        return all(key in tags and value in (None, tags[key]) for key, value in self.tags)


class PrefixDiscovery(Tagged, frozen=True, tag="PrefixDiscovery"):
    prefix: str
    min_size: int
    max_size: int

    def __str__(self) -> str:
        return f"mig:namePrefix={self.prefix},min={self.min_size},max={self.max_size}"

    def covers(self, name: str) -> bool:
        return re.match(f"(?:{self.prefix}).", name) is not None


class NamedPrice(Value, frozen=True):
    name: str
    per_hour: float

    def __str__(self) -> str:
        return f"{self.name}={self.per_hour}"


class NamedCount(Value, frozen=True):
    name: str
    nodes: int

    def __str__(self) -> str:
        return f"{self.name}={self.nodes}"


def parse_named_groups(text: str) -> list[NamedGroup]:
    """Commas may part several. A name may hold commas too, but none before `MIN:MAX:`."""
    return [_parse_named_group(item) for item in re.split(r",\s*(?=[0-9]+:[0-9]+:)", text)]


def _parse_named_group(text: str) -> NamedGroup:
    match = _NAMED_GROUP.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not MIN:MAX:NAME, such as 1:10:workers")
    group = NamedGroup(match[3].strip(), int(match[1]), int(match[2]))
    if group.min_size > group.max_size:
        raise ValueError(f"{text!r} has a minimum above its maximum")
    return group


def parse_discovery(text: str) -> TagDiscovery | PrefixDiscovery:
    if text.startswith("asg:tag="):
        return _parse_tags(text)
    if text.startswith("mig:"):
        return _parse_prefix(text)
    raise ValueError(f"{text!r} is not asg:tag=KEY,KEY=VALUE or mig:namePrefix=PREFIX,min=N,max=N")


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


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise ValueError(f"{text!r} is not a number of nodes")
    return int(text)


def parse_named_count(text: str) -> NamedCount:
    name, _, nodes = text.rpartition("=")
    if not name.strip():
        raise ValueError(f"{text!r} is not GROUP=NODES, such as workers=10")
    return NamedCount(name.strip(), parse_count(nodes))


def parse_max_pods(text: str) -> str | int:
    if text in ("auto", "eni"):
        return text
    if not re.fullmatch(r"[1-9][0-9]{0,4}", text):
        raise ValueError(f"{text!r} is not auto, eni or a number of pods")
    return int(text)


def parse_endpoint(text: str) -> str:
    if not re.fullmatch(r"https?://[^/\s]+/?", text):
        raise ValueError("expected https://HOST, with no path")
    return text


def _parse_prefix(text: str) -> PrefixDiscovery:
    items = (item.partition("=") for item in text.removeprefix("mig:").split(","))
    given = {"min": "0"} | {key.strip(): value.strip() for key, _, value in items}
    if given.keys() != {"namePrefix", "min", "max"} or not given["namePrefix"]:
        raise ValueError(f"{text!r} is not mig:namePrefix=PREFIX,min=N,max=N")
    try:
        re.compile(f"(?:{given['namePrefix']})")
        spec = PrefixDiscovery(given["namePrefix"], int(given["min"]), int(given["max"]))
    except (re.error, ValueError) as error:
        raise ValueError(f"{text!r} needs a valid prefix, and whole numbers as bounds") from error
    if not 0 <= spec.min_size <= spec.max_size > 0:
        raise ValueError(f"{text!r} needs 0 <= min <= max, and a max of at least 1")
    return spec


def _parse_tags(text: str) -> TagDiscovery:
    items = [item.partition("=") for item in text.removeprefix("asg:tag=").split(",")]
    if not all(key.strip() for key, _, _ in items):
        raise ValueError(f"{text!r} has an empty tag key")
    return TagDiscovery(tuple((key.strip(), value.strip() or None) for key, _, value in items))
