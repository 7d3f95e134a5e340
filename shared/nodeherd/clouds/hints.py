"""What a group's owner writes about it, in tags or metadata, in the forms that both clouds share.

A hint that cannot be read is left out with a warning, and the rest still apply.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

import msgspec
import structlog

from nodeherd.clouds.flags import NamedCount, parse_count, parse_price
from nodeherd.model import keys
from nodeherd.model.durations import parse_duration
from nodeherd.model.groups import GroupOptions
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import CPU, MEMORY, Resources, parse_quantity
from nodeherd.model.selectors import Labels, Taint

T = TypeVar("T")

MIB = 2**20
GIB = 2**30
KUBELET_MAX_PODS = 110

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
# The kubelet and the cloud controller still repeat these labels under their old names.
_BETA_LABELS = {
    keys.OS: "beta.kubernetes.io/os",
    keys.ARCH: "beta.kubernetes.io/arch",
    keys.INSTANCE_TYPE: "beta.kubernetes.io/instance-type",
    keys.REGION: "failure-domain.beta.kubernetes.io/region",
    keys.ZONE: "failure-domain.beta.kubernetes.io/zone",
}

log = structlog.get_logger()


class Warnings:
    """Logs what is wrong with a group once, and again only if it comes back."""

    def __init__(self) -> None:
        self._earlier: set[tuple[str, str]] = set()
        self._current: set[tuple[str, str]] = set()

    def next_poll(self, only: Collection[str] | None) -> None:
        """The warnings of groups that this poll does not read still stand."""
        self._earlier = self._current
        self._current = {one for one in self._earlier if only is not None and one[0] not in only}

    def warn(self, group: str, message: str) -> None:
        if (group, message) not in self._earlier and (group, message) not in self._current:
            log.warning(message, group=group)
        self._current.add((group, message))

    def of(self, group: str) -> tuple[str, ...]:
        return tuple(sorted(message for name, message in self._current if name == group))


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
        return tuple(self.each("the taint", texts, _taint).values())

    def price(self, name: str, text: str | None) -> float | None:
        texts = {} if text is None else {name: text}
        return self.each("the price in", texts, lambda _, price: parse_price(price)).get(name)

    def prepaid(self, flags: Sequence[NamedCount], name: str, text: str | None) -> int:
        """The flag outranks the hint."""
        texts = {} if text is None else {name: text}
        hinted = self.each("the number in", texts, lambda _, count: parse_count(count)).get(name, 0)
        return {one.name: one.nodes for one in flags}.get(self._group, hinted)

    def options(self, texts: Mapping[str, str]) -> GroupOptions:
        return msgspec.convert(dict(self.each("the option", texts, _option).values()), GroupOptions)


def template_of(
    allocatable: Resources, capacity: Resources, labels: Labels, taints: Sequence[Taint]
) -> NodeTemplate | None:
    """None unless CPU and memory are known. Of two taints that clash, the later counts."""
    if CPU not in allocatable or MEMORY not in allocatable:
        return None
    if capacity:
        capacity = {name: max(n, capacity.get(name, 0)) for name, n in allocatable.items()}
    distinct = {(taint.key, taint.effect): taint for taint in taints}
    beta = {old: labels[key] for key, old in _BETA_LABELS.items() if key in labels}
    return NodeTemplate(allocatable, beta | labels, tuple(distinct.values()), capacity)


def _taint(key: str, text: str) -> Taint:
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
