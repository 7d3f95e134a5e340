import pytest

from nodeherd.model.groups import CloudPoll
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.store.wakeups import acknowledge
from nodeherd_watcher.mirror import Batch
from nodeherd_watcher.planner_alarm import PlannerAlarm
from tests.support.records import NOW, node, pod

GROW, DISRUPT = Wakeup(Task.PLAN, "grow"), Wakeup(Task.PLAN, "disrupt")


@pytest.fixture
def woken(monkeypatch):
    monkeypatch.setattr("nodeherd.store.wakeups.COLLAPSE_MILLISECONDS", 600_000)
    return []


@pytest.fixture
def publish(store, woken):
    alarm = PlannerAlarm(store, woken.append)

    def publish(batch, now):
        alarm.published(batch, now)
        alarm.ring_if_due(now)

    return publish


def test_growing_wakes_at_once_and_again_only_when_its_task_has_begun(store, publish, woken):
    for now in (0.0, 0.1, 0.2):
        publish(Batch([node("n1")]), now)
    assert woken == [GROW]
    acknowledge(store, GROW)
    publish(Batch([node("n1")]), 0.3)
    assert woken == [GROW, GROW]


def test_a_new_pod_wakes_growing_with_its_verdict_or_soon_without(store, publish, woken):
    publish(Batch([*pod("web", unschedulable=None)]), 0.0)
    assert woken == []
    publish(Batch([*pod("web")]), 0.01)
    assert woken == [GROW]
    acknowledge(store, GROW)
    publish(Batch([*pod("api", unschedulable=None)]), 0.5)
    assert woken == [GROW]
    publish(Batch([*pod("job", unschedulable=None)]), 0.7)
    assert woken == [GROW, GROW]


def test_disruption_wakes_about_once_a_second(store, publish, woken):
    for eighth in range(40):
        publish(Batch([node("n1")]), eighth / 8)
        acknowledge(store, DISRUPT)
    assert woken.count(DISRUPT) == 4


def test_a_changed_mark_wakes_disruption_at_once(publish, woken):
    publish(Batch([node("n1")], marks_changed=True), 0.0)
    assert woken == [GROW, DISRUPT]


def test_every_poll_that_changed_nothing_ticks(publish, woken):
    publish(Batch([CloudPoll(NOW)]), 0.0)
    publish(Batch([CloudPoll(NOW + 1)]), 1.0)
    assert woken == [Wakeup(Task.TICK, "grow"), Wakeup(Task.TICK, "disrupt")] * 2
