import time
from types import SimpleNamespace

import pytest
import redis
from structlog.testing import capture_logs

from nodeherd.model.errors import Unavailable
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.records import Records
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.store.events import EventWriter
from nodeherd_watcher.mirror import Mirror
from nodeherd_watcher.planner_alarm import PlannerAlarm
from nodeherd_watcher.publisher import BURST, FLUSH_EVERY, Publisher
from tests.support.records import node, pod


@pytest.fixture
def rig(store, stream, monkeypatch):
    monkeypatch.setattr("nodeherd_watcher.publisher.BEAT_EVERY", 0)
    rig = SimpleNamespace(mirror=Mirror(Records()), woken=[], alive=True)
    alarm = PlannerAlarm(store, rig.woken.append)
    rig.step = Publisher(
        EventWriter(store),
        rig.mirror,
        alarm,
        None,
        watches_alive=lambda: rig.alive,
        has_epoch=False,
    ).step
    rig.step()
    stream.catch_up()
    return rig


def add_nodes(mirror, indexes):
    for index in indexes:
        mirror.report(Node, f"n{index}", [node(f"n{index}")])


def test_only_changes_past_the_first_few_wait_for_a_flush(rig, monkeypatch):
    waits, now = [], time.monotonic()
    clock = SimpleNamespace(time=time.time, monotonic=lambda: now + sum(waits), sleep=waits.append)
    monkeypatch.setattr("nodeherd_watcher.publisher.time", clock)
    for index in range(BURST + 3):
        add_nodes(rig.mirror, [index])
        rig.step()
    assert [wait for wait in waits if wait > 1e-6] == pytest.approx([FLUSH_EVERY] * 3)


def test_a_flood_keeps_the_epoch_and_is_not_fresh_until_published(rig, stream, monkeypatch):
    monkeypatch.setattr("nodeherd_watcher.mirror.BATCH_OBJECTS", 2)
    monkeypatch.setattr("nodeherd.store.events_checkpoints.PART_RECORDS", 2)
    monkeypatch.setattr("nodeherd.store.events_writer.CHECKPOINT_EVENTS", 3)
    before = stream.latest
    add_nodes(rig.mirror, range(40))
    for _ in range(19):
        rig.step()
    assert stream.catch_up().fresh_at == before.fresh_at

    rig.step()
    assert stream.catch_up().fresh_at > before.fresh_at
    assert len(stream.records[Node]) == 40
    assert stream.position.epoch == before.position.epoch


def test_an_epoch_that_starts_with_a_dead_watch_is_no_fresher_than_the_last(rig, store, stream):
    before, rig.alive = stream.latest, False
    store.redis.flushall()
    rig.step()
    rig.step()
    assert stream.catch_up().position.epoch != before.position.epoch
    assert stream.latest.fresh_at == before.fresh_at


def test_a_change_that_met_an_outage_is_published_and_announced(rig, store, stream, monkeypatch):
    def refuse(*_arguments):
        raise redis.ConnectionError

    add_nodes(rig.mirror, [1])
    with monkeypatch.context() as patch:
        patch.setattr(store.redis, "evalsha", refuse)
        with pytest.raises(Unavailable):
            rig.step()
    rig.woken.clear()
    rig.step()
    stream.catch_up()
    assert stream.touched(Node) == ["n1"]
    assert Wakeup(Task.PLAN, "grow") in rig.woken


def test_an_unschedulable_pod_is_logged_with_its_decision(rig, stream):
    rig.mirror.report(Pod, "default/web", pod("web"))
    with capture_logs() as logs:
        rig.step()
    assert [(line["decision"], line["pods"]) for line in logs] == [
        (f"{stream.position.epoch}-1", ["default/web"])
    ]
