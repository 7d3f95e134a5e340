"""A command whose flags come from a section of settings."""

import os
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from nodeherd.model.errors import BadInput
from nodeherd.model.setting import Section
from nodeherd.runtime.flags import Flag, flags_of, load_settings, unknown_name

# Of a command with more settings than this, `--help` lists only the common ones.
_FEW = 12
_COMMON = {
    "boot-time",
    "cloud-provider",
    "cluster-name",
    "context",
    "cycle-groups",
    "disruption-budget",
    "dry-run",
    "expander",
    "kubeconfig",
    "max-nodes-total",
    "namespace",
    "node-group-auto-discovery",
    "nodes",
    "pod-namespace",
    "pod-selector",
    "redis-url",
    "replace-with-cheaper",
    "resque-namespace",
    "resque-url",
    "scale-down-utilization-threshold",
    "timeout",
}


class SettingsCommand(click.Command):
    """Use as `@click.command(cls=SettingsCommand, section=...)`. The callback gets `settings`.

    `check` takes the same arguments as the callback, and adds problems to those reported.
    """

    def __init__(
        self,
        *args: Any,
        section: type[Section],
        check: Callable[..., list[str]] = lambda **_: [],
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._check = check
        self._section = section
        self.flags = list(flags_of(section))
        self.params.append(
            click.Option(
                ["--config"],
                type=click.Path(path_type=Path),
                envvar="NODEHERD_CONFIG",
                metavar="FILE",
                help="A YAML file of settings. Flags and NODEHERD_* variables outrank it.",
            )
        )
        if self.add_help_option:
            self.params.append(
                click.Option(
                    ["--help-all"],
                    is_flag=True,
                    is_eager=True,
                    expose_value=False,
                    callback=_show_all,
                    hidden=len(self.flags) <= _FEW,
                    help=f"Show this message with all {len(self.flags)} settings, and exit.",
                )
            )
        self.params += [
            click.Option(
                [*(f"--{name}" for name in flag.names), flag.field], multiple=True, hidden=True
            )
            for flag in self.flags
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Sets unknown flags aside, so that they are reported together with bad values."""
        known = [name for param in self.get_params(ctx) for name in param.opts]
        switches = {f"--{name}" for flag in self.flags if flag.is_switch for name in flag.names}
        unknown = ctx.meta["unknown flags"] = []
        kept = []
        may_be_its_value = False
        for argument in args:
            name = argument.partition("=")[0]
            if name.startswith("--") and name != "--" and name not in known:
                unknown.append(unknown_name(name, known, "flag"))
                may_be_its_value = name == argument
                continue
            if argument.startswith("-") or not may_be_its_value:
                # As in Go, a switch takes a value only after `=`.
                kept.append(f"{argument}=true" if argument in switches else argument)
            may_be_its_value = False
        try:
            return super().parse_args(ctx, kept)
        except click.UsageError as error:
            raise BadInput(*unknown, " ".join(error.format_message().split())) from error

    def invoke(self, ctx: click.Context) -> Any:
        given = {flag.field: ctx.params.pop(flag.field) for flag in self.flags}
        file = ctx.params.pop("config")
        again = [f"--{flag.name}={text}" for flag in self.flags for text in given[flag.field]]
        ctx.meta["given flags"] = [*again, f"--config={file}"] if file else again
        ctx.meta["load settings"] = partial(load_settings, self._section, given, os.environ, file)
        problems = ctx.meta["unknown flags"]
        try:
            ctx.params["settings"] = load_settings(
                self._section,
                given,
                os.environ,
                file,
                lambda loaded: self._check(settings=loaded, **ctx.params),
            )
        except BadInput as error:
            problems += error.problems
        if problems:
            raise BadInput(*problems)
        return super().invoke(ctx)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Click passes over the settings, since their options are hidden from its help."""
        return super().shell_complete(ctx, incomplete) + [
            CompletionItem(f"--{flag.name}", help=flag.description)
            for flag in self.flags
            if incomplete and f"--{flag.name}".startswith(incomplete)
        ]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        if len(self.flags) > _FEW and not ctx.meta.get("help all"):
            with formatter.section("Common settings (--help-all lists the rest)"):
                formatter.write_dl([_help_row(one) for one in self.flags if one.name in _COMMON])
            return
        for section, flags in groupby(self.flags, key=lambda flag: flag.section):
            with formatter.section(section.__doc__ or "Settings"):
                formatter.write_dl([_help_row(flag) for flag in flags])


def given_flags(section: type[Section] | None = None) -> list[str]:
    """The settings on this command's line, as `--name=value`: all, or those of one section."""
    flags: list[str] = click.get_current_context().meta["given flags"]
    if section is None:
        return flags
    names = {f"--{flag.name}" for flag in flags_of(section)}
    return [flag for flag in flags if flag.partition("=")[0] in names]


def _show_all(ctx: click.Context, _option: click.Parameter, asked: bool) -> None:
    if asked and not ctx.resilient_parsing:
        ctx.meta["help all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


def _help_row(flag: Flag) -> tuple[str, str]:
    notes = [flag.description]
    if flag.repeats:
        notes.append("May be repeated.")
    if flag.shown_default:
        notes.append(f"[default: {flag.shown_default}]")
    return f"--{flag.name}{'' if flag.is_switch else ' '}{flag.metavar}", " ".join(notes)
