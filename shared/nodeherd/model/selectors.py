"""Label requirements, taints and tolerations, with Kubernetes's meaning."""

import re
from collections.abc import Iterable, Mapping

from nodeherd.model.base import Value

Labels = dict[str, str]

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=|<|>)\s*+(?P<value>[\w.-]*)"
    r"|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)"
    r"\s*(?:,(?!\s*$)|$)",
    re.ASCII,
)
_OPERATORS = {"!=": "NotIn", "notin": "NotIn", "<": "Lt", ">": "Gt"}


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return bool(self.values) and value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                have, bound = _int64(value), _int64(self.values[0])
                if have is None or bound is None:
                    return False
                return have > bound if self.operator == "Gt" else have < bound
        return False


# `matchLabels` are folded in as `In`. Empty selects everything, and None nothing.
Selector = tuple[Requirement, ...] | None


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(requirement.holds(labels) for requirement in selector)


def parse_selector(text: str) -> tuple[Requirement, ...]:
    """Reads kubectl's form, such as `app=web,tier in (a,b),!canary`. Raises ValueError."""
    requirements = []
    text, read = text.strip(), 0
    while read < len(text):
        if not (term := _TERM.match(text, read)):
            raise ValueError(f"{text!r} is not a label selector such as app=web,tier in (a,b)")
        if term["sign"] in ("<", ">") and _int64(term["value"]) is None:
            raise ValueError(f"{text!r} needs a whole number after {term['key']}{term['sign']}")
        if comparison := term["sign"] or term["set"]:
            values = tuple(map(str.strip, (term["value"] or term["values"] or "").split(",")))
            requirements.append(Requirement(term["key"], _OPERATORS.get(comparison, "In"), values))
        elif term["key"]:
            requirements.append(Requirement(term["key"], "Exists"))
        else:
            requirements.append(Requirement(term["absent"], "DoesNotExist"))
        read = term.end()
    return tuple(requirements)


class NodeTerm(Value, frozen=True):
    """One of the alternatives of a node affinity."""

    labels: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()

    def holds(self, node_name: str, labels: Mapping[str, str]) -> bool:
        return (
            bool(self.labels or self.fields)
            and selects(self.labels, labels)
            and selects(self.fields, {"metadata.name": node_name})
        )


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""

    @property
    def repels(self) -> bool:
        return self.effect in ("NoSchedule", "NoExecute")

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Value, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (
                self.operator == "Exists"
                or (self.operator == "Equal" and self.value == taint.value)
            )
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps a pod with these tolerations away."""
    for taint in taints:
        if taint.repels and not any(toleration.tolerates(taint) for toleration in tolerations):
            return taint
    return None


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
