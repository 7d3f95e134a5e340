"""A Slack on loopback: its Web API, response URLs and Socket Mode, with its limits on size."""

import asyncio
import itertools
import json
import threading
from xml.sax.saxutils import unescape

import pytest
from tornado import httpserver, netutil, web, websocket

from nodeherd.runtime.ports import HOST
from tests.support.waiting import wait_for

BOT_TOKEN, APP_TOKEN = "xoxb-test-bot", "xapp-test-app"
ALICE, MALLORY, CHANNEL = "U0ALICE", "U0MALLORY", "C0OPS"


def words_of(message):
    """All that a reader sees."""
    return "\n".join(unescape(b["text"]["text"]) for b in message["blocks"] if "text" in b)


def is_valid(message):
    blocks = message["blocks"]
    return len(blocks) <= 50 and all(
        0 < len(b["text"]["text"]) <= 3000 for b in blocks if "text" in b
    )


class MockSlack:
    def __init__(self):
        self.acks, self.replies, self.messages, self.edits = [], {}, {}, []
        # How many of the next messages get a 429, and the error that all of them get.
        self.throttled, self.error = 0, ""
        self.socket = None
        self._numbers = itertools.count(1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._listen)

    @property
    def env(self):
        return {
            "NODEHERD_SLACK_API_URL": f"http://{self.address}/api/",
            "NODEHERD_SLACK_BOT_TOKEN": BOT_TOKEN,
            "NODEHERD_SLACK_APP_TOKEN": APP_TOKEN,
            "NODEHERD_SLACK_ALLOWED_USER": ALICE,
            "NODEHERD_SLACK_CHANNEL": CHANNEL,
        }

    def ask(self, text, user=ALICE):
        """Types a command, and returns the reply."""
        return self.reply_to(self.send(self.command(text, user)))

    def press(self, question, label, user=ALICE):
        buttons = question["blocks"][-1]["elements"]
        (button,) = (one for one in buttons if one["text"]["text"] == label)
        pressed = {"type": "block_actions", "user": {"id": user, "username": user[2:].lower()}}
        return self.reply_to(self.send(self._request() | pressed | {"actions": [button]}))

    def command(self, text, user=ALICE):
        typed = {"command": "/nodeherd", "text": text, "user_id": user}
        return self._request() | typed | {"user_name": user[2:].lower()}

    def send(self, payload):
        """Returns once it is acknowledged."""
        kind = "slash_commands" if "command" in payload else "interactive"
        envelope = {"envelope_id": f"e{next(self._numbers)}", "type": kind, "payload": payload}
        socket = wait_for(lambda: self.socket, "chatops to connect")
        self._run(lambda: socket.write_message(json.dumps(envelope)))
        wait_for(lambda: envelope["envelope_id"] in self.acks, "an acknowledgement")
        return payload

    def replies_to(self, payload):
        replies = self.replies.get(payload["trigger_id"], ())
        return [reply for reply in replies if not reply["replace_original"]]

    def reply_to(self, payload):
        return wait_for(lambda: self.replies_to(payload), "a reply")[0]

    def said(self, words):
        return [one for one in list(self.messages.values()) if words in words_of(one)]

    def hang_up(self):
        socket, self.socket = self.socket, None
        self._run(lambda: socket.close(1001))

    def close(self):
        self._run(self._server.stop)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def call(self, method, token, given):
        if token != (APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN):
            return {"error": "invalid_auth"}
        if not method.startswith("chat."):
            return {"url": f"ws://{self.address}/socket"}
        if self.error or not is_valid(given):
            return {"error": self.error or "invalid_blocks"}
        ts = given.get("ts") or f"{next(self._numbers)}.0"
        if method == "chat.update":
            if ts not in self.messages:
                return {"error": "message_not_found"}
            self.edits.append(given)
        self.messages[ts] = given
        return {"ts": ts}

    def _request(self):
        trigger = f"t{next(self._numbers)}"
        return {"trigger_id": trigger, "response_url": f"http://{self.address}/respond/{trigger}"}

    def _listen(self):
        sockets = netutil.bind_sockets(0, HOST)
        self.address = f"{HOST}:{sockets[0].getsockname()[1]}"
        routes = [("/(api|respond)/(.*)", _Http), ("/socket", _Socket)]
        self._server = httpserver.HTTPServer(web.Application(routes, slack=self))
        self._server.add_sockets(sockets)

    def _run(self, work):
        async def in_loop():
            work()

        asyncio.run_coroutine_threadsafe(in_loop(), self._loop).result()


class _Http(web.RequestHandler):
    def post(self, kind, name):
        slack, headers = self.settings["slack"], self.request.headers
        is_json = "json" in headers.get("Content-Type", "")
        given = json.loads(self.request.body) if is_json and self.request.body else {}
        if "blocks" in given and slack.throttled:
            slack.throttled -= 1
            self.set_status(429)
            self.set_header("Retry-After", "0")
            self.write({"ok": False, "error": "ratelimited"})
        elif kind == "api":
            answer = slack.call(name, headers["Authorization"].removeprefix("Bearer "), given)
            self.write(answer | {"ok": "error" not in answer})
        elif is_valid(given):
            slack.replies.setdefault(name, []).append(given)
        else:
            self.set_status(400)


class _Socket(websocket.WebSocketHandler):
    def open(self):
        self.write_message({"type": "hello"})
        self.settings["slack"].socket = self

    def on_message(self, message):
        self.settings["slack"].acks.append(json.loads(message)["envelope_id"])


@pytest.fixture
def slack():
    mock = MockSlack()
    yield mock
    mock.close()
