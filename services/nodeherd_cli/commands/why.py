"""`nodeherd why`."""

import click

from nodeherd.operations.subjects import parse_subject
from nodeherd.operations.why import why
from nodeherd_cli.access import AccessSettings, access_to
from nodeherd_cli.options import output_option
from nodeherd_cli.render.answers import why_table
from nodeherd_cli.render.text import as_json
from nodeherd_cli.settings_command import SettingsCommand


@click.command(
    "why",
    cls=SettingsCommand,
    section=AccessSettings,
    epilog="""\b
Examples:
  nodeherd why pod/shop/web-7d9c5-x2x4q
  nodeherd why node/ip-10-0-3-17.eu-west-1.compute.internal
  nodeherd why deployment/shop/web
  nodeherd why group/general
  nodeherd why web""",
)
@click.argument("subject", metavar="[KIND/][NAMESPACE/]NAME")
@output_option
def command(subject: str, output: str, settings: AccessSettings) -> None:
    """Say why a pod waits, or why a node stays or was removed, and what would change that.

    KIND is pod, node, group, deployment, statefulset, daemonset, replicaset or job. The kind and
    the namespace may be left out where only one thing has that name.
    """
    parse_subject(subject)
    with access_to(settings) as access:
        answer = why(access.installation, subject)
        now = access.installation.clock()
    click.echo(as_json(answer) if output == "json" else why_table(answer, now))
