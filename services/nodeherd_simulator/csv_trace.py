"""Reads a trace from CSV, as a program writes it or a spreadsheet saves it."""

import math
import re
import reprlib
from datetime import UTC, datetime
from functools import lru_cache

from nodeherd.csv_files import BadCell, CsvFile, CsvLayout
from nodeherd.model.keys import AUTOSCALER
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.quantities import CPU, GPU, MEMORY, parse_quantity
from nodeherd_simulator.trace import LATEST_TIME, Trace, TracePod

COLUMNS = ("pod", "owner", "kind", "cpu", "memory", "gpu", "start", "end")
MAX_ROWS = 1_000_000

# A CSV file has no date, so its second 0 is midnight before a Monday.
_BEGINS_AT = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_NUMERIC = ("cpu", "memory", "gpu", "start", "end")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+[A-Za-z]*")
_DECIMAL_COMMA = re.compile(r"\d+,\d+([A-Za-z]*|[eE][+-]\d+)")
_NOT_EVICTABLE = {AUTOSCALER + "safe-to-evict": "false"}


def read_csv(text: str, source: str) -> Trace:
    """Raises BadInput, with one problem for each of the first bad rows."""
    neither = "is neither what `nodeherd record` writes, nor a CSV file with the header"
    file = CsvFile(text, source, CsvLayout("a trace", COLUMNS, MAX_ROWS, neither))
    line_of: dict[str, int] = {}

    def convert(row: dict[str, str], line: int) -> TracePod:
        if file.delimiter == ";":
            row |= {column: _with_decimal_point(column, row[column]) for column in _NUMERIC}
        pod = _pod(row)
        if (first := line_of.setdefault(pod.name, line)) != line:
            raise BadCell("pod", f"{reprlib.repr(pod.name)} is also on line {first}")
        return pod

    pods = file.read(convert)
    times = (time for pod in pods for time in (pod.start, pod.end) if time != math.inf)
    # By name, so that the order of the rows changes nothing.
    return Trace(sorted(pods, key=lambda pod: pod.name), _BEGINS_AT, max(times, default=0.0))


def _with_decimal_point(column: str, text: str) -> str:
    """Where semicolons part the cells, a comma is often decimal and a point groups thousands."""
    if _GROUPED.fullmatch(text):
        problem = "may have a decimal or a thousands separator: drop it, or add a 0"
        raise BadCell(column, f"{reprlib.repr(text)} {problem}")
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


def _pod(row: dict[str, str]) -> TracePod:
    if not row["pod"]:
        raise BadCell("pod", "is empty")
    if (kind := row["kind"].lower()) not in ("service", "job"):
        raise BadCell("kind", f"{reprlib.repr(row['kind'])} is neither service nor job")
    is_job = kind == "job"
    template, shape = _template(
        row["owner"] or row["pod"], is_job, row["cpu"], row["memory"], row["gpu"]
    )
    start = _seconds("start", row["start"])
    end = _seconds("end", row["end"]) if row["end"] else math.inf
    if end < start:
        raise BadCell("end", f"{row['end']} is before the start, {row['start']}")
    return TracePod(row["pod"], template, shape, start, end, is_job)


@lru_cache(maxsize=4096)
def _template(owner: str, is_job: bool, cpu: str, memory: str, gpu: str) -> tuple[Pod, Shape]:
    if gpu and not (_NUMBER.fullmatch(gpu) and float(gpu).is_integer()):
        raise BadCell("gpu", f"{reprlib.repr(gpu)} is not a whole number of GPUs")
    requests = {
        CPU: _quantity("cpu", CPU, cpu),
        MEMORY: _quantity("memory", MEMORY, memory),
        GPU: _quantity("gpu", GPU, gpu or "0"),
    }
    requests = {resource: amount for resource, amount in requests.items() if amount}
    shape = Shape(labels={"app": owner}, requests=requests).keyed()
    template = Pod(
        f"default/{owner}",
        "",
        shape.key,
        owner=Owner("Job" if is_job else "ReplicaSet", owner),
        grace_period=0,
        annotations=_NOT_EVICTABLE if is_job else {},
    )
    return template, shape


def _quantity(column: str, resource: str, text: str) -> int:
    try:
        return parse_quantity(resource, text)
    except ValueError as error:
        raise BadCell(column, f"{error}{_advice(text)}") from error


def _seconds(column: str, text: str) -> float:
    if not _NUMBER.fullmatch(text):
        problem = "is not a number of seconds from the trace's start, such as 3600"
        raise BadCell(column, f"{reprlib.repr(text)} {problem}{_advice(text)}")
    if float(text) > LATEST_TIME:
        problem = f"is above the limit of {LATEST_TIME:,} seconds from the trace's start"
        raise BadCell(column, f"{reprlib.repr(text)} {problem}")
    return float(text)


def _advice(text: str) -> str:
    has_separator = re.search(r"\d[,'\s]\d", text)
    return "; write a decimal point, and no thousands separator" if has_separator else ""
