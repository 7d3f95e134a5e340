"""`nodeherd cost`."""

import time
from pathlib import Path

import click

from nodeherd.model.policy import Policy
from nodeherd_cli.cluster_input import ClusterSettings, cluster_options, no_garbage_collection, tell
from nodeherd_cli.settings_command import SettingsCommand

_EXAMPLES = """\b
Examples:
  nodeherd cost --catalog aws
  nodeherd cost -f cluster.json --groups groups.yaml --by group
  nodeherd cost --groups groups.yaml --by label:team -o csv > teams.csv
"""


def _view(given: str) -> str:
    view, _, key = (part.strip() for part in given.partition(":"))
    if view.lower() == "label" and key:
        return f"label:{key}"
    if key or view.lower() not in ("namespace", "owner", "group"):
        raise ValueError(f"{given!r} is not namespace, owner, group or label:KEY")
    return view.lower()


@click.command("cost", cls=SettingsCommand, section=ClusterSettings, epilog=_EXAMPLES)
@cluster_options
@click.option(
    "--catalog",
    metavar="FILE|aws",
    help="Prices by instance type, for the groups that have none. Otherwise those are estimated.",
)
@click.option(
    "--by",
    type=_view,
    default="namespace",
    show_default=True,
    metavar="namespace|owner|group|label:KEY",
    help="What to add up by. KEY is a label of the pods.",
)
@click.option("-o", "--output", type=click.Choice(["table", "json", "csv"]), default="table")
def command(
    settings: ClusterSettings,
    files: tuple[Path, ...],
    groups: Path | None,
    catalog: str | None,
    by: str,
    output: str,
) -> None:
    """Show who spends what the nodes cost now. Changes nothing."""
    # Imported late, so that `--help` and a mistyped flag are answered at once.
    from nodeherd_cli.render.cost import CostReport
    from nodeherd_cli.snapshots.gather import Sources, gather
    from nodeherd_cli.snapshots.priced import load_catalog, priced_situation

    types = None if catalog is None else load_catalog(catalog, [*files, groups])
    with no_garbage_collection():
        sources = Sources(files, groups, (), settings, for_a_plan=False)
        reading = gather(sources, time.time())
        report = CostReport(priced_situation(reading, types, Policy()), by)
    forms = {"table": report.as_table, "json": report.as_json, "csv": report.as_csv}
    click.echo(forms[output]())
    tell(reading.notes, [*reading.warnings, *report.warnings])
