import itertools
import os
import time
from contextlib import ExitStack

import pytest
from celery.events import Event
from urllib3 import make_headers

from nodeherd.model.errors import BadInput
from nodeherd.model.history import Kind
from nodeherd.model.wakeups import IDLE, Task, Wakeup
from nodeherd.runtime.flags import load_settings
from nodeherd.runtime.flower import FlowerSettings
from nodeherd.runtime.flower_events import HELD_FOR, TaskFilter
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import WillRetry, celery_app, waker
from nodeherd.store.history import History
from nodeherd.store.queues import QUEUES
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_planner.planner import Planner
from tests.support.operating import OperatedWorld
from tests.support.prometheus import fetch, status_at
from tests.support.waiting import wait_for


class Screen:
    def __init__(self):
        self.now, self.rows, self._ids = 0.0, {}, itertools.count()
        self.task_filter = TaskFilter(self._show, lambda: self.now)

    def start(self, task, subject):
        uuid = str(next(self._ids))
        received = {"type": "task-received", "name": task, "args": repr([subject])}
        for event in (received, {"type": "task-started"}):
            self.task_filter.take(event | {"uuid": uuid})
        return uuid

    def run(self, task, subject, result):
        ending = {"type": "task-succeeded", "result": repr(result)}
        self.task_filter.take(ending | {"uuid": self.start(task, subject)})

    def shown(self):
        return [(row["args"], row.get("result")) for row in self.rows.values()]

    def _show(self, event):
        self.rows.setdefault(event["uuid"], {}).update(event)


def test_idle_tasks_and_repeated_waits_get_no_row():
    screen = Screen()
    for task in (Task.PLAN, Task.TICK, Task.STEP, Task.SWEEP):
        screen.run(task, "grow", IDLE)
    screen.run(Task.TICK, "disrupt", "retire n1: it's empty")
    for result in ("draining", "waiting", "waiting", "waiting", "draining"):
        screen.run(Task.STEP, "a-1", result)
    screen.run(Task.STEP, "a-2", "draining")

    assert screen.shown() == [
        ("disrupt", "retire n1: it's empty"),
        ("a-1", "draining"),
        ("a-1", "waiting"),
        ("a-1", "draining"),
        ("a-2", "draining"),
    ]


def test_a_failure_and_a_slow_task_always_get_one():
    screen = Screen()
    failure = {"type": "task-failed", "exception": "TaskFailed('no room')"}
    screen.task_filter.take(failure | {"uuid": screen.start(Task.TICK, "grow")})
    screen.start(Task.SWEEP, "")
    screen.task_filter.release_slow_tasks()
    assert screen.shown() == [("grow", "no room")]

    screen.now = HELD_FOR
    screen.task_filter.release_slow_tasks()
    assert screen.shown() == [("grow", "no room"), ("", None)]


def test_retries_get_a_row_for_each_cause():
    screen = Screen()
    for cause in ("throttled", "throttled", "timed out"):
        retry = {"type": "task-retried", "exception": repr(WillRetry(f"grow web: {cause}"))}
        screen.task_filter.take(retry | {"uuid": screen.start(Task.STEP, "a-1")})
    assert screen.shown() == [("a-1", "grow web: throttled"), ("a-1", "grow web: timed out")]


def test_a_plan_tells_of_a_failed_launch_and_of_itself_under_historys_ids(store, monkeypatch):
    said, run = [], Planner.run

    def noted(planner):
        planner.failures = []
        said.append((run(planner), bool(planner.failures)))

    monkeypatch.setattr(Planner, "run", noted)
    world = OperatedWorld(store)
    world.run(3)
    world.aws.datacenter.run_out_of_capacity("cheap")
    world.cluster.apps["web"].replicas = 12
    (failed,) = world.until(lambda: world.history(failed=True))

    (line,) = [line for line, has_failed in said if has_failed]
    assert line.startswith(f"{failed.id}: launch machines in cheap: InsufficientInstanceCapacity")
    plan_id = next(line for line, _ in said if ": grow cheap" in line).partition(":")[0]
    assert History(store).find(plan_id).kind is Kind.PLAN


def fall_silent(app, *workers):
    """Flower dates a worker's last sign of life by its task's clock: here, ten minutes ago."""
    with app.events.default_dispatcher() as events:
        for worker in workers:
            fields = {"uuid": worker, "hostname": worker, "clock": 1, "pid": 1}
            event = Event("task-started", timestamp=time.time() - 600, **fields)
            exchange = events.exchange
            events.producer.publish(event, "task.started", exchange=exchange, declare=[exchange])


@pytest.mark.parametrize("address", [":5555", "0.0.0.0:5555", "[::]:5555"])
def test_beyond_loopback_a_login_is_needed(address):
    with pytest.raises(BadInput, match="--flower-login"):
        load_settings(FlowerSettings, {"flower_address": [address]}, {})


def test_flower_outlasts_redis_lists_every_queue_and_changes_nothing(start_redis, tmp_path):
    redis = start_redis("--requirepass", "planted")
    url = redis.url.replace("://", "://:planted@")
    redis.kill()
    with ExitStack() as stack:
        health, site = (f"{HOST}:{reserve_port(stack)}" for _ in range(2))
        flags = [f"--address={health}", f"--flower-address={site}", "--flower-login=on:call"]
        environment = os.environ | {"NODEHERD_REDIS_URL": url}
        child = Child(
            "flower", [*NODEHERD, "run", "flower", *flags], env=environment, log=tmp_path / "log"
        )
        stack.callback(child.kill)
        login = {"headers": make_headers(basic_auth="on:call")}

        wait_for(lambda: (r := fetch(health, "/ready")) and b"Redis is" in r.data, "the cause")
        assert status_at(site, "/broker", **login, timeout=60) == 200
        redis.start()
        wait_for(lambda: status_at(health, "/ready") == 200, "it to be ready")
        app = celery_app(ServiceSettings(redis_url=url))
        waker(app)(Wakeup(Task.STEP, "a-1"))

        queues = fetch(site, "/api/queues/length", **login).json()["active_queues"]
        assert {q["name"]: q["messages"] for q in queues} == dict.fromkeys(QUEUES, 0) | {
            "actuator": 1
        }
        assert b"planted" not in fetch(site, "/broker", **login).data
        assert status_at(site, "/tasks") == 401
        assert status_at(site, "/api/task/send-task/nodeherd.sweep", "POST", **login) == 403

        planner = [*NODEHERD, "run", "planner", "--scope=grow", f"--address={HOST}:0"]
        stack.callback(Child("planner", planner, env=environment, log=tmp_path / "planner").kill)
        (worker,) = wait_for(
            lambda: fetch(site, "/workers?json=1", **login).json()["data"], "events to flow again"
        )

        def its_settings():
            fetch(site, "/api/workers?refresh=1", **login, timeout=60)
            page = fetch(site, f"/worker/{worker['hostname']}", **login).data
            return b"broker_url" in page and page

        assert b"planted" not in wait_for(its_settings, "the worker's page")

        def online():
            rows = fetch(site, "/workers?json=1", **login).json()["data"]
            return {row["hostname"]: row["status"] for row in rows}

        fall_silent(app, "planner-grow-1@replaced", "actuator-1@missing")
        expected = {worker["hostname"]: True, "actuator-1@missing": False}
        wait_for(lambda: online() == expected, "only the replaced worker to be forgotten")
    errors = [line for line in child.log.read_text().splitlines() if '"level": "info"' not in line]
    assert len(errors) == 1
    assert "Redis is unavailable" in errors[0]
