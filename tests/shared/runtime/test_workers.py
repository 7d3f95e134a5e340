import re
import sys
from contextlib import suppress

import pytest

from nodeherd.model.errors import Unavailable
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.processes import Child
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store.queues import queue_depths
from tests.support.waiting import wait_for

# A task's subject is a file. It makes that file, and runs for as long as the file is there.
WORKER = """
import sys, time
from pathlib import Path
from nodeherd.model.wakeups import Task
from nodeherd.runtime.health import Health
from nodeherd.runtime.logs import configure_logs
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app
from nodeherd.runtime.workers import run_worker
from nodeherd.store.store import Store

def hold(path):
    Path(path).touch()
    while Path(path).exists():
        time.sleep(0.05)
    return "let go"

settings = ServiceSettings("lab", sys.argv[1])
configure_logs(settings.logs, "worker")
store = Store.connect(sys.argv[1], "lab")
run_worker(celery_app(settings), store, Health(), queue="actuator", handlers={Task.STEP: hold})
"""


def restart(redis, finish_task):
    redis.restart()
    finish_task()


def drop_connections(redis, finish_task):
    finish_task()
    redis.client.client_kill_filter(_type="normal")
    redis.client.client_kill_filter(_type="pubsub")


def refusals(redis):
    return redis.client.info("errorstats").get("errorstat_OOM", {"count": 0})["count"]


def fill(redis, finish_task):
    redis.client.config_set("maxmemory", 1)
    drop_connections(redis, finish_task)
    wait_for(lambda: refusals(redis), "the worker to meet a full Redis")
    redis.client.config_set("maxmemory", 0)


@pytest.mark.parametrize("fault", [restart, drop_connections, fill])
def test_a_worker_outlives_a_fault_of_redis_in_mid_task(fault, start_redis, tmp_path):
    redis, log = start_redis(), tmp_path / "log"
    wake = waker(celery_app(ServiceSettings("lab", redis.url)))
    worker = Child("worker", [sys.executable, "-c", WORKER, redis.url], log=log)

    def takes(task):
        worker.check()
        with suppress(Unavailable):
            wake(Wakeup(Task.STEP, str(task)))
        return task.exists()

    try:
        wake(Wakeup(Task.STEP, str(first := tmp_path / "first")))
        wait_for(first.exists, "the first task to run")
        fault(redis, first.unlink)
        wait_for(lambda: takes(tmp_path / "second"), "a later task to run")
    finally:
        worker.kill()
    assert not re.search("Traceback|Warning", log.read_text())


def test_a_worker_drops_a_task_of_a_newer_release_and_takes_the_next(redis_url, store, tmp_path):
    app, task = celery_app(ServiceSettings("lab", redis_url)), tmp_path / "known"
    app.send_task("nodeherd.dream", ["x"], queue="actuator")
    app.send_task(Task.STEP.value, [str(tmp_path / "odd"), "more"], queue="actuator")
    waker(app)(Wakeup(Task.STEP, str(task)))
    worker = Child("worker", [sys.executable, "-c", WORKER, redis_url], log=tmp_path / "log")
    try:
        wait_for(task.exists, "the known task to run")
        assert queue_depths(store)["actuator"] == 0
        assert not (tmp_path / "odd").exists()
    finally:
        worker.kill()
