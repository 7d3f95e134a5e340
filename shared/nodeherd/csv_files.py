"""Reads the rows of a CSV file, as a program writes it or a spreadsheet saves it."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from nodeherd.model.errors import BadInput

T = TypeVar("T")

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_PROBLEMS_SHOWN = 10


class BadCell(Exception):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(f"column {column}: {problem}")


@dataclass(frozen=True)
class CsvLayout:
    # Such as "a trace".
    what: str
    columns: tuple[str, ...]
    most_rows: int
    # What a file is said to be if it has none of the columns. The header follows.
    if_unrecognised: str = "is not a CSV file with the header"
    optional: tuple[str, ...] = ()


class CsvFile:
    def __init__(self, text: str, source: str, layout: CsvLayout) -> None:
        if not text.strip():
            raise BadInput(f"{source}: is empty")
        self._text, self._source, self._layout = text, source, layout
        self.delimiter, self._header_line, self._header = _find_header(text, source, layout)

    def read(self, convert: Callable[[dict[str, str], int], T]) -> list[T]:
        """`convert` takes a row by column, and its line. It may raise BadCell.

        Raises BadInput, with one problem for each of the first bad rows.
        """
        layout, source = self._layout, self._source
        found: list[T] = []
        problems: list[str] = []
        for line, cells in _rows(self._text, self.delimiter, source):
            if line <= self._header_line:
                continue
            if len(found) >= layout.most_rows:
                limit = f"{layout.what} is limited to {layout.most_rows:,} rows"
                raise BadInput(f"{source}: line {line}: {limit}")
            try:
                found.append(convert(self._by_column(cells), line))
            except BadCell as error:
                problems.append(f"{source}: line {line}, {error}")
                if len(problems) == _PROBLEMS_SHOWN:
                    break
        if problems:
            raise BadInput(*problems)
        return found

    def _by_column(self, cells: list[str]) -> dict[str, str]:
        header = self._header
        row = dict(zip(header, cells, strict=False))
        missing = [name for name in header if name in self._layout.columns and name not in row]
        if missing or any(cells[len(header) :]):
            problem = f"the row has {len(cells)} cells, and the header {len(header)}"
            raise BadCell(missing[0] if missing else str(len(header) + 1), problem)
        return row


def _rows(text: str, delimiter: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with the line that it begins on."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{source}: line {line}: is not CSV: {error}") from error


def _find_header(text: str, source: str, layout: CsvLayout) -> tuple[str, int, list[str]]:
    """The delimiter and the row that show the most of our columns. A title may stand above it."""
    columns = layout.columns
    candidates = (
        (delimiter, line, ["_".join(cell.lower().split()) for cell in cells])
        for delimiter in _DELIMITERS
        for line, cells in islice(_rows(text[: 2**16], delimiter, source), _LINES_ABOVE_HEADER)
    )
    delimiter, line, header = max(
        candidates, key=lambda found: len(set(found[2]) & set(columns)), default=(",", 1, [])
    )
    missing = [name for name in columns if name not in header]
    if len(missing) == len(columns):
        raise BadInput(f"{source}: {layout.if_unrecognised} {','.join(columns)}")
    if missing:
        raise BadInput(f"{source}: line {line}: the header has no column {', '.join(missing)}")
    if repeated := [name for name in columns + layout.optional if header.count(name) > 1]:
        raise BadInput(f"{source}: line {line}: the header has the column {repeated[0]} twice")
    return delimiter, line, header
