"""Options that the operating commands share."""

import click

from nodeherd.model.durations import parse_duration
from nodeherd.model.pauses import Activity

output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table"
)

activity_argument = click.argument(
    "activity",
    type=click.Choice([activity.value for activity in Activity]),
    required=False,
    callback=lambda _context, _parameter, name: name and Activity(name),
)


def positive_duration(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError(f"{text!r} is not longer than 0s")
    return seconds
