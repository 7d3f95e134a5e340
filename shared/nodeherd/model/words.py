"""Wording that the planner's messages and the commands' output share."""

from collections.abc import Iterable, Sequence


def some(names: Iterable[str], most: int = 3) -> str:
    """Such as `a, b, c and 2 more`."""
    shown = first_few(list(names), most)
    return " ".join([", ".join(shown[:most]), *shown[most:]])


def first_few(lines: Sequence[str], most: int) -> list[str]:
    """The first lines, and then one such as `and 2 more`."""
    return [*lines[:most], f"and {len(lines) - most:,} more"] if len(lines) > most else [*lines]
