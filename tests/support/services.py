"""nodeherd's services as real processes on a lab."""

import json
import os
import time
from contextlib import ExitStack

import pytest

from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.processes import Child, stop_all
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store.epoch import EpochEnded
from nodeherd.store.events import EventReader
from nodeherd.store.ledger import Ledger
from nodeherd.store.store import Store
from nodeherd.store.timers import timers_key
from nodeherd_cli.supervisor import NODEHERD
from tests.support.waiting import wait_for

# Seconds where production waits minutes.
QUICK = {
    "cloud_read_lag": "300ms",
    "scan_interval": "1s",
    "scale_down_delay_after_add": "0s",
    "scale_down_delay_after_failure": "0s",
    "scale_down_unneeded_time": "1s",
    "node_delete_delay_after_taint": "300ms",
}
ONE_OF_EACH = ("watcher", "planner --scope=grow", "planner --scope=disrupt", "actuator")


class Services:
    def __init__(self, lab, flags):
        self.lab = lab
        self.flags = QUICK | flags
        self.children = []
        self.store = Store.connect(lab.redis_url, "lab")

    def start(self, service, env=None, **flags):
        """`service` is what follows `nodeherd run`."""
        given = [f"--{name.replace('_', '-')}={to}" for name, to in (self.flags | flags).items()]
        child = Child(
            service,
            [*NODEHERD, "run", *service.split(), *given],
            env=os.environ | self.lab.env | (env or {}),
            log=self.lab.directory.path / f"nodeherd-{len(self.children)}.log",
        )
        self.children.append(child)
        return child

    def running(self, service):
        return next(c for c in self.children if c.name.startswith(service) and c.running)

    def open_actions(self, kind):
        try:
            actions = Ledger(self.store).read(time.time()).view.actions
        except EpochEnded:
            return []
        return [action for action in actions if isinstance(action.intent, kind)]

    def fresh_at(self):
        news = EventReader(self.store).read(None)
        return news.fresh_at if news else 0

    def plan_for(self, scope, seconds):
        """Wakes a planner until it has made plans that lie so far apart, to outlast its timers."""
        tick = Wakeup(Task.TICK, scope)
        wake = waker(celery_app(ServiceSettings("lab", self.lab.redis_url)))
        timers = timers_key(self.store)

        def plan_once():
            asked_at = time.time()
            self.store.redis.zrem(timers, str(tick))
            wake(tick)
            wait_for(lambda: self.store.redis.zscore(timers, str(tick)), "a plan")
            return asked_at

        plan_once()
        first = time.time()
        wait_for(lambda: plan_once() > first + seconds, "later plans")

    def logs(self):
        lines = (line for child in self.children for line in child.log.read_text().splitlines())
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]

    def logged(self, words):
        return [line for line in self.logs() if words in line["event"]]

    def close(self):
        stop_all(self.children, grace=1)
        # Pytest shows this for a test that failed.
        for line in sorted(self.logs(), key=lambda line: line["timestamp"])[-150:]:
            print(
                line["timestamp"][14:23], line["service"], line["event"], line.get("exception", "")
            )


@pytest.fixture
def start_services(start_lab):
    """`start_services(lab, names=ONE_OF_EACH, **flags)`. Depends on the lab so as to stop first."""
    with ExitStack() as stack:

        def start(lab, names=ONE_OF_EACH, **flags):
            services = Services(lab, flags)
            stack.callback(services.close)
            for name in names:
                services.start(name)
            return services

        yield start
