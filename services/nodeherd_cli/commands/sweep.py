"""`nodeherd sweep`: one pass of the janitor."""

import click
import msgspec

from nodeherd.model.errors import Refused
from nodeherd.model.setting import Section
from nodeherd.runtime.settings import KubeSettings, OwnNamespace
from nodeherd_cli.render.sweep_table import sweep_table
from nodeherd_cli.settings_command import SettingsCommand
from nodeherd_janitor.settings import ResqueSettings
from nodeherd_janitor.sweep import janitors_for


class SweepSettings(Section, frozen=True):
    """Pauses"""

    resque: ResqueSettings = ResqueSettings()
    kube: KubeSettings = KubeSettings()
    namespace: OwnNamespace = "kube-system"


@click.command(
    "sweep",
    cls=SettingsCommand,
    section=SweepSettings,
    epilog="""\b
Examples:
  nodeherd sweep --resque-url redis://redis:6379/0 --dry-run
  nodeherd sweep --resque-url redis://redis --pod-namespace shop --pod-selector role=worker""",
)
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
def command(output: str, settings: SweepSettings) -> None:
    """Purge dead Resque workers and dirty exits, and put their jobs back."""
    janitors = janitors_for(settings.resque, settings.kube, settings.namespace)
    reports = [janitor.sweep() for janitor in janitors]
    if output == "json":
        result = {"dryRun": settings.resque.dry.dry_run, "servers": reports}
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    elif tables := "\n\n".join(filter(None, map(sweep_table, reports))):
        click.echo(tables)
    if stopped := [report.summary for report in reports if report.problem]:
        raise Refused("; ".join(stopped))
