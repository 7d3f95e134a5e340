"""The settings of `nodeherd run chatops`."""

import re
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

from nodeherd.model.setting import Section, setting
from nodeherd.runtime.settings import is_loopback


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        # No message repeats the text, which may be a token.
        if text and not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return parse


_parse_user = _matching(r"[UW][A-Z0-9]+", "a member id such as U012AB3CD, not a name")


def _parse_users(text: str) -> list[str]:
    return [_parse_user(user) for user in text.replace(",", " ").split()]


def _parse_api_url(url: str) -> str:
    parts = urlsplit(url)
    safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
    if not (safe and parts.hostname):
        raise ValueError("expected https://HOST/PATH, since tokens are sent there")
    return url.rstrip("/") + "/"


class SlackSettings(Section, frozen=True):
    """Slack"""

    slack_bot_token: Annotated[
        str,
        setting(
            "The app's bot token. Give it as a variable: a flag shows in the process list.",
            parse=_matching(r"xoxb-[\w-]+", "a bot token, which begins with xoxb-"),
            metavar="TOKEN",
        ),
    ] = ""
    slack_app_token: Annotated[
        str,
        setting(
            "An app-level token with the scope connections:write. Likewise.",
            parse=_matching(r"xapp-[\w-]+", "an app-level token, which begins with xapp-"),
            metavar="TOKEN",
        ),
    ] = ""
    slack_command: Annotated[
        str,
        setting(
            "This cluster's slash command, as its app's manifest has it.",
            parse=_matching(r"/[a-z0-9_-]{1,31}", "a command such as /nodeherd-prod"),
            metavar="/NAME",
        ),
    ] = "/nodeherd"
    slack_allowed_user: Annotated[
        tuple[str, ...],
        setting(
            "Who may change anything. With none, chat can only read.",
            parse=_parse_users,
            metavar="ID,...",
        ),
    ] = ()
    slack_channel: Annotated[
        str,
        setting(
            "Where notices go. With none, there are none.",
            parse=_matching(r"[CG][A-Z0-9]+", "a channel id such as C012AB3CD, not a name"),
            metavar="ID",
        ),
    ] = ""
    slack_api_url: Annotated[
        str, setting("Slack's Web API.", parse=_parse_api_url, metavar="URL")
    ] = "https://slack.com/api/"

    @property
    def configured(self) -> bool:
        return bool(self.slack_bot_token or self.slack_app_token)

    def problems_to_connect(self) -> list[str]:
        tokens = {"BOT": self.slack_bot_token, "APP": self.slack_app_token}
        missing = (kind for kind, token in tokens.items() if not token)
        return [f"NODEHERD_SLACK_{kind}_TOKEN: chatops needs it" for kind in missing]
