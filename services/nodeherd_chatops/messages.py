"""A message, and its form on the wire. Whatever a user or the cluster wrote stays text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from xml.sax.saxutils import escape

CONFIRM, DECLINE = "confirm", "decline"

# Slack refuses a section of over 3,000 characters, and escaping makes one as many as five.
_LONGEST_LINE = 550
_LONGEST_SECTION = 2900
_MOST_SECTIONS = 4
# A backtick could end the code block that keeps Slack from formatting what follows.
_HARMLESS = str.maketrans({"`": "'"})

Block = dict[str, Any]


@dataclass(frozen=True)
class Message:
    title: str
    lines: Sequence[str] = ()
    # Whether the whole channel sees a reply, and not only whoever asked.
    public: bool = False
    # Adds buttons, which carry this.
    proposal_id: str = ""

    def payload(self, cluster_name: str) -> dict[str, Any]:
        title = _as_text(f"[{cluster_name}] {self.title}")
        blocks = [_section({"type": "plain_text", "text": title, "emoji": False})]
        blocks += [
            _section({"type": "mrkdwn", "text": f"```{page}```", "verbatim": True})
            for page in _pages(self.lines)
        ]
        if self.proposal_id:
            buttons = [self._button(CONFIRM, "Confirm"), self._button(DECLINE, "Cancel")]
            blocks.append({"type": "actions", "elements": buttons})
        # `text` is what a notification shows.
        return {
            "text": title,
            "blocks": blocks,
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }

    def _button(self, action: str, label: str) -> Block:
        text = {"type": "plain_text", "text": label}
        return {"type": "button", "action_id": action, "text": text, "value": self.proposal_id}


def _section(text: Block) -> Block:
    return {"type": "section", "text": text}


def _as_text(line: str) -> str:
    cut = line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 1] + "…"
    return escape("".join(c if c.isprintable() else " " for c in cut).translate(_HARMLESS))


def _pages(lines: Sequence[str]) -> Iterator[str]:
    page, pages = "", 1
    for shown, line in enumerate(map(_as_text, lines)):
        if len(page) + len(line) >= _LONGEST_SECTION:
            if pages == _MOST_SECTIONS:
                page += f"… and {len(lines) - shown} more lines, which the terminal shows\n"
                break
            yield page
            page, pages = "", pages + 1
        page += line + "\n"
    if page.strip():
        yield page
