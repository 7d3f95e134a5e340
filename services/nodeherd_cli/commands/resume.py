"""`nodeherd resume`."""

import click

from nodeherd.model.pause_changes import ResumeWork
from nodeherd.model.pauses import Activity
from nodeherd_cli.access import AccessSettings, access_to
from nodeherd_cli.options import activity_argument, output_option
from nodeherd_cli.pausing import change_and_show
from nodeherd_cli.settings_command import SettingsCommand


@click.command(
    "resume",
    cls=SettingsCommand,
    section=AccessSettings,
    epilog="""\b
Examples:
  nodeherd resume
  nodeherd resume scale-down
  nodeherd resume --group gpu""",
)
@activity_argument
@click.option("--group", default="", help="Only the pauses of this node group.")
@output_option
def command(activity: Activity | None, group: str, output: str, settings: AccessSettings) -> None:
    """Lift every pause, or those of one kind of work or one group.

    A pause that is wider than what you name stays, and is listed.
    """
    with access_to(settings) as access:
        change_and_show(access, ResumeWork(activity, group), output)
