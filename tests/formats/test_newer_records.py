"""A record of a newer format is left as it is, and someone is told."""

import time
import zlib

import pytest

from nodeherd.model.cycling import CycleRequest
from nodeherd.model.errors import BadInput, NewerFormat, NotFound, Refused, UnreadableFormat
from nodeherd.model.history import Entry, Kind
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Scope
from nodeherd.model.records import Change, Records
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.flags import load_settings
from nodeherd.store import history as history_module
from nodeherd.store.container_ends import read_ends
from nodeherd.store.events import EventWriter
from nodeherd.store.formats import pack, unpack
from nodeherd.store.history import History
from nodeherd.store.history_inputs import PlanInputs
from nodeherd.store.jobs import read_jobs_started
from nodeherd.store.progress import Progress, read_progress, report_progress
from nodeherd.store.requests import Request, answer_request, listen_for_answer
from nodeherd.store.sweeps import read_last_sweeps
from nodeherd.store.timers import Timers
from nodeherd.store.verdicts import read_overview
from nodeherd_chatops.cycles import CycleMessages
from nodeherd_chatops.memory import Memory, Posted
from nodeherd_chatops.settings import SlackSettings
from nodeherd_chatops.slack import Slack
from nodeherd_cli.snapshots.recorded import read_recorded
from nodeherd_janitor.resque.archive import replay_archived
from nodeherd_janitor.resque.keys import Keys
from tests.formats.answers import purchase_id
from tests.formats.newer import edited, newer_format, rewrite_hash, with_members
from tests.support.commands import Commands
from tests.support.cycling import request_spec
from tests.support.records import NOW, node
from tests.support.resque import dump
from tests.support.slack import CHANNEL

NEWER = "in format 2, from a newer release"
ENTRY = Entry("ours", Kind.ACTION, NOW, "it happened")


@pytest.mark.parametrize(
    ("stored", "error", "message"),
    [
        (newer_format(pack(ENTRY)), NewerFormat, NEWER),
        (with_members(pack(ENTRY), kind="omen"), NewerFormat, "only a newer release.*'omen'"),
        (with_members(pack(ENTRY), action={"intent": {"is": "Fly"}}), NewerFormat, "'Fly'"),
        (with_members(pack(ENTRY), at="noon"), UnreadableFormat, "cannot be read"),
        (pack(ENTRY)[:-3], UnreadableFormat, "cannot be read"),
        (pack(ENTRY).replace(b"ours", b"\xffurs"), UnreadableFormat, "cannot be read"),
        (b"\1\x81\xa1x" + b"\x91" * 100_000, UnreadableFormat, "cannot be read"),
        (b"", UnreadableFormat, "cannot be read"),
    ],
    ids=["version", "enum", "kind", "type", "short", "not UTF-8", "deep", "empty"],
)
def test_newer_is_told_from_damaged(stored, error, message):
    with pytest.raises(UnreadableFormat, match=message) as raised:
        unpack(stored, Entry)
    assert raised.type is error


@pytest.mark.parametrize(
    ("key", "read"),
    [
        ("progress", read_progress),
        ("sweeps", lambda store: read_last_sweeps(store, NOW)),
        ("jobs", lambda store: read_jobs_started(store, NOW)),
    ],
)
def test_a_report_is_read_with_added_fields_and_skipped_in_a_newer_format(
    restored, caplog, key, read
):
    as_written = read(restored)
    rewrite_hash(restored, restored.key(key), lambda stored: with_members(stored, mood=["calm"]))
    assert read(restored) == as_written
    rewrite_hash(restored, restored.key(key), newer_format)
    before = dump(restored.redis)

    assert not read(restored)
    assert not read(restored)
    assert caplog.text.count(NEWER) == 1
    assert dump(restored.redis) == before


def test_a_newer_process_is_not_forgotten_as_one_that_has_ended(restored):
    key = restored.key("progress")
    rewrite_hash(restored, key, newer_format)
    theirs = restored.redis.hgetall(key)
    report_progress(restored, Progress("actuator", "pod/2", "0.9", NOW + 1000))
    assert theirs.items() < restored.redis.hgetall(key).items()


def test_a_container_end_is_skipped_and_the_others_are_read(restored, caplog):
    key = restored.key("container-ends")
    restored.redis.zadd(key, {newer_format(restored.redis.zrange(key, 0, 0)[0]): NOW})
    assert [pod.key for pod in read_ends(restored, NOW)] == ["shop/worker"]
    assert NEWER in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: zlib.compress(newer_format(zlib.decompress(stored))), NEWER),
        (lambda stored: stored[:-5], "cannot be read"),
    ],
)
def test_verdicts_are_skipped(restored, caplog, change, message):
    rewrite_hash(restored, restored.key("verdicts", "grow"), change)
    assert read_overview(restored, Scope.GROW) is None
    assert message in caplog.text


