"""The calls to Slack, with its errors sorted as ours are."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry import RateLimitErrorRetryHandler, RetryHandler

from nodeherd.model.errors import NotFound, Refused, Unavailable
from nodeherd_chatops.messages import Message
from nodeherd_chatops.settings import SlackSettings

_TIMEOUT = 10
_RETRIES = 3


class Slack:
    def __init__(self, settings: SlackSettings, cluster_name: str) -> None:
        self._cluster_name = cluster_name
        self.web = WebClient(
            settings.slack_bot_token, settings.slack_api_url, _TIMEOUT, retry_handlers=_retries()
        )

    def post(self, channel: str, message: Message) -> str:
        """Returns the message's `ts`, by which it is edited."""
        with slack_errors():
            payload = message.payload(self._cluster_name)
            return str(self.web.chat_postMessage(channel=channel, **payload)["ts"])

    def edit(self, channel: str, ts: str, message: Message) -> None:
        """Raises NotFound if someone has deleted it."""
        payload = message.payload(self._cluster_name)
        with slack_errors():
            self.web.chat_update(
                channel=channel, ts=ts, text=payload["text"], blocks=payload["blocks"]
            )

    def reply(self, response_url: str, message: Message, *, replacing: bool = False) -> None:
        """A response URL reaches the place of a command, even where the app is no member."""
        body = message.payload(self._cluster_name) | {
            "response_type": "in_channel" if message.public else "ephemeral",
            "replace_original": replacing,
        }
        with slack_errors():
            hook = WebhookClient(response_url, _TIMEOUT, retry_handlers=_retries())
            response = hook.send_dict(body)
        if response.status_code != 200:
            raise Refused(f"Slack refused a reply: {response.status_code} {response.body[:100]}")


def _retries() -> list[RetryHandler]:
    """Not after a lost connection: the message may have been posted."""
    return [RateLimitErrorRetryHandler(max_retry_count=_RETRIES)]


@contextmanager
def slack_errors() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        status, code = error.response.status_code, error.response.get("error")
        if status != 200:
            raise Unavailable("Slack", f"HTTP {status}") from error
        kind = NotFound if code == "message_not_found" else Refused
        raise kind(f"Slack refused: {code}") from error
    except (HTTPException, OSError, SlackClientError) as error:
        raise Unavailable("Slack", error) from error
