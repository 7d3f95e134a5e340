"""Wording that the planner's messages and the commands' output share."""

from collections.abc import Iterable


def some(names: Iterable[str], most: int = 3) -> str:
    """Such as `a, b, c and 2 more`."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