def test_history_keeps_newer_entries_and_reads_past_pages_of_them(
    store, redis_url, monkeypatch, caplog
):
    history = History(store)
    with monkeypatch.context() as patch:
        patch.setattr(history_module, "pack", lambda entry: newer_format(pack(entry)))
        for number in range(250):
            history.append(Entry(f"theirs-{number}", Kind.ACTION, NOW, "unknown"))
    history.append(ENTRY)

    assert [entry for _, entry in history.after("0-0")] == [ENTRY]
    assert store.redis.xlen(store.key("history", "entries")) == 251
    commands = Commands({"NODEHERD_REDIS_URL": redis_url, "NODEHERD_CLUSTER_NAME": "lab"})
    assert [item["id"] for item in commands.json("history")] == ["ours"]
    assert NEWER in caplog.text


def test_a_recorded_input_is_refused(restored):
    plan_id = purchase_id(restored)
    key = restored.key("history", "input", plan_id)
    newer = newer_format(zlib.decompress(restored.redis.hget(key, "plan")))
    restored.redis.hset(key, "plan", zlib.compress(newer))
    with pytest.raises(NotFound, match=NEWER):
        PlanInputs(restored).read(plan_id)


def test_an_exported_plan_is_refused_for_its_version_and_not_its_content():
    with pytest.raises(BadInput, match="apiVersion: this release reads only nodeherd/v1"):
        read_recorded(b'{"input": "reshaped", "apiVersion": "nodeherd/v2"}', "plan.json")


@pytest.mark.parametrize("unknown", ["nodeherd.dream x", "nodeherd.tick upkeep"])
def test_an_unknown_timer_stays_and_holds_up_no_other(store, caplog, unknown):
    timers, ours = Timers(store), Wakeup(Task.TICK, "grow")
    store.redis.zadd(timers.key, {unknown: NOW - 1})
    timers.set(ours, NOW)
    assert timers.take_due(NOW) == [ours]
    assert store.redis.zcard(timers.key) == 2
    assert unknown in caplog.text


def test_the_deletion_of_an_unknown_kind_of_record_changes_nothing():
    records = Records([node("n1"), node("n2")])
    records.apply(Change(deletes=(("Gadget", "n1"), ("Node", "n2"))))
    assert list(records[Node]) == ["n1"]


def test_whoever_sends_a_newer_request_is_told_and_nothing_is_done(store):
    store.redis.set(store.key("request", "r"), newer_format(pack(Request("ann"))))
    answer_request(store, "r", pytest.fail)
    with pytest.raises(Refused, match=NEWER):
        listen_for_answer(store, "r", str)


def test_a_newer_reply_does_not_pass_for_a_refusal(store):
    store.redis.rpush(store.key("reply", "r"), newer_format(pack({})))
    with pytest.raises(Refused, match=f"may have acted.*{NEWER}"):
        listen_for_answer(store, "r", str)


def test_a_newer_proposal_stays_for_a_replica_that_can_read_it(store):
    key = store.key("slack", "proposal", "U1", "p")
    store.redis.set(key, newer_format(pack({})))
    with pytest.raises(Refused, match=NEWER):
        Memory(store).take_proposal("U1", "p")
    assert store.redis.exists(key)


def test_a_message_that_a_newer_replica_posted_holds_up_no_other(store, slack, caplog):
    requests = [
        CycleRequest(f"ops/{uid}", uid, "1", request_spec(), created_at=time.time()) for uid in "ab"
    ]
    EventWriter(store).start_epoch(requests, time.time())
    key, theirs = store.key("slack", "posted", "a"), newer_format(pack(Posted("C", "1", 0)))
    store.redis.set(key, theirs)
    client = Slack(load_settings(SlackSettings, {}, slack.env), "lab")

    CycleMessages(store, Memory(store), client, CHANNEL, time.time).update()

    (message,) = slack.messages.values()
    assert "ops/b" in message["text"]
    assert store.redis.get(key) == theirs
    assert NEWER in caplog.text


def test_an_archived_job_is_kept_if_newer_and_replayed_whatever_its_reason(restored):
    client, keys = restored.redis, Keys("resque")
    key = keys.archived("job-1")
    about = client.hget(key, "about")
    client.hset(key, "about", edited(about, version=2))
    before = dump(client)
    with pytest.raises(NewerFormat, match=f"job-1 is {NEWER}"):
        replay_archived(client, keys, "job-1")
    assert dump(client) == before

    client.hset(key, "about", edited(about, reason="Cursed", priority=1))
    replay_archived(client, keys, "job-1")
    assert client.llen(keys.queue("mail")) == 1
