"""Fills sections of settings from flags, then `NODEHERD_*` variables, then a YAML file."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from nodeherd.model.errors import BadInput
from nodeherd.model.setting import Section, changed_fields

S = TypeVar("S", bound=Section)

_MAX_FILE_BYTES = 2**20
_MAX_FILE_KEYS = 1000
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


@dataclass(frozen=True)
class Flag:
    field: str
    section: type[Section]
    annotation: Any
    default: object

    @property
    def name(self) -> str:
        return self.field.replace("_", "-")

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self._extra["aliases"])

    @property
    def variable(self) -> str:
        return "NODEHERD_" + self.field.upper()

    @property
    def description(self) -> str:
        return str(get_args(self.annotation)[1].description)

    @property
    def repeats(self) -> bool:
        return get_origin(self._type) is tuple

    @property
    def is_switch(self) -> bool:
        return self._type is bool

    @property
    def metavar(self) -> str:
        choices = "|".join(choice for choice in get_args(self._type) if isinstance(choice, str))
        by_type = {bool: "[=false]", int: "N", float: "NUMBER"}.get(self._type, "TEXT")
        return str(self._extra["metavar"] or choices or by_type)

    @property
    def shown_default(self) -> str:
        return ", ".join(self.shown(self.default))

    def shown(self, value: object) -> list[str]:
        """As it would be typed, once for each item of a flag that repeats."""
        values = value if isinstance(value, tuple) else (value,)
        texts = [self._extra["show"](one) for one in values if one is not None]
        return [text.lower() if self.is_switch else text for text in texts]

    @property
    def _type(self) -> Any:
        return get_args(self.annotation)[0]

    @property
    def _extra(self) -> Any:
        return get_args(self.annotation)[1].extra

    def read(self, texts: Sequence[str]) -> object:
        """Raises ValueError. As in Go, the last value of a flag that does not repeat counts."""
        parse = self._extra["parse"] or (parse_boolean if self.is_switch else str)
        parsed = [parse(text.strip()) for text in texts]
        values = [item for each in parsed for item in (each if isinstance(each, list) else [each])]
        try:
            value = msgspec.convert(
                values if self.repeats else values[-1], self.annotation, strict=False
            )
        except msgspec.ValidationError as error:
            expected = self.metavar if "|" in self.metavar else _in_plain_words(error)
            raise ValueError(f"{texts[-1]!r} is not valid: expected {expected}") from error
        # Go's limit too. It also keeps out infinity and NaN.
        if isinstance(value, int | float) and not abs(value) < 2**63:
            raise ValueError(f"{texts[-1]!r} is out of range")
        return value


def flags_of(section: type[Section]) -> Iterator[Flag]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.default, Section):
            yield from flags_of(field.type)
        else:
            yield Flag(field.name, section, field.type, field.default)


def changed_flags(section: Section) -> Iterator[str]:
    """The settings that differ from their defaults, each as `--name=value`."""
    for owner, field in changed_fields(section):
        flag = Flag(field.name, type(owner), field.type, field.default)
        yield from (f"--{flag.name}={text}" for text in flag.shown(getattr(owner, field.name)))


def load_settings(
    section: type[S],
    given: Mapping[str, Sequence[str]],
    environment: Mapping[str, str],
    file: Path | None = None,
    check: Callable[[S], list[str]] = lambda _settings: [],
    inherited: Mapping[str, object] | None = None,
) -> S:
    """Raises BadInput with every problem at once, those that `check` finds included.

    `given` holds the flags' texts by field name. `inherited` holds a running autoscaler's
    values by field name, which count where nothing else is said.
    """
    flags = list(flags_of(section))
    problems: list[str] = []
    in_file = _read_file(file, flags, problems) if file else {}
    values = dict(inherited or {})
    for flag in flags:
        variable = environment.get(flag.variable, "")
        sources = {
            f"--{flag.name}": given.get(flag.field),
            flag.variable: variable and (variable.split() if flag.repeats else [variable]),
            f"{file}: {flag.name}": in_file.get(flag.field),
        }
        for source, texts in sources.items():
            if texts:
                try:
                    values[flag.field] = flag.read(texts)
                except ValueError as error:
                    problems.append(f"{source}: {error}")
                break
    settings = _build(section, values, problems)
    problems += check(settings)
    if problems:
        raise BadInput(*problems)
    return settings


def values_of(section: Section) -> dict[str, object]:
    """Every setting's value, by field name."""
    values: dict[str, object] = {}
    for name, value in msgspec.structs.asdict(section).items():
        values |= values_of(value) if isinstance(value, Section) else {name: value}
    return values


def with_flags(section: S, given: Sequence[str]) -> S:
    """The section, changed by those of these `--name=value` flags that are its own."""
    texts: dict[str, list[str]] = {}
    for name, _, text in (one.removeprefix("--").partition("=") for one in given):
        texts.setdefault(name.replace("-", "_"), []).append(text)
    return _changed(section, load_settings(type(section), texts, {}), set(texts))


def _changed(old: S, new: S, fields: set[str]) -> S:
    values = msgspec.structs.asdict(old)
    for name, value in values.items():
        if isinstance(value, Section):
            values[name] = _changed(value, getattr(new, name), fields)
        elif name in fields:
            values[name] = getattr(new, name)
    return type(old)(**values)


def unknown_name(name: str, known: Sequence[str], kind: str) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"{name}: no such {kind}" + (f"; did you mean {close[0]}?" if close else "")


def _build(section: type[S], values: Mapping[str, object], problems: list[str]) -> S:
    arguments = {}
    for field in msgspec.structs.fields(section):
        if isinstance(field.default, Section):
            arguments[field.name] = _build(field.type, values, problems)
        elif field.name in values:
            arguments[field.name] = values[field.name]
    built = section(**arguments)
    problems.extend(built.problems())
    return built


def _read_file(file: Path, flags: Sequence[Flag], problems: list[str]) -> dict[str, list[str]]:
    from nodeherd.files import read_text, yaml_documents

    try:
        text = read_text(file, _MAX_FILE_BYTES)
        documents = [each for each in yaml_documents(text, str(file)) if each is not None]
    except BadInput as error:
        problems += error.problems
        return {}
    content = documents[0] if documents else {}
    if len(documents) > 1 or not isinstance(content, dict):
        problems.append(f"{file}: expected one document of lines such as `max-nodes-total: 100`")
        return {}
    if len(content) > _MAX_FILE_KEYS:
        problems.append(f"{file}: has {len(content):,} keys, far more than there are settings")
        return {}
    fields = {name: flag.field for flag in flags for name in flag.names}
    found = {}
    for key, value in content.items():
        texts = value if isinstance(value, list) else [value]
        if (field := fields.get(key.replace("_", "-"))) is None:
            problems.append(f"{file}: {unknown_name(key, list(fields), 'setting')}")
        elif any(isinstance(text, dict | list) for text in texts):
            problems.append(f"{file}: {key}: expected a value or a list of values")
        else:
            found[field] = [str(text) for text in texts if text]
    return found


def parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{text!r} is not true or false")
    return _BOOLEANS[text.lower()]


def _in_plain_words(error: msgspec.ValidationError) -> str:
    expected = str(error).removeprefix("Expected ").partition(", got")[0]
    return expected.replace("`int`", "a whole number").replace("`float`", "a number")
