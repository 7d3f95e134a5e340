"""`nodeherd pause`."""

import time

import click

from nodeherd.model.durations import positive_duration
from nodeherd.model.pauses import Activity
from nodeherd.operations.pauses import pausing
from nodeherd_cli.access import AccessSettings, access_to, who_asks
from nodeherd_cli.options import activity_argument, output_option
from nodeherd_cli.pausing import change_and_show
from nodeherd_cli.settings_command import SettingsCommand


@click.command(
    "pause",
    cls=SettingsCommand,
    section=AccessSettings,
    epilog="""\b
Examples:
  nodeherd pause
  nodeherd pause scale-down --reason "sale starts at noon" --for 6h
  nodeherd pause --group gpu""",
)
@activity_argument
@click.option("--group", default="", help="Only this node group.")
@click.option("--reason", default="", help="Shown wherever the pause holds something back.")
@click.option(
    "--for",
    "lasting",
    type=positive_duration,
    metavar="DURATION",
    help="How long it lasts. Without it, until `nodeherd resume`.",
)
@output_option
def command(
    activity: Activity | None,
    group: str,
    reason: str,
    lasting: float | None,
    output: str,
    settings: AccessSettings,
) -> None:
    """Stop everything, one kind of work, or one group. It works with Redis down.

    A drain stops before its next eviction, and its node is put back in service.
    """
    change = pausing(
        activity, group, by=who_asks(), now=time.time(), reason=reason, lasting=lasting
    )
    with access_to(settings) as access:
        change_and_show(access, change, output)
