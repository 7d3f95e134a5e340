"""`nodeherd status`."""

import sys
import time

import click

from nodeherd.model.errors import Refused, Unavailable
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.operations.status import status
from nodeherd.runtime.processes import until_stopped
from nodeherd_cli.access import OUT_OF_REACH, Access, AccessSettings, access_to
from nodeherd_cli.options import output_option
from nodeherd_cli.render.status_table import status_table
from nodeherd_cli.render.text import as_json, plain
from nodeherd_cli.settings_command import SettingsCommand

_WATCH_EVERY = 2.0


@click.command(
    "status",
    cls=SettingsCommand,
    section=AccessSettings,
    epilog="""\b
Examples:
  nodeherd status
  nodeherd status --watch --context prod
  nodeherd status -o json | jq .cost""",
)
@click.option("-w", "--watch", is_flag=True, help="Show it again every two seconds, until Ctrl-C.")
@output_option
def command(watch: bool, output: str, settings: AccessSettings) -> None:
    """Show groups, cost, pending pods, work under way, and how each service is doing."""
    with access_to(settings) as access:
        text = _read(access, output)
        if not watch:
            click.echo(text)
            return
        with until_stopped():
            _watch(access, text, output)


def _watch(access: Access, text: str, output: str) -> None:
    while True:
        if output == "table" and sys.stdout.isatty():
            click.clear()
        click.echo(f"{text}\n")
        time.sleep(_WATCH_EVERY)
        try:
            text = _read(access, output)
        except (Refused, Unavailable) as error:
            # An outage is when people watch.
            problem = plain(f"nodeherd: {error}")
            text = problem if output == "table" else as_json({"error": str(error)})
            access.reconnect()


def _read(access: Access, output: str) -> str:
    installation = access.installation
    try:
        pauses = access.cluster.config(PAUSES_CONFIG)
    except OUT_OF_REACH:
        pauses = None
    found = status(installation, pauses)
    return as_json(found) if output == "json" else status_table(found)
