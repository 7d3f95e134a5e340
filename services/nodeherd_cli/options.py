"""Options that the operating commands share."""

import click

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
