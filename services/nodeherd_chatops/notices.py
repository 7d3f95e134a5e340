"""Tells a channel of the entries of history that a person should hear of."""

from collections.abc import Iterator

from nodeherd.model.actions import Outcome
from nodeherd.model.history import Topic
from nodeherd.operations.history import HistoryItem, follow
from nodeherd.operations.installation import Installation
from nodeherd_chatops.memory import Memory
from nodeherd_chatops.messages import Message
from nodeherd_chatops.settings import SlackSettings
from nodeherd_chatops.slack import Slack

_HEADINGS = {
    Topic.LAUNCH_FAILED: "a launch failed",
    Topic.DRAIN_BLOCKED: "a drain was blocked",
    Topic.JOB_GIVEN_UP: "a job was given up on",
    Topic.BRAKE: "removals have paused themselves",
}


class Notices:
    def __init__(
        self, installation: Installation, memory: Memory, slack: Slack, settings: SlackSettings
    ) -> None:
        self._installation = installation
        self._memory = memory
        self._slack = slack
        self._settings = settings

    def tell(self) -> None:
        """All that is new goes in one message. The cursor moves only once Slack has taken it."""
        with self._memory.turn("notices") as ours:
            if not ours:
                return
            before = self._memory.cursor()
            cursor, items = follow(self._installation, before)
            if news := [item for item in items if item.topic in _HEADINGS]:
                headings = dict.fromkeys(_HEADINGS[item.topic] for item in news if item.topic)
                lines = [line for item in news for line in self._lines(item)]
                self._slack.post(self._settings.slack_channel, Message("; ".join(headings), lines))
            if cursor != before:
                self._memory.set_cursor(cursor)

    def _lines(self, item: HistoryItem) -> Iterator[str]:
        yield item.summary + (item.message and f": {item.message}")
        command = self._settings.slack_command
        if item.topic is Topic.BRAKE:
            yield f"  to see why: {command} status; to go on: {command} resume ACTIVITY"
        elif item.outcome is Outcome.FAILED or item.topic is Topic.JOB_GIVEN_UP:
            yield f"  to try again: {command} replay {item.id}"
