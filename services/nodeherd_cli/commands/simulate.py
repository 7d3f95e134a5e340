"""`nodeherd simulate`."""

import gc
import shlex
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import click
from msgspec.structs import replace

from nodeherd.files import check_standard_input, name_of
from nodeherd.model.durations import format_duration, parse_duration, positive_duration
from nodeherd.model.errors import BadInput
from nodeherd.model.policy import Policy
from nodeherd.model.policy.buffers import BufferPolicy
from nodeherd.model.setting import Section, duration
from nodeherd_cli.cluster_input import tell
from nodeherd_cli.options import FILE, duration_option, open_to_write
from nodeherd_cli.render.text import plain
from nodeherd_cli.settings_command import SettingsCommand, given_flags

if TYPE_CHECKING:
    from nodeherd_simulator.figures import Figures
    from nodeherd_simulator.run import Scenario

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_PROGRESS_EVERY = 10.0
_KEEP_SPARE_ROOM = BufferPolicy(capacity_buffer_pod_injection_enabled=True)

_EXAMPLES = """\b
Examples:
  nodeherd simulate --trace week.jsonl --groups groups.yaml
  nodeherd simulate --trace pods.csv --groups groups.yaml -f daemonsets.yaml --for 48h -o json
  nodeherd simulate --trace week.jsonl --groups groups.yaml --compare=--replace-with-cheaper
"""


class SimulateSettings(Section, frozen=True):
    """Simulated machines"""

    boot_time: Annotated[float, duration("From a machine's launch until its node is Ready.")] = 120
    policy: Policy = Policy()


class _Variant(NamedTuple):
    flags: str
    settings: SimulateSettings
    # In place of the first run's.
    groups: Path | None


class _SimulateCommand(SettingsCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The value of `--compare` looks like a flag, and would be taken for one."""
        words = iter(args)
        joined = [f"{word}={next(words, '')}" if word == "--compare" else word for word in words]
        return super().parse_args(ctx, joined)


@click.command("simulate", cls=_SimulateCommand, section=SimulateSettings, epilog=_EXAMPLES)
@click.option(
    "--trace",
    type=FILE,
    required=True,
    metavar="FILE",
    help="What `nodeherd record` wrote, or CSV with the columns "
    "pod,owner,kind,cpu,memory,gpu,start,end. It may be compressed.",
)
@click.option("--groups", type=FILE, required=True, metavar="FILE", help="The node groups.")
@click.option(
    "-f",
    "--filename",
    "files",
    type=FILE,
    multiple=True,
    metavar="FILE",
    help="Objects that last throughout, such as DaemonSets and budgets. May be repeated.",
)
@duration_option("--from", "start", parse_duration, "Where in the trace to begin. [default: 0s]")
@duration_option("--for", "length", positive_duration, "By default, until the trace's last event.")
@click.option(
    "--compare",
    multiple=True,
    metavar="'FLAGS'",
    help="Run again with these settings or --groups added, and show the results side by side. "
    "May be repeated.",
)
@click.option(
    "--timeline",
    type=FILE,
    metavar="FILE",
    help="Write a line of JSON for each machine, and for each stay of a pod on one.",
)
@click.option("-o", "--output", type=click.Choice(["table", "json", "html"]), default="table")
def command(
    settings: SimulateSettings,
    trace: Path,
    groups: Path,
    files: tuple[Path, ...],
    start: float | None,
    length: float | None,
    compare: tuple[str, ...],
    timeline: Path | None,
    output: str,
) -> None:
    """Play a trace through the planner, and show the bill. Touches no cluster and no cloud."""
    variants = [_Variant("", settings, None), *map(_with_flags, compare)]
    inputs = [trace, groups, *files, *(one.groups for one in variants if one.groups)]
    check_standard_input(*inputs)
    if timeline and timeline.resolve() in (path.resolve() for path in inputs):
        raise BadInput(f"--timeline: {timeline} is an input, and would be overwritten")
    # Imported late, so that `--help` and a mistyped flag are answered at once.
    from nodeherd.groups_file import read_groups
    from nodeherd_cli.render import simulation
    from nodeherd_cli.snapshots.lasting import add_lasting_objects
    from nodeherd_simulator.scenario import make_scenario, read_trace, regrouped, without_buffers

    node_groups, played = read_groups(groups), read_trace(trace)
    add_lasting_objects(played, files)
    scenario = make_scenario(played, node_groups, name_of(groups), start or 0.0, length)
    scenarios = [
        regrouped(scenario, read_groups(one.groups), name_of(one.groups))
        if one.groups
        else scenario
        for one in variants
    ]
    if unbuffered := without_buffers(scenario):
        variants.append(_Variant(simulation.WITHOUT_BUFFERS, settings, None))
        scenarios.append(unbuffered)
    tell((), played.warnings)
    with ExitStack() as stack:
        file = timeline and stack.enter_context(open_to_write(timeline, "--timeline", "wb"))
        runs = _play_all(scenarios, variants)
        if file:
            file.writelines(simulation.timeline_lines(runs[0][1].timeline))
    report = simulation.Report(scenario, runs)
    if output == "html":
        from nodeherd_cli.render.simulation_page import simulation_page

        click.echo(simulation_page(report))
    else:
        click.echo(report.as_json() if output == "json" else report.as_table())
    tell((), report.warnings)


@click.command(cls=SettingsCommand, section=SimulateSettings, add_help_option=False)
@click.option("--groups", type=FILE)
def _settings_alone(settings: SimulateSettings, groups: Path | None) -> _Variant:
    return _Variant("", settings, groups)


def _with_flags(flags: str) -> _Variant:
    """As if they stood at the end of the command line."""
    try:
        if not (words := shlex.split(flags)):
            raise BadInput("expected settings, such as '--replace-with-cheaper'")
        with _settings_alone.make_context("--compare", [*given_flags(), *words]) as context:
            variant: _Variant = _settings_alone.invoke(context)
        return variant._replace(flags=flags)
    except (BadInput, ValueError) as error:
        problems = str(error).splitlines()
        raise BadInput(*(f"--compare {flags!r}: {problem}" for problem in problems)) from error


def _play_all(scenarios: list["Scenario"], variants: list[_Variant]) -> list[tuple[str, "Figures"]]:
    from nodeherd_simulator.figures import Figures
    from nodeherd_simulator.run import own_store, play

    # A large cluster is many objects and little garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    runs = []
    progress = _Progress(scenarios[0].end - scenarios[0].start)
    with own_store() as store:
        for scenario, (flags, settings, _) in zip(scenarios, variants, strict=True):
            progress.label = flags and f" with {plain(flags)}"
            # Like `plan`, it counts the buffers of its input with no flag.
            policy = replace(settings.policy, buffers=_KEEP_SPARE_ROOM)
            played = play(scenario, policy, settings.boot_time, store, progress.show)
            runs.append((flags, Figures(scenario, played)))
    return runs


class _Progress:
    """A short run says nothing."""

    def __init__(self, length: float) -> None:
        self.label = ""
        self._length = length
        self._due_at = time.monotonic() + _PROGRESS_EVERY

    def show(self, share: float) -> None:
        if time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + _PROGRESS_EVERY
            done, whole = (format_duration(part * self._length) for part in (max(share, 0), 1))
            click.echo(f"Simulated {done} of {whole} ({max(share, 0):.0%}){self.label}", err=True)
