"""`nodeherd lab`."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import click

from nodeherd.groups_file import read_groups
from nodeherd.model.durations import parse_duration
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group
from nodeherd.runtime.logs import configure_logs
from nodeherd.runtime.processes import until_stopped
from nodeherd.runtime.settings import LogSettings
from nodeherd_lab.default_groups import DEFAULT_GROUPS
from nodeherd_lab.hardware import check_groups
from nodeherd_lab.lab import CLOUDS, BadGroups, Lab

_CHECK_INTERVAL = 0.5
_LONGEST_BOOT = 24 * 3600


@click.group("lab")
def command() -> None:
    """A local cluster to try nodeherd on."""


@command.command()
@click.option(
    "--dir",
    "directory",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the lab keeps its logs and, once it is ready, its `env` file.",
)
@click.option(
    "--groups",
    "groups_file",
    metavar="FILE",
    help="A groups file. By default there are three empty groups, with prices.",
)
@click.option(
    "--boot-time",
    default="2s",
    show_default=True,
    metavar="DURATION",
    help="From a machine's launch until its node is Ready.",
)
@click.option(
    "--cloud",
    type=click.Choice(list(CLOUDS)),
    default="aws",
    show_default=True,
    help="The cloud to simulate.",
)
def up(directory: Path, groups_file: str | None, boot_time: str, cloud: str) -> None:
    """Run a real control plane and Redis with a simulated cloud, until Ctrl-C or SIGTERM."""
    problems: list[str] = []
    groups = _groups(groups_file, problems)
    seconds = _boot_time(boot_time, problems)
    if problems:
        raise BadInput(*problems)
    configure_logs(LogSettings(), "lab")
    try:
        with until_stopped(), Lab(directory, groups, seconds, cloud) as lab:
            _announce(lab, groups)
            while True:
                time.sleep(_CHECK_INTERVAL)
                lab.check()
    except BadGroups as error:
        raise BadInput(*(f"{groups_file}: {problem}" for problem in error.problems)) from error


def _groups(path: str | None, problems: list[str]) -> Sequence[Group]:
    if path is None:
        return DEFAULT_GROUPS
    try:
        groups = read_groups(path)
    except BadInput as error:
        problems += error.problems
        return ()
    problems += [f"{path}: {problem}" for problem in check_groups(groups)]
    return groups


def _boot_time(text: str, problems: list[str]) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        problems.append(f"--boot-time: {error}")
        return 0.0
    if not 0 <= seconds <= _LONGEST_BOOT:
        problems.append(f"--boot-time: {text} is not between 0s and 24h")
    return seconds


def _announce(lab: Lab, groups: Sequence[Group]) -> None:
    names = ", ".join(group.key for group in groups) or "none"
    click.echo(
        f"The lab is ready. Groups: {names}. Nodes: {len(lab.datacenter.machines())}.\n"
        "To use it from another terminal:\n\n"
        f"  set -a; . {shlex.quote(str(lab.directory.env_file))}; set +a\n"
        "  nodeherd run all\n\n"
        "Ctrl-C stops it."
    )
