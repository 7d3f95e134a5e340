"""A recorded plan's input as a file: `replay --export` writes it, and `plan -f` reads it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from nodeherd.model.base import Value
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group
from nodeherd.model.history import PlanInput
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.quantities import LARGEST_AMOUNT, Resources
from nodeherd.model.records import Record, Records
from nodeherd.model.workloads import DaemonSet

API_GROUP = "nodeherd"
KIND = "RecordedPlan"
_API_VERSION = f"{API_GROUP}/v1"
_YEAR_10000 = 253_402_300_800


class _Head(Value, frozen=True, rename="camel"):
    api_version: str


class Recorded(_Head, frozen=True):
    id: str
    input: PlanInput
    records: tuple[Record, ...]


def write_recorded(path: Path, plan_id: str, given: PlanInput, records: Records) -> None:
    document = {
        "apiVersion": _API_VERSION,
        "kind": KIND,
        "id": plan_id,
        "input": given.in_full(),
        "records": list(records),
    }
    try:
        with click.open_file(str(path), "wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")
    except OSError as error:
        raise BadInput(f"--export: {path} cannot be written: {error.strerror}") from error


def read_recorded(raw: bytes | msgspec.Raw, source: str) -> Recorded:
    try:
        if msgspec.json.decode(raw, type=_Head).api_version != _API_VERSION:
            raise BadInput(f"{source}: apiVersion: this release reads only {_API_VERSION}")
        recorded = msgspec.json.decode(raw, type=Recorded, strict=False)
    except msgspec.DecodeError as error:
        raise BadInput(f"{source}: {KIND}: {error}") from error
    if fault := next(_faults(recorded), None):
        raise BadInput(f"{source}: {fault}")
    return recorded


def _faults(recorded: Recorded) -> Iterator[str]:
    if not 0 <= recorded.input.now < _YEAR_10000:
        yield f"input.now: {recorded.input.now} is not a time in seconds since 1970"
    shapes = {record.key for record in recorded.records if isinstance(record, Shape)}
    for record in recorded.records:
        if isinstance(record, Pod):
            if record.shape not in shapes:
                yield f"Pod {record.key}: shape: no Shape has that key"
            continue
        for resource, amount in _amounts(record).items():
            if not 0 <= amount <= LARGEST_AMOUNT:
                yield f"{type(record).__name__} {record.key}: {resource}: {amount} is out of range"


def _amounts(record: Record) -> Resources:
    match record:
        case Shape(requests=amounts) | DaemonSet(shape=Shape(requests=amounts)):
            return amounts
        case Node(allocatable=amounts) | Group(template=NodeTemplate(allocatable=amounts)):
            return amounts
    return {}


@contextmanager
def blaming_edits(source: str) -> Iterator[None]:
    """An export holds the planner's own state, of which `_faults` can check only a part.

    The plan was made once, so if it now fails, the file was changed or is another release's.
    """
    try:
        yield
    except (ArithmeticError, LookupError, ValueError) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise BadInput(
            f"{source}: {KIND}: the planner cannot use its values; was it edited? "
            f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
        ) from error
