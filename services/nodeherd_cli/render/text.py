"""Small pieces of output."""

import msgspec

HOURS_A_MONTH = 730


def as_json(answer: object) -> str:
    return msgspec.json.format(msgspec.json.encode(answer)).decode()


def plain(text: str) -> str:
    """Names come from the cluster, and must not move a terminal's cursor or break a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def abridged(text: str) -> str:
    """A message may quote a value of any length. Its two ends say where, and what is wrong."""
    return text if len(text) <= 1000 else f"{text[:500]} ... {text[-300:]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def about(estimated: bool) -> str:
    """Goes before a sum."""
    return "about " if estimated else ""


def hourly(per_hour: float) -> str:
    return f"${per_hour:,.3f}"


def monthly(per_hour: float) -> str:
    return f"${per_hour * HOURS_A_MONTH:,.0f}"


def on_recommended(saving: float | None) -> str:
    """Empty if they would save nothing."""
    settings = "The settings in docs/recommended.yaml"
    if saving is None:
        return f"{settings} may save more. Give that file to `nodeherd plan --config` to see."
    amount = f"{hourly(saving)} an hour, {monthly(saving)} a month"
    return f"{settings} would save a further {amount}." if saving else ""
