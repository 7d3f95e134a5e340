import os
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd.store.history import History
from nodeherd.store.store import Store
from nodeherd_chatops.parser import USAGE
from nodeherd_chatops.settings import SlackSettings
from nodeherd_cli.supervisor import NODEHERD
from tests.support.prometheus import fetch, samples_at, status_at, total
from tests.support.slack import APP_TOKEN, BOT_TOKEN, MALLORY, words_of
from tests.support.waiting import wait_for


@pytest.fixture
def start_chatops(slack, tmp_path):
    with ExitStack() as stack:

        def start(redis_url, *flags):
            address = f"{HOST}:{reserve_port(stack)}"
            command = [*NODEHERD, "run", "chatops", "--cluster-name=lab", "--log-level=debug"]
            command += [f"--redis-url={redis_url}", f"--address={address}", *flags]
            child = Child("chatops", command, env=os.environ | slack.env, log=tmp_path / "log")
            stack.callback(child.kill)
            return child, address

        yield start


def test_it_answers_each_request_once_through_outages(slack, start_redis, start_chatops):
    redis = start_redis()
    child, address = start_chatops(redis.url)
    assert words_of(slack.ask("status", user=MALLORY)).startswith("[lab] ready nodes: 0")
    assert "actuator of cluster lab is unavailable" in words_of(slack.ask("pause"))
    assert not list(History(Store.connect(redis.url, "lab")).newest_first())

    twice = slack.send(slack.send(slack.command("history")))
    requests = "nodeherd_chat_requests_total"
    wait_for(lambda: total(samples_at(address), requests, outcome="duplicate"), "the duplicate")
    assert [slack.reply_to(twice)] == slack.replies_to(twice)

    slack.hang_up()
    slack.throttled = 1
    assert "takes these commands" in words_of(slack.ask("help"))

    # A Redis that holds its answers back delays the reply, and not the acknowledgement.
    redis.client.client_pause(60_000, all=False)
    held = slack.send(slack.command("status"))
    assert not slack.replies_to(held)
    redis.kill()
    assert "Redis is unavailable" in words_of(slack.reply_to(held))
    wait_for(lambda: status_at(address, "/ready") == 503, "it to be unready")
    redis.start()
    wait_for(lambda: status_at(address, "/ready") == 200, "it to be ready")

    child.process.terminate()
    assert child.process.wait(timeout=60) == 0
    assert not [
        word for word in (APP_TOKEN, BOT_TOKEN, "Traceback") if word in child.log.read_text()
    ]


def test_a_wrong_token_is_named_in_the_readiness_check(redis_url, start_chatops):
    _, address = start_chatops(redis_url, "--slack-app-token=xapp-revoked")

    wait_for(lambda: (r := fetch(address, "/ready")) and b"invalid_auth" in r.data, "the cause")


def test_the_manifest_offers_what_the_service_takes():
    manifest = yaml.safe_load((Path(__file__).parents[2] / "docs/slack-manifest.yaml").read_text())
    (command,) = manifest["features"]["slash_commands"]

    assert command["command"] == SlackSettings().slack_command
    assert set(command["usage_hint"].split(" | ")) == {line.split()[0] for line in USAGE[:-1]}
