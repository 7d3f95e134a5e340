"""Keeps records under headings, and no heading that is empty."""

from typing import TypeVar

from nodeherd.model.records import Record

H = TypeVar("H")
R = TypeVar("R", bound=Record)


def file_record(index: dict[H, dict[str, R]], heading: H, record: R, sign: int) -> None:
    """A negative sign takes it out."""
    if sign > 0:
        index.setdefault(heading, {})[record.key] = record
        return
    del index[heading][record.key]
    if not index[heading]:
        del index[heading]
