"""Rewrites the tables in docs/ that follow from the code. Run it with `make docs`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import mode

import click

from nodeherd.model.policy.recommended import RECOMMENDED
from nodeherd.model.setting import Section
from nodeherd.runtime.flags import Flag
from nodeherd_cli.compat import cluster_autoscaler, cyclops
from nodeherd_cli.compat.rules import Fixed, Renamed, Rule
from nodeherd_cli.main import main
from nodeherd_cli.settings_command import SettingsCommand

DOCS = Path(__file__).parents[1] / "docs"
PAGES = ("settings.md", "from-cluster-autoscaler.md", "from-cyclops.md", "recommended.yaml")

_BLOCK = re.compile(r"(<!-- make docs: ([a-z-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def current(page: str) -> str:
    """The page, with each of its marked blocks written afresh."""
    if page == "recommended.yaml":
        return _recommended()
    text = (DOCS / page).read_text(encoding="utf-8")
    return _BLOCK.sub(lambda block: f"{block[1]}\n{_WRITERS[block[2]]()}\n\n{block[3]}", text)


def subcommands(group: click.Group = main, above: str = "") -> dict[str, click.Command]:
    """By the words after `nodeherd`, such as `cycle retry`."""
    found = {}
    context = click.Context(group)
    for name in sorted(group.list_commands(context)):
        if command := group.get_command(context, name):
            found[above + name] = command
        if isinstance(command, click.Group):
            found |= subcommands(command, f"{above}{name} ")
    return found


def _recommended() -> str:
    head = "# The recommended settings, for `--config`. scale-down.md says what they do.\n"
    return head + "".join(
        f"\n# {why}\n{name.replace('_', '-')}: {str(value).lower()}\n"
        for name, (value, why) in RECOMMENDED.items()
    )


def _settings() -> str:
    """A setting stands once, in the first section that has it."""
    sections: defaultdict[type[Section], list[Flag]] = defaultdict(list)
    takers: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for words, command in sorted(subcommands().items(), key=lambda pair: pair[0] != "run"):
        for flag in command.flags if isinstance(command, SettingsCommand) else ():
            if _setting_row(flag) not in takers:
                sections[flag.section].append(flag)
            takers[_setting_row(flag)].append(f"`{words}`")
    return "\n\n".join(
        f"### {section.__doc__}\n\n"
        + _for_whom({flag.name: ", ".join(takers[_setting_row(flag)]) for flag in flags})
        + "\n\n"
        + _table(("Flag", "Default", "Meaning"), map(_setting_row, flags))
        for section, flags in sections.items()
    )


def _for_whom(takers: dict[str, str]) -> str:
    usual = mode(takers.values())
    odd = [f" `--{name}` is for {words}." for name, words in takers.items() if words != usual]
    return f"For {usual}." + "".join(odd)


def _setting_row(flag: Flag) -> tuple[str, str, str]:
    notes = [flag.description, *(f"Also `--{alias}`." for alias in flag.names[1:])]
    usage = f"--{flag.name}" if flag.is_switch else f"--{flag.name} {flag.metavar}"
    default = flag.shown_default and f"`{flag.shown_default}`"
    return f"`{usage}`", default, " ".join(notes) + " May be repeated." * flag.repeats


def _rules(rules: Sequence[Rule]) -> str:
    rows = [(", ".join(f"`--{name}`" for name in rule.names), *_fate(rule)) for rule in rules]
    return _table(("Flags", "Here", "Why"), rows)


def _fate(rule: Rule) -> tuple[str, str]:
    if isinstance(rule, Renamed):
        return f"Works as `--{rule.setting}{rule.value and '='}{rule.value}`", ""
    code = r"(nodeherd )?--[a-z-]+|nodeherd (cycle observe|history|run chatops|why)"
    why = re.sub(code, r"`\g<0>`", rule.why[0].upper() + rule.why[1:]) + "."
    if isinstance(rule, Fixed):
        values = " or ".join(f"`{value}`" if value else "empty" for value in rule.values)
        return f"Refused unless {values}", why
    return "Warning", why


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


_WRITERS: dict[str, Callable[[], str]] = {
    "settings": _settings,
    "cluster-autoscaler": lambda: _rules(cluster_autoscaler.RULES),
    "cyclops": lambda: _rules(cyclops.RULES),
}

if __name__ == "__main__":
    for each in PAGES:
        (DOCS / each).write_text(current(each), encoding="utf-8")
