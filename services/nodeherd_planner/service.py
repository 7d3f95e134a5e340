"""One scope's planner as a Celery worker."""

import time

from nodeherd.model.plans import Scope
from nodeherd.model.policy import Policy
from nodeherd.model.wakeups import Task
from nodeherd.runtime.health import Health
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, planner_queue, waker
from nodeherd.runtime.workers import run_worker
from nodeherd.store.store import Store
from nodeherd_planner.planner import Planner


def run_planner(service: ServiceSettings, scope: Scope, policy: Policy, health: Health) -> None:
    app = celery_app(service)
    store = Store.connect(service.redis_url, service.cluster_name)
    planner = Planner(store, scope, policy, waker(app), time.time)

    def plan(_scope: str) -> str:
        return planner.run()

    handlers = {Task.PLAN: plan, Task.TICK: plan}
    run_worker(app, store, health, queue=planner_queue(scope), handlers=handlers)
