"""`nodeherd advise`."""

import time
from pathlib import Path

import click

from nodeherd.model.durations import parse_duration
from nodeherd.model.errors import BadInput
from nodeherd_cli.cluster_input import (
    PlanSettings,
    add_option,
    cluster_options,
    no_garbage_collection,
    tell,
)
from nodeherd_cli.options import FILE, duration_option
from nodeherd_cli.settings_command import SettingsCommand

_EXAMPLES = """\b
Examples:
  nodeherd advise --catalog aws
  nodeherd advise -f cluster.json --groups groups.yaml --catalog types.csv -o json
  nodeherd advise --trace week.jsonl --groups groups.yaml --catalog aws -o groups > advised.yaml
"""


def _problems(
    trace: Path | None, at: float | None, groups: Path | None, add: tuple[Path, ...], **_: object
) -> list[str]:
    if trace is None:
        return [] if at is None else ["--at goes with --trace"]
    return ["--trace needs --groups"] * (groups is None) + [
        "with --trace, give workloads to -f, and not to --add"
    ] * bool(add)


@click.command(
    "advise", cls=SettingsCommand, section=PlanSettings, check=_problems, epilog=_EXAMPLES
)
@click.option(
    "--catalog",
    required=True,
    metavar="FILE|aws",
    help="Instance types and their prices: a CSV file, or `aws` to read those of your region.",
)
@cluster_options
@add_option
@click.option(
    "--trace",
    type=FILE,
    metavar="FILE",
    help="Take the pods from a trace, as `nodeherd simulate` does, and not from a cluster.",
)
@duration_option("--at", "at", parse_duration, "The moment of the trace. By default, its average.")
@click.option(
    "--max-groups",
    type=click.IntRange(0, 10),
    default=3,
    show_default=True,
    metavar="N",
    help="The most groups to add.",
)
@click.option(
    "--allow",
    type=click.Choice(["arm", "burstable", "other-gpus", "spot"]),
    multiple=True,
    help="Let new groups differ from today's in this way. May be repeated.",
)
@click.option(
    "--exclude",
    multiple=True,
    metavar="PATTERN",
    help="Instance types to leave out, such as '*.metal*'. May be repeated.",
)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "groups", "eksctl"]),
    default="table",
    help="`groups` is a groups file with today's groups and the new ones.",
)
def command(
    settings: PlanSettings,
    catalog: str,
    files: tuple[Path, ...],
    groups: Path | None,
    add: tuple[Path, ...],
    trace: Path | None,
    at: float | None,
    max_groups: int,
    allow: tuple[str, ...],
    exclude: tuple[str, ...],
    output: str,
) -> None:
    """Name the few node groups that would save the most. Changes nothing."""
    # Imported late, so that `--help` and a mistyped flag are answered at once.
    from nodeherd_cli.render.advice import render_advice, warnings_of
    from nodeherd_cli.snapshots.gather import Sources, gather
    from nodeherd_cli.snapshots.moments import read_moment
    from nodeherd_cli.snapshots.priced import load_catalog, priced_situation
    from nodeherd_planner.decide.group_advice import AdviceRequest, Freedom, advise

    types = load_catalog(catalog, [*files, groups, *add, trace])
    with no_garbage_collection():
        if trace and groups:
            reading, shapes = read_moment(trace, groups, files, at)
        else:
            sources = Sources(files, groups, add, settings.cluster)
            reading, shapes = gather(sources, time.time()), []
            if inherited := reading.inherited_flags:
                settings = click.get_current_context().meta["load settings"](inherited=inherited)
        situation = priced_situation(reading, types, settings.policy)
    if not any(state.template for state in situation.fleet.groups.values()):
        raise BadInput("new groups are modelled on today's: give --groups one that has a template")
    freedoms = frozenset(map(Freedom, allow))
    advice = advise(situation, AdviceRequest(types, max_groups, freedoms, exclude, shapes))
    click.echo(render_advice(advice, output))
    tell(reading.notes, [*reading.warnings, *warnings_of(advice, output)])
