"""Turns another program's arguments into ours, by its table of rules."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from nodeherd.runtime.flags import parse_boolean
from nodeherd_cli.compat.rules import Fixed, Ignored, Renamed, Rule


@dataclass
class Translation:
    # Renamed flags come first, so that a setting which is given under its own name wins.
    renamed: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    # By flag, so that one which is repeated is spoken of once.
    warnings: dict[str, str] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)

    @property
    def arguments(self) -> list[str]:
        return self.renamed + self.others


def translate(
    arguments: Sequence[str], rules: Sequence[Rule], ours: Collection[str] = ()
) -> Translation:
    """`ours` names our own flags, which no rule overrides. Unknown words are passed on."""
    by_name = {name: rule for rule in rules for name in rule.names if name not in ours}
    result = Translation()
    words = iter(arguments)
    for word in words:
        name, value = _split(word)
        if name in ours:
            result.others.append(f"--{name}" if value is None else f"--{name}={value}")
        elif rule := by_name.get(name):
            try:
                _apply(rule, name, _value_of(rule, name, value, words), result)
            except ValueError as error:
                result.refusals.append(f"--{name}: {error}")
        else:
            result.others.append(word)
    return result


def _split(word: str) -> tuple[str, str | None]:
    """As Go's pflag reads it: `_` stands for `-`, and a short flag may touch its value."""
    if short := re.fullmatch(r"-([a-z])(?:=(.*)|([0-9]+))?", word):
        return short[1], short[2] or short[3]
    if not word.startswith("--"):
        return "", None
    name, equals, value = word.removeprefix("--").partition("=")
    return name.replace("_", "-"), value if equals else None


def _value_of(rule: Rule, name: str, attached: str | None, following: Iterator[str]) -> str:
    if not rule.takes_value(name):
        return "true" if attached is None else str(parse_boolean(attached)).lower()
    if attached is not None:
        return attached
    # Go would take a flag as the value, and lose it.
    if (value := next(following, "--")).startswith("--"):
        raise ValueError("needs a value")
    return value


def _apply(rule: Rule, name: str, value: str, result: Translation) -> None:
    match rule:
        case Renamed(value=""):
            result.renamed.append(f"--{rule.setting}={value}")
        case Renamed() if value == "true":
            result.renamed.append(f"--{rule.setting}={rule.value}")
        case Fixed() if _normal(value) not in map(_normal, rule.values):
            # The value is not repeated: an address may hold a password.
            allowed = " or ".join(each or "an empty value" for each in rule.values)
            raise ValueError(f"only {allowed} is supported, because {rule.why}")
        case Fixed() | Ignored():
            result.warnings[name] = f"--{name} has no effect: {rule.why}"


def _normal(value: str) -> str | float:
    try:
        return float(value)
    except ValueError:
        return value.strip()
