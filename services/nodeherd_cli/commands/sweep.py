"""`nodeherd sweep`: one pass of the janitor."""

import click

from nodeherd.model.errors import Refused
from nodeherd.model.setting import Section
from nodeherd.runtime.settings import DryRun, KubeSettings, OwnNamespace
from nodeherd_cli.options import output_option
from nodeherd_cli.render.sweep_table import sweep_table
from nodeherd_cli.render.text import as_json
from nodeherd_cli.settings_command import SettingsCommand
from nodeherd_janitor.settings import ResqueSettings
from nodeherd_janitor.sweep import janitors_for


class SweepSettings(Section, frozen=True):
    """Pauses"""

    resque: ResqueSettings = ResqueSettings()
    dry: DryRun = DryRun()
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
@output_option
def command(output: str, settings: SweepSettings) -> None:
    """Purge dead Resque workers and dirty exits, and put their jobs back."""
    dry_run = settings.dry.dry_run
    janitors = janitors_for(settings.resque, settings.kube, settings.namespace, dry_run)
    reports = [janitor.sweep() for janitor in janitors]
    if output == "json":
        click.echo(as_json({"dryRun": dry_run, "servers": reports}))
    elif tables := "\n\n".join(filter(None, map(sweep_table, reports))):
        click.echo(tables)
    if stopped := [report.summary for report in reports if report.problem]:
        raise Refused("; ".join(stopped))
