"""The manual's pages, and the shell commands that they show."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

from nodeherd_cli.commands.run import SERVICES
from scripts.write_docs import subcommands

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# There, a subcommand without `nodeherd` is typed into chat.
CHAT_PAGE = ROOT / "docs" / "slack.md"

_NOT_SHELL = ("json", "text", "yaml")
_TOOLS = "aws|docker|docker-compose|eval|gcloud|helm|kubectl|nodeherd|pip|pytest"
_STARTS_A_COMMAND = re.compile(rf"(\w+=\S+ )*({_TOOLS}|make) ")
# Such as `helm upgrade`, which names a command and is not meant to be typed as it stands.
_NAMES_A_TOOL = re.compile(r"(docker|docker-compose|helm|kubectl)( [a-z][a-z-]*)+")


@dataclass(frozen=True)
class Snippet:
    where: str
    script: str


@cache
def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page, language):
    fences = (token for token in tokens_of(page) if token.type == "fence")
    return [fence.content for fence in fences if fence.info == language]


def spans_of(page):
    """The code in its running text and tables."""
    return [span for token in tokens_of(page) for span in _spans_in(token)]


def snippets_of(page):
    """In order. A fence holds commands unless its language says otherwise."""
    found = []
    for token in tokens_of(page):
        scripts = [_command_in(span, page) for span in _spans_in(token)]
        if token.type == "fence" and token.info not in _NOT_SHELL:
            typed = re.findall(r"^\$ (.*)", token.content, re.MULTILINE)
            scripts = ["\n".join(typed) or token.content]
        for script in filter(None, scripts):
            found.append(Snippet(f"{page.name}:{token.map[0] + 1}", with_all_options(script)))
    return found


def with_all_options(usage):
    """`cycle GROUP... [--wait] [-o json|yaml]` becomes `cycle GROUP --wait -o json`."""
    single = re.sub(r"(?<=[A-Z])\.\.\.", "", usage)
    return re.sub(r"(?<= )\[(\S[^]|]*)[^]]*\]", r"\1", single)


def starts_with_a_subcommand(span):
    return " " in span and span.split()[0] in subcommands()


def _spans_in(token):
    return [child.content for child in token.children or () if child.type == "code_inline"]


def _command_in(span, page):
    if starts_with_a_subcommand(span) and page != CHAT_PAGE:
        span = f"nodeherd {span}"
    names = [*subcommands(), *(f"run {service}" for service in SERVICES)]
    is_a_name = span.removeprefix("nodeherd ") in names or _NAMES_A_TOOL.fullmatch(span)
    return span if _STARTS_A_COMMAND.match(span) and not is_a_name else None
