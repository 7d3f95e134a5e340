"""`nodeherd history`."""

import click

from nodeherd.model.durations import positive_duration
from nodeherd.model.history import Kind
from nodeherd.operations.history import history
from nodeherd_cli.access import AccessSettings, access_to
from nodeherd_cli.options import output_option
from nodeherd_cli.render.answers import history_table
from nodeherd_cli.render.text import as_json
from nodeherd_cli.settings_command import SettingsCommand

_ROWS = 50


@click.command(
    "history",
    cls=SettingsCommand,
    section=AccessSettings,
    epilog="""\b
Examples:
  nodeherd history
  nodeherd history --failed --since 1h
  nodeherd history --kind plan --grep general -o json""",
)
@click.option("--kind", type=click.Choice([kind.value for kind in Kind]))
@click.option("--failed", is_flag=True, help="Only what failed.")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Also the plans that only let drains go on. JSON and --grep always have them.",
)
@click.option("--since", type=positive_duration, metavar="DURATION", help="Only this far back.")
@click.option("--grep", default="", metavar="TEXT", help="Only entries that hold this text.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"At most this many. By default {_ROWS} in a table, and all in JSON.",
)
@output_option
def command(
    kind: str | None,
    failed: bool,
    everything: bool,
    since: float | None,
    grep: str,
    limit: int | None,
    output: str,
    settings: AccessSettings,
) -> None:
    """List plans that changed something, actions and failed tasks, newest first."""
    with access_to(settings) as access:
        items = history(
            access.installation,
            limit=limit or (None if output == "json" else _ROWS),
            since=since,
            kind=Kind(kind) if kind else None,
            failed=failed,
            matching=grep,
            routine=everything or bool(grep) or output == "json",
        )
    click.echo(as_json(items) if output == "json" else history_table(items))
    if output == "table" and not limit and len(items) == _ROWS:
        click.echo(f"These are the newest {_ROWS}. For more, give --limit.", err=True)
