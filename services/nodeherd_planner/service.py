"""One scope's planner as a Celery worker."""

import time

from nodeherd.model.plans import Scope
from nodeherd.model.policy import Policy
from nodeherd.model.wakeups import Task
from nodeherd.runtime.health import Health
from nodeherd.runtime.metrics import on_scrape
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import ActionFailed, celery_app, waker
from nodeherd.runtime.workers import run_worker
from nodeherd.store.queues import planner_queue
from nodeherd.store.store import Store
from nodeherd_planner.planner import Planner
from nodeherd_planner.replay.task import Replayer


def run_planner(
    service: ServiceSettings,
    scope: Scope,
    policy: Policy,
    health: Health,
    history_size: int,
    dry_run: bool,
) -> None:
    app = celery_app(service)
    store = Store.connect(service.redis_url, service.cluster_name)
    planner = Planner(store, scope, policy, waker(app), time.time, history_size, dry_run)
    on_scrape(planner.latest.collect)

    def plan(_scope: str) -> str:
        result = planner.answer()
        # The cloud accepted the call and failed later, so no step of the actuator shows it.
        if planner.failures:
            raise ActionFailed(result)
        return result

    handlers = {Task.PLAN: plan, Task.TICK: plan, Task.REPLAY: Replayer(store, planner).run}
    run_worker(app, store, health, queue=planner_queue(scope), handlers=handlers)
