"""Decoding API objects into narrow structs, and the parts that all kinds share."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec

from nodeherd.model.base import Value
from nodeherd.model.errors import BadInput
from nodeherd.model.keys import READ_ANNOTATIONS
from nodeherd.model.quantities import Resources, parse_quantity
from nodeherd.model.records import Record
from nodeherd.model.selectors import Labels

T = TypeVar("T")

Json = bytes | msgspec.Raw
Quantities = dict[str, str | int | float]
Instant = Annotated[datetime, msgspec.Meta(tz=True)] | None
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]

# In these maps, as in Go, null is the empty string: `node-role.kubernetes.io/worker:`.
_TEXT_MAPS = ("labels", "annotations", "matchLabels", "nodeSelector", "data")
_PLAIN_WORDS = {
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a mapping",
    "`int | float | str`": "a quantity",
    "`datetime`": "a time",
}


class BadField(ValueError):
    """A field that cannot be read. Whoever knows the object turns it into a `BadObject`."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field = field
        self.problem = problem

    def under(self, parent: str) -> "BadField":
        return BadField(".".join(filter(None, (parent, self.field))), self.problem)


class BadObject(BadInput):
    """Names the object and the field."""

    def __init__(self, kind: str, name: str, cause: BadField) -> None:
        super().__init__(f"{kind} {name or '(unnamed)'}: {cause}")


class Converted(Value, frozen=True):
    # The key of its record, also when it has none.
    key: str
    resource_version: str
    # A pod's are its shape, then itself. A finished pod has none.
    records: tuple[Record, ...]


class Part(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The fields of an API type that we read. The decoder skips all others."""


class Meta(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: Labels = {}
    annotations: dict[str, msgspec.Raw] = {}
    creation_timestamp: Instant = None
    deletion_timestamp: Instant = None

    @property
    def home(self) -> str:
        return self.namespace or "default"

    @property
    def key(self) -> str:
        return f"{self.home}/{self.name}"

    def annotation(self, name: str) -> str:
        return _annotation(name, self.annotations[name]) if name in self.annotations else ""


class ApiObject(Part, frozen=True):
    metadata: Meta = Meta()


def decode(raw: Json, into: type[T]) -> T:
    """A null field counts as absent, so no struct has to allow for it. Raises BadField."""
    decoder: msgspec.json.Decoder[T] = _decoder(into)  # type: ignore[arg-type]
    try:
        try:
            return decoder.decode(raw)
        except msgspec.ValidationError:
            return decoder.decode(msgspec.json.encode(without_nulls(_ANYTHING.decode(raw))))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise bad_field(error) from error
    except RecursionError as error:
        raise BadField("", "it is nested too deeply") from error


def decode_list(raw: Json) -> list[msgspec.Raw]:
    return [] if len(raw) == 4 and bytes(raw) == b"null" else decode(raw, list[msgspec.Raw])


def without_nulls(value: object, name: str = "") -> object:
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    if not isinstance(value, dict):
        return value
    if name in _TEXT_MAPS:
        return {key: "" if item is None else item for key, item in value.items()}
    return {key: without_nulls(item, key) for key, item in value.items() if item is not None}


def bad_field(error: Exception) -> BadField:
    problem, _, path = str(error).replace(" | null`", "`").partition(" - at `$")
    problem = re.sub(r"`[a-z |]+`", lambda word: _PLAIN_WORDS.get(word[0], word[0]), problem)
    problem = problem.removeprefix("Object ").replace("contains unknown field", "unknown key")
    return BadField(path.strip(".`"), problem[:1].lower() + problem[1:])


def amounts(quantities: Quantities, field: str) -> Resources:
    resources = {}
    for resource, quantity in quantities.items():
        try:
            resources[resource] = parse_quantity(resource, quantity)
        except ValueError as error:
            raise BadField(f"{field}.{resource}", str(error)) from error
    return resources


def read_annotations(annotations: Mapping[str, msgspec.Raw]) -> dict[str, str]:
    """Only those that decisions read. The others could hold secrets, and are never decoded."""
    return {
        name: _annotation(name, value)
        for name, value in annotations.items()
        if name.startswith(READ_ANNOTATIONS)
    }


def seconds(instant: datetime | None) -> float:
    return instant.timestamp() if instant else 0.0


def _annotation(name: str, value: msgspec.Raw) -> str:
    try:
        return _TEXT.decode(value) or ""
    except (msgspec.DecodeError, UnicodeError) as error:
        raise bad_field(error).under(f"metadata.annotations.{name}") from error


@cache
def _decoder(into: type) -> msgspec.json.Decoder[Any]:
    # Not strict, because YAML reaches us with every scalar as text.
    return msgspec.json.Decoder(into, strict=False)


# It keeps a float as written, so that one out of range is refused under its field's name.
_ANYTHING = msgspec.json.Decoder(float_hook=msgspec.Raw)
_TEXT: msgspec.json.Decoder[str | None] = msgspec.json.Decoder(str | None)
