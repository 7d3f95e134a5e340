import threading
import time
from functools import partial

import pytest
from prometheus_client import REGISTRY

from nodeherd.model.actions import Action, Grow
from nodeherd.model.errors import Unavailable
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.consumption import STUCK_AFTER, Consumption
from nodeherd.runtime.health import ALIVE, READY, Health
from nodeherd.runtime.metrics import measure_queues
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import ActionFailed, WillRetry, celery_app, waker
from nodeherd.store.progress import Progress, report_progress
from nodeherd_actuator.cloud_reach import CloudReach
from tests.support.waiting import wait_for


class Worker:
    def __init__(self, waiting):
        self.now = 0.0
        self.consumption = Consumption(waiting, lambda: self.now)
        self.run = self.consumption.counting("test", lambda work: work())

    def is_stuck_later(self):
        self.consumption.look()
        self.now += STUCK_AFTER
        self.consumption.look()
        return bool(self.consumption.problems(ALIVE))


def test_a_worker_is_stuck_only_while_work_waits_and_none_ends(redis_url, store):
    worker = Worker(lambda: measure_queues(store)["actuator"])
    wake = waker(celery_app(ServiceSettings("lab", redis_url)))
    wake(Wakeup(Task.SWEEP))
    assert not worker.is_stuck_later()

    wake(Wakeup(Task.STEP, "a-1"))
    assert worker.is_stuck_later()

    worker.run(str)
    assert not worker.consumption.problems(ALIVE)


def test_a_task_that_hangs_counts_though_the_queue_is_empty():
    worker, release = Worker(lambda: 0), threading.Event()
    threading.Thread(target=partial(worker.run, release.wait)).start()
    try:
        wait_for(worker.is_stuck_later, "the hang to show")
    finally:
        release.set()
    wait_for(lambda: not worker.is_stuck_later(), "its end to show")


@pytest.mark.parametrize(("error", "outcome"), [(WillRetry, "done"), (ActionFailed, "failed")])
def test_a_step_counts_as_failed_only_when_its_action_has(error, outcome):
    def step(message):
        raise error(message)

    with pytest.raises(error):
        Consumption(lambda: 0).counting(error.__name__, step)("throttled")
    labels = {"task": error.__name__, "outcome": outcome}
    assert REGISTRY.get_sample_value("nodeherd_tasks_total", labels) == 1


def test_a_lost_redis_is_no_reason_for_a_restart():
    depths = [1, 1]

    def waiting():
        if not depths:
            raise Unavailable("Redis", "gone")
        return depths.pop()

    worker = Worker(waiting)
    assert worker.is_stuck_later()
    with pytest.raises(Unavailable):
        worker.consumption.look()
    assert not worker.consumption.problems(ALIVE)


class FickleCloud:
    polls, down = 0, False

    def ping(self):
        self.polls += 1
        if self.down:
            raise Unavailable("AWS", "no route")


@pytest.mark.parametrize("first_to_know", ["a step", "the watcher"])
def test_the_cloud_is_asked_only_while_there_is_doubt(store, first_to_know):
    def watcher_says(*problems):
        report_progress(store, Progress("watcher", "w", "1", time.time(), problems=problems))

    cloud = FickleCloud()
    reach = CloudReach(cloud, store)
    watcher_says("cloud: starting")
    reach.probe()
    reach.probe()
    assert cloud.polls == 1

    cloud.down = True
    if first_to_know == "a step":
        reach.notice(Action("a-1", Grow("general", 1, 1), "d", 0.0, failures=1))
    else:
        watcher_says("cloud: AWS is unavailable")
    for _ in range(2):
        with pytest.raises(Unavailable):
            reach.probe()
        watcher_says()

    cloud.down = False
    reach.probe()
    reach.probe()
    assert cloud.polls == 4


def test_a_service_that_is_still_loading_is_alive_and_not_ready():
    health = Health()
    assert (health.check(READY), health.check(ALIVE)) == (["starting"], [])

    health.working("redis")
    assert not health.check(READY)
