"""A recorded plan's input as a file: `replay --export` writes it, and `plan -f` reads it."""

from pathlib import Path

import click
import msgspec

from nodeherd.model.base import Value
from nodeherd.model.errors import BadInput
from nodeherd.model.history import PlanInput
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Record, Records

API_GROUP = "nodeherd"
KIND = "RecordedPlan"
_API_VERSION = f"{API_GROUP}/v1"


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
    shapes = {record.key for record in recorded.records if isinstance(record, Shape)}
    for record in recorded.records:
        if isinstance(record, Pod) and record.shape not in shapes:
            raise BadInput(f"{source}: Pod {record.key}: shape: no Shape has that key")
    return recorded
