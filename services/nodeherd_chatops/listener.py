"""Takes requests from Slack: acknowledges each at once, and answers it once, on another thread."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import structlog
from prometheus_client import Counter
from slack_bolt import Ack, App
from slack_bolt.authorization import AuthorizeResult

from nodeherd.model.errors import BadInput, Refused, Unavailable
from nodeherd_chatops.desk import Desk, User
from nodeherd_chatops.memory import Memory
from nodeherd_chatops.messages import CONFIRM, DECLINE, Message
from nodeherd_chatops.slack import Slack

log = structlog.get_logger()

# Enough that a pause does not wait behind other people's replays.
_THREADS = 32
_REQUESTS = Counter("nodeherd_chat_requests", "Commands and button presses.", ["outcome"])

Body = dict[str, Any]


class Listener:
    def __init__(self, slack: Slack, desk: Desk, memory: Memory, command: str) -> None:
        self._slack = slack
        self._desk = desk
        self._memory = memory
        self._pool = ThreadPoolExecutor(_THREADS, "chat")
        # Left to itself, Bolt would call Slack before it acknowledges the first request.
        granted = AuthorizeResult(enterprise_id=None, team_id=None, bot_token=slack.web.token)
        bolt_log = logging.getLogger("slack_bolt")
        bolt_log.setLevel(logging.WARNING)
        self.app = App(
            logger=bolt_log, authorize=lambda: granted, request_verification_enabled=False
        )
        self.app.command(command)(self._on_command)
        self.app.action(CONFIRM)(self._on_button)
        self.app.action(DECLINE)(self._on_button)

    def close(self) -> None:
        """Whoever has been acknowledged still gets an answer."""
        self._pool.shutdown()

    def _on_command(self, ack: Ack, body: Body) -> None:
        ack()
        user = User(body["user_id"], body.get("user_name", "someone"))
        self._pool.submit(
            self._serve, body, partial(self._desk.command, user, body.get("text", ""))
        )

    def _on_button(self, ack: Ack, body: Body, action: Body) -> None:
        ack()
        user = User(body["user"]["id"], body["user"].get("username", "someone"))

        def press() -> Message:
            # The buttons go first, since what was confirmed may take minutes.
            self._reply(body, Message("your answer was received"), replacing=True)
            answer = self._desk.confirm if action["action_id"] == CONFIRM else self._desk.decline
            return answer(user, action["value"])

        self._pool.submit(self._serve, body, press)

    def _serve(self, body: Body, answer: Callable[[], Message]) -> None:
        try:
            if not self._memory.is_first_delivery(body["trigger_id"]):
                _REQUESTS.labels("duplicate").inc()
                return
            outcome, message = "answered", answer()
        except (BadInput, Refused) as error:
            outcome, message = "refused", Message(str(error))
        except Unavailable as error:
            outcome, message = "failed", Message(str(error))
        except Exception:
            log.exception("unexpected error")
            outcome, message = "failed", Message("an unexpected error, which the log shows")
        _REQUESTS.labels(outcome).inc()
        self._reply(body, message)

    def _reply(self, body: Body, message: Message, *, replacing: bool = False) -> None:
        try:
            self._slack.reply(body["response_url"], message, replacing=replacing)
        except (Refused, Unavailable) as error:
            log.error("could not reply in chat", reply=message.title, cause=str(error))
