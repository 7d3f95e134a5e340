"""`nodeherd demo`."""

import shlex
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import click
from rich.console import Console

from nodeherd.runtime.logs import configure_logs
from nodeherd.runtime.processes import until_stopped
from nodeherd.runtime.settings import LogSettings
from nodeherd_cli.demo.board import Board
from nodeherd_cli.demo.stage import Stage, StoryFailed
from nodeherd_cli.demo.story import BOOT_TIME, play
from nodeherd_lab.default_groups import DEFAULT_GROUPS
from nodeherd_lab.lab import Lab

_LOG_LINES_SHOWN = 20


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave everything running afterwards, until Ctrl-C.")
def command(keep: bool) -> None:
    """Watch nodeherd look after a local cluster. Needs no Docker, root or cloud account."""
    configure_logs(LogSettings(), "demo")
    console = Console(highlight=False, markup=False)
    came_true = False
    with until_stopped(), ExitStack() as stack:
        console.print("Starting a real Kubernetes control plane and Redis, with a simulated AWS.")
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeherd-demo-")))
        lab = stack.enter_context(Lab(directory, DEFAULT_GROUPS, BOOT_TIME))
        stage = stack.enter_context(closing(Stage(lab, console, Board(lab, DEFAULT_GROUPS))))
        try:
            play(stage)
        except StoryFailed:
            log = (directory / "nodeherd.log").read_text().splitlines()
            click.echo("\n".join(log[-_LOG_LINES_SHOWN:]), err=True)
            raise
        came_true = True
        console.print("\nEvery step came true.", style="bold green")
        if keep:
            _stay(stage)
    if not came_true:
        raise click.Abort


def _stay(stage: Stage) -> None:
    env = shlex.quote(str(stage.lab.directory.env_file))
    click.echo(f"To use the cluster from another terminal:\n\n  set -a; . {env}; set +a\n")
    click.echo("Ctrl-C stops it.")
    while True:
        time.sleep(1)
        stage.lab.check()
