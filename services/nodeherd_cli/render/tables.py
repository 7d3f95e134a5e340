"""Tables for a terminal or a pipe. A cell is always text, never markup."""

import io
import shutil
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nodeherd_cli.render.text import plain

# In a pipe nothing wraps, so that a row is a line for `grep`.
_PIPE_WIDTH = 10_000

# A cell of several lines is a list.
Cell = str | list[str]


def table(heads: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    grid = Table(box=None, pad_edge=False)
    for head in heads:
        grid.add_column(_text(head), overflow="fold", min_width=len(head))
    for row in rows:
        grid.add_row(*(_text(cell) for cell in row))
    return _printed(grid)


def paragraph(text: str) -> str:
    return _printed(_text(text))


def _text(cell: Cell) -> Text:
    return Text("\n".join(map(plain, [cell] if isinstance(cell, str) else cell)))


def _printed(content: Table | Text) -> str:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH
    output = io.StringIO()
    Console(file=output, width=width, color_system=None, force_terminal=False).print(content)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
