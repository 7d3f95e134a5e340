"""The files that people give us: bytes into text, YAML into plain values, and back again."""

import io
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import webencodings
import yaml
from xopen import xopen

from nodeherd.model.errors import BadInput

STANDARD_INPUT = Path("-")
# After decompression. 150,000 pods of 12 KB, as `kubectl -o json` indents them, are 1.7 GiB.
MAX_BYTES = 2 * 2**30
MAX_DEPTH = 100
# How many values a file's aliases may stand for, a hundred characters counting as one more.
MAX_ALIASED_VALUES = 2_000_000

Yaml = dict[str, "Yaml"] | list["Yaml"] | str | None

_CHUNK_BYTES = 2**18
_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def check_standard_input(*paths: Path | None) -> None:
    if paths.count(STANDARD_INPUT) > 1:
        raise BadInput("standard input can be read only once: give `-` to one flag")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """A file or `-`, compressed or not, in UTF-8 or with a byte-order mark."""
    return read_utf8(path, limit).decode()


def read_utf8(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The same text, as bytes. That spares a copy of a large dump."""
    source = sys.stdin.buffer if path == STANDARD_INPUT else path
    read = io.BytesIO()
    try:
        with xopen(source, "rb", threads=0) as file:
            # A single read would reserve the whole limit, however small the file.
            while read.tell() <= limit and (chunk := file.read(_CHUNK_BYTES)):
                read.write(chunk)
        content = read.getvalue()
    except MemoryError as error:
        raise BadInput(f"{name_of(path)}: cannot be read: it does not fit in memory") from error
    except Exception as error:  # Each decompressor has errors of its own.
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"{name_of(path)}: cannot be read: {cause}") from error
    if len(content) > limit:
        raise BadInput(f"{name_of(path)}: is larger than the limit of {limit // 2**20} MiB")
    if content.isascii():
        return content
    return str(webencodings.decode(content, webencodings.UTF8)[0]).encode()


def yaml_documents(text: str, source: str, unique_keys_to: int = MAX_DEPTH) -> Iterator[Yaml]:
    """Every scalar but null stays text, so `1.10`, `no` and `0:10:name` arrive as they were typed.

    A repeated key is refused down to the depth `unique_keys_to`. Below it, the last one counts.
    """
    builder = _Builder(unique_keys_to)
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.DocumentEndEvent):
                yield builder.document
            else:
                builder.take(event)
    except yaml.MarkedYAMLError as error:
        line, at = (mark.line + 1, mark.index) if (mark := error.problem_mark) else (1, 0)
        problem = " ".join(filter(None, (error.problem, error.context)))
        # Quoted, a tab or a no-break space shows for what it is.
        near = text[max(at - 20, 0) : at + 10]
        raise BadInput(f"{source}: line {line}: {problem}, near {near!r}") from error
    except yaml.YAMLError as error:
        raise BadInput(f"{source}: is not text: {str(error).splitlines()[0]}") from error


def yaml_text(value: object) -> str:
    """Every string stays one, to Go's parser too, for which `y` and `1e3` are not text."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=2**20)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    is_a_word = re.fullmatch(r"[A-Za-z][\w./-]+", text, re.ASCII)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_a_word else '"')


_Dumper.add_representer(str, _represent_text)


@dataclass(slots=True)
class _Open:
    """A mapping or a list whose end has not come yet."""

    value: dict[str, Yaml] | list[Yaml]
    anchor: str | None
    values_before: int
    key: str | None = None
    # Levels of nesting so far, its own included.
    height: int = 1


class _Builder:
    """Builds values from the parser's events.

    PyYAML's own loaders cannot bound nesting or aliases, and take several times as long.
    """

    def __init__(self, unique_keys_to: int) -> None:
        self.document: Yaml = None
        self._unique_keys_to = unique_keys_to
        self._open: list[_Open] = []
        # Each with the number of values in it, and its height.
        self._anchors: dict[str | None, tuple[Yaml, int, int]] = {}
        self._values = 0
        self._aliased = 0

    def take(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else event.value
            size = 1 + len(event.value) // 100
            self._values += size
            self._anchors[event.anchor] = value, size, 0
            self._add(value, event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._nest(1, event)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            self._open.append(_Open({} if is_mapping else [], event.anchor, self._values))
            self._values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = self._open.pop()
            if isinstance(ended.value, dict) and _MERGE in ended.value:
                _merge(ended.value, event)
            size = self._values - ended.values_before
            self._anchors[ended.anchor] = ended.value, size, ended.height
            self._nest(ended.height, event)
            self._add(ended.value, event)
        elif isinstance(event, yaml.AliasEvent):
            self._add(self._follow(event), event)

    def _follow(self, alias: yaml.AliasEvent) -> Yaml:
        if alias.anchor not in self._anchors:
            raise _refusal(f"the alias *{alias.anchor} has no anchor before it", alias)
        value, size, height = self._anchors[alias.anchor]
        self._nest(height, alias)
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _refusal(f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", alias)
        return value

    def _nest(self, height: int, event: yaml.Event) -> None:
        """Notes that a value of this height goes in the innermost open one."""
        if len(self._open) + height > MAX_DEPTH:
            raise _refusal(f"nesting is deeper than the limit of {MAX_DEPTH}", event)
        if self._open and self._open[-1].height <= height:
            self._open[-1].height = height + 1

    def _add(self, value: Yaml, event: yaml.Event) -> None:
        if not self._open:
            self.document = value
            return
        parent = self._open[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is None:
            parent.key = self._key(value, parent.value, event)
        else:
            parent.value[parent.key] = value
            parent.key = None

    def _key(self, key: Yaml, mapping: dict[str, Yaml], event: yaml.Event) -> str:
        if isinstance(key, dict | list):
            raise _refusal("a key must be text; is this a template that was not rendered?", event)
        if key in mapping and len(self._open) <= self._unique_keys_to:
            raise _refusal(f"the key {key!r} is repeated", event)
        return key or ""


def _merge(mapping: dict[str, Yaml], event: yaml.Event) -> None:
    """`<<: *defaults`. The mapping's own keys win, then those of earlier defaults."""
    defaults = mapping.pop(_MERGE)
    for each in defaults if isinstance(defaults, list) else [defaults]:
        if not isinstance(each, dict):
            raise _refusal("`<<` takes a mapping or a list of them", event)
        for key, value in each.items():
            mapping.setdefault(key, value)


def _refusal(problem: str, event: yaml.Event) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
