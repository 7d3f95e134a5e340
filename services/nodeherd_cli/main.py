"""The entry point: finds a subcommand, and turns errors into exit statuses."""

import importlib
import pkgutil
import sys

import click

from nodeherd.model.errors import BadInput, Conflict, Refused, Unavailable
from nodeherd_cli import commands
from nodeherd_cli.render.text import abridged, plain


class _Subcommands(click.Group):
    """Imports only the subcommand that was asked for, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            for problem in error.problems:
                click.echo(f"nodeherd: {plain(abridged(problem))}", err=True)
            ctx.exit(2)
        except (Conflict, Refused, Unavailable) as error:
            # A server that ended is shown with the end of its log.
            lines = map(plain, f"nodeherd: {error}".split("\n"))
            click.echo("\n".join(lines), err=True)
            ctx.exit(1)


@click.group("nodeherd", cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nodeherd")
def main() -> None:
    """Look after the machines of a Kubernetes cluster.

    \b
    For completion in bash (zsh and fish alike), put this in your shell's start-up file:
      eval "$(_NODEHERD_COMPLETE=bash_source nodeherd)"
    """


def kubectl_cycle() -> None:
    """kubectl runs a program named `kubectl-cycle` for `kubectl cycle`."""
    main(["cycle", *sys.argv[1:]], prog_name="kubectl")
