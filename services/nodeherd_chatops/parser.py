"""From what a person typed to a command. The words and flags are those of the terminal."""

import re
import shlex
from typing import Any
from xml.sax.saxutils import unescape

import click

from nodeherd.model.durations import positive_duration
from nodeherd.model.errors import BadInput
from nodeherd.model.history import Kind
from nodeherd.model.pauses import Activity
from nodeherd_chatops import commands
from nodeherd_chatops.commands import Order, Question

LONGEST_TEXT = 2000
MOST_HISTORY = 50

USAGE = (
    "status",
    "why NAME | pod/NAMESPACE/NAME | deployment/NAMESPACE/NAME | node/NAME | group/NAME",
    "history [--failed] [--kind plan|action|task] [--since 1h] [--grep TEXT] [-n 10]",
    "replay ID | --failed [--since 1h]",
    "cycle NODEGROUP... [--nodes NODE,...] [--concurrency N]",
    "cycle cancel|retry REQUEST",
    "sweep",
    'pause [ACTIVITY] [--group GROUP] [--for 30m] [--reason "why"]',
    "resume [ACTIVITY] [--group GROUP]",
    f"ACTIVITY is one of {', '.join(Activity)}. Without one, it is all.",
)

# What Slack's composer and a phone's keyboard make of typed and pasted text.
_AS_MEANT = str.maketrans(
    {
        "\N{LEFT DOUBLE QUOTATION MARK}": '"',
        "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
        "\N{EM DASH}": "--",
        "\N{NO-BREAK SPACE}": " ",
        "\N{ZERO WIDTH SPACE}": None,
        "`": None,
    }
)
# Control characters other than white space, and halves of a surrogate pair.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


def parse(text: str) -> Question | Order:
    """Raises BadInput."""
    if len(text) > LONGEST_TEXT:
        raise BadInput(f"the command is longer than the limit of {LONGEST_TEXT} characters")
    if found := _NOT_TEXT.search(text):
        raise BadInput(f"the command holds {found[0]!a}, which is not text")
    words = _words(unescape(text).translate(_AS_MEANT))
    if not words or {"-h", "--help"}.intersection(words):
        return commands.Help()
    if (verb := _VERBS.commands.get(words[0].lower())) is None:
        raise BadInput(f"there is no command {words[0]!r}; try {', '.join(_VERBS.commands)}")
    try:
        with verb.make_context(verb.name, words[1:], help_option_names=[]) as context:
            command: Question | Order = verb.invoke(context)
    except click.ClickException as error:
        raise BadInput(f"{verb.name}: {error.format_message()}") from error
    return command


def _words(text: str) -> list[str]:
    """Only double quotes group words, so that a reason may hold an apostrophe."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, '"', "", ""
    try:
        return list(lexer)
    except ValueError as error:
        raise BadInput("a quotation mark is not closed") from error


def _name(text: str) -> str:
    """An empty one would stand for all."""
    if not text:
        raise ValueError("a name is missing")
    return text


def _names(text: str) -> tuple[str, ...]:
    return tuple(map(_name, text.strip(",").split(",")))


_VERBS = click.Group()
_group = click.option("--group", type=_name, callback=lambda _context, _option, name: name or "")
_activity = click.argument(
    "activity",
    required=False,
    type=click.Choice([one.value for one in Activity], case_sensitive=False),
    callback=lambda _context, _parameter, name: name and Activity(name),
)


@_VERBS.command("help")
def _help() -> Question:
    return commands.Help()


@_VERBS.command("status")
def _status() -> Question:
    return commands.ShowStatus()


@_VERBS.command("why")
@click.argument("subject")
def _why(subject: str) -> Question:
    return commands.ShowWhy(subject)


@_VERBS.command("history")
@click.option("-n", "--limit", type=click.IntRange(1, MOST_HISTORY), default=10)
@click.option("--since", type=positive_duration)
@click.option("--kind", type=Kind)
@click.option("--grep", "matching", default="")
@click.option("--failed", is_flag=True)
def _history(**given: Any) -> Question:
    return commands.ShowHistory(**given)


@_VERBS.command("replay")
@click.argument("entry_id", required=False)
@click.option("--failed", is_flag=True)
@click.option("--since", type=positive_duration)
def _replay(entry_id: str | None, failed: bool, since: float | None) -> Order:
    if failed and entry_id is None:
        return commands.ReplayFailed(since or 3600.0)
    if entry_id and not (failed or since):
        return commands.ReplayOne(entry_id)
    raise click.UsageError("give either an id from `history`, or --failed")


@_VERBS.command("cycle")
@click.argument("nodegroup", nargs=-1, required=True, type=_name)
@click.option("--nodes", type=_names)
@click.option("--concurrency", type=click.IntRange(1, 10_000))
def _cycle(
    nodegroup: tuple[str, ...], nodes: tuple[str, ...] | None, concurrency: int | None
) -> Order:
    match nodegroup:
        case ("cancel", name) if not (nodes or concurrency):
            return commands.CancelCycle(name)
        case ("retry", name) if not (nodes or concurrency):
            return commands.RetryCycle(name)
        case ("cancel" | "retry" as verb, *_):
            raise click.UsageError(f"{verb} takes the name of one request, and nothing else")
    return commands.Cycle(nodegroup, nodes or (), concurrency)


@_VERBS.command("sweep")
def _sweep() -> Order:
    return commands.Sweep()


@_VERBS.command("pause")
@_activity
@_group
@click.option("--reason", default="")
@click.option("--for", "lasting", type=positive_duration)
def _pause(**given: Any) -> Order:
    return commands.Pause(**given)


@_VERBS.command("resume")
@_activity
@_group
def _resume(**given: Any) -> Order:
    return commands.Resume(**given)
