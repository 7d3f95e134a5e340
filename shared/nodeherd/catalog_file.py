"""The catalog file: instance types and their prices, as CSV."""

import re
import reprlib
from pathlib import Path

from nodeherd.csv_files import BadCell, CsvFile, CsvLayout
from nodeherd.files import name_of, read_text
from nodeherd.groups_file import MAX_FILE_BYTES, MAX_PRICE
from nodeherd.model.catalog import Catalog, InstanceType, gpu_model_of
from nodeherd.model.errors import BadInput
from nodeherd.model.quantities import CPU, GPU, MEMORY, PODS, Resources

_PRICE, _SPOT_PRICE = "price_per_hour", "spot_price_per_hour"
_CPU, _MEMORY = "allocatable_millicpu", "allocatable_memory_mib"
LAYOUT = CsvLayout(
    "a catalog",
    ("type", "arch", "gpus", "gpu_name", _CPU, _MEMORY, "max_pods", _PRICE),
    most_rows=10_000,
    optional=("category", "vcpus", "memory_mib", _SPOT_PRICE),
)

_MIB = 2**20
_LONGEST_LABEL = 63
_ARCHITECTURES = {"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64", "aarch64": "arm64"}
_WHOLE = re.compile(r"(\d{1,9})([.,]0+)?", re.ASCII)
# As in 16,384 or 16'384. With one point or comma, that may also be a decimal mark.
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'\s\u2019]\d{3}){1,2}")
_DECIMAL = re.compile(r"(\d{1,9}(?:[.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_DOLLARS = re.compile(r"^(US\$|\$|USD)\s*|\s*(\$|USD)$")
_NO_VALUE = ("", "-", "n/a", "#n/a", "na", "none", "null")


def read_catalog(path: Path) -> Catalog:
    """Raises BadInput, with one problem for each of the first bad rows."""
    source = name_of(path)
    file = CsvFile(read_text(path, MAX_FILE_BYTES), source, LAYOUT)
    decimal_marks = set().union(*file.read(lambda row, _: _sure_decimal_marks(row)))
    if file.delimiter == ",":
        decimal_marks = decimal_marks or {"."}
    first: dict[str, tuple[int, InstanceType]] = {}

    def convert(row: dict[str, str], line: int) -> InstanceType:
        found = _instance_type(row, decimal_marks)
        earlier_line, earlier = first.setdefault(found.name, (line, found))
        if earlier != found:
            problem = f"{reprlib.repr(found.name)} is also on line {earlier_line}, and differs"
            raise BadCell("type", problem)
        return found

    types = {one.name: one for one in sorted(file.read(convert), key=lambda one: one.name)}
    priced = {name: one for name, one in types.items() if one.price_per_hour}
    if not priced:
        raise BadInput(f"{source}: has no instance type with a price")
    if unpriced := sorted(types.keys() - priced.keys()):
        left_out = f"{len(unpriced):,}, such as {unpriced[0]}"
        return Catalog(priced, (f"{source}: types with no price are left out ({left_out}).",))
    return Catalog(priced)


def _instance_type(row: dict[str, str], decimal_marks: set[str]) -> InstanceType:
    name = row["type"].lower()
    if not 0 < len(name) <= _LONGEST_LABEL:
        raise BadCell("type", f"must have 1 to {_LONGEST_LABEL} characters")
    if (architecture := _ARCHITECTURES.get(row["arch"].lower())) is None:
        raise BadCell("arch", f"{reprlib.repr(row['arch'])} is neither amd64 nor arm64")
    gpu_model = gpu_model_of(_text(row, "gpu_name"))
    allocatable = {
        CPU: _whole(row, _CPU),
        MEMORY: _whole(row, _MEMORY) * _MIB,
        PODS: _whole(row, "max_pods"),
    }
    if _text(row, "gpus") and (gpus := _whole(row, "gpus")):
        allocatable["amd.com/gpu" if gpu_model.startswith("radeon") else GPU] = gpus
        if not gpu_model:
            raise BadCell("gpu_name", "is empty, though the type has GPUs")
    category = _text(row, "category").lower()
    return InstanceType(
        name,
        architecture,
        allocatable,
        _price(row, _PRICE, decimal_marks),
        _capacity(row, allocatable),
        gpu_model,
        category == "t" if category else bool(re.match(r"t\d", name)),
        _price(row, _SPOT_PRICE, decimal_marks) or None,
    )


def _capacity(row: dict[str, str], allocatable: Resources) -> Resources:
    if not (_text(row, "vcpus") and _text(row, "memory_mib")):
        return {}
    size = {CPU: _whole(row, "vcpus") * 1000, MEMORY: _whole(row, "memory_mib") * _MIB}
    for resource, column, whole in ((CPU, _CPU, "vcpus"), (MEMORY, _MEMORY, "memory_mib")):
        if allocatable[resource] > size[resource]:
            raise BadCell(column, f"{row[column]} is more than the {row[whole]} of {whole}")
    return allocatable | size


def _text(row: dict[str, str], column: str) -> str:
    text = row.get(column, "")
    return "" if text.lower() in _NO_VALUE else text


def _whole(row: dict[str, str], column: str) -> int:
    text = row[column]
    plain, grouped = _WHOLE.fullmatch(text), _GROUPED.fullmatch(text)
    if plain and grouped:
        raise _ambiguous(column, text, "drop it")
    if plain:
        return int(plain[1])
    if grouped:
        return int(re.sub(r"\D", "", text))
    raise BadCell(column, f"{reprlib.repr(text)} is not a whole number, such as 3920")


def _price(row: dict[str, str], column: str, decimal_marks: set[str]) -> float:
    """0 if there is none."""
    if not (text := _DOLLARS.sub("", _text(row, column))):
        return 0.0
    if not _DECIMAL.fullmatch(text) or (price := float(text.replace(",", "."))) > MAX_PRICE:
        raise BadCell(column, f"{reprlib.repr(row[column])} is not a price such as 0.192")
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1][0] not in decimal_marks:
        raise _ambiguous(column, text, "drop it, or add a 0")
    return price


def _sure_decimal_marks(row: dict[str, str]) -> set[str]:
    """A price such as 0,0255 shows how to read the file's 1,536."""
    texts = (_DOLLARS.sub("", _text(row, column)) for column in (_PRICE, _SPOT_PRICE))
    sure = (text for text in texts if _DECIMAL.fullmatch(text) and not _GROUPED.fullmatch(text))
    return {mark for text in sure for mark in ".," if mark in text}


def _ambiguous(column: str, text: str, advice: str) -> BadCell:
    problem = f"may have a decimal or a thousands separator: {advice}"
    return BadCell(column, f"{reprlib.repr(text)} {problem}")
