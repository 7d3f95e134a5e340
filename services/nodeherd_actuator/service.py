"""The actuator as a Celery worker."""

import time
from collections.abc import Callable
from functools import partial

from nodeherd.clouds.connect import connect_cloud
from nodeherd.clouds.settings import CloudSettings
from nodeherd.kube.api import KubeApi
from nodeherd.kube.cluster import KubeCluster
from nodeherd.model.actions import Action, Outcome, describe
from nodeherd.model.history import entry_for, is_routine
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.wakeups import IDLE, Task
from nodeherd.runtime.health import Health
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import ActionFailed, WillRetry, celery_app, waker
from nodeherd.runtime.workers import run_worker
from nodeherd.store.events import request_poll
from nodeherd.store.queues import ACTUATOR_QUEUE
from nodeherd.store.store import Store
from nodeherd_actuator.check_settings import CheckSettings
from nodeherd_actuator.cloud_reach import CloudReach
from nodeherd_actuator.endpoints import Endpoints
from nodeherd_actuator.hold_failsafe import HoldFailsafe
from nodeherd_actuator.metrics import count_action
from nodeherd_actuator.runner import Runner
from nodeherd_actuator.work import World

_THREADS = 8


def run_actuator(
    service: ServiceSettings,
    cloud: CloudSettings,
    read_lag: float,
    health: Health,
    checks: CheckSettings,
    dry_run: bool,
) -> None:
    app = celery_app(service)
    store = Store.connect(service.redis_url, service.cluster_name)
    cluster = KubeCluster(KubeApi(service.kube.kubeconfig, service.kube.context), service.namespace)
    poll_soon = partial(request_poll, store)
    world = World(cluster, connect_cloud(cloud), time.time, read_lag, poll_soon, Endpoints(checks))
    runner = Runner(store, world, waker(app), dry_run)
    reach = CloudReach(world.cloud, store)

    def step(action_id: str) -> str:
        action = runner.run(action_id)
        if action is None:
            return IDLE
        count_action(store, action)
        reach.notice(action)
        return _result_of(action)

    probes: dict[str, Callable[[], object]] = {
        "kubernetes": partial(cluster.config, PAUSES_CONFIG),
        "cloud": reach.probe,
    }
    if not dry_run:
        probes["held nodes"] = HoldFailsafe(cluster, store).look
    run_worker(
        app,
        store,
        health,
        queue=ACTUATOR_QUEUE,
        handlers={Task.STEP: step},
        threads=_THREADS,
        probes=probes,
    )


def _result_of(action: Action) -> str:
    """Raises where Flower should list the step as failed, as history does, or as retried."""
    entry = entry_for(action, time.time())
    if entry and entry.outcome is Outcome.FAILED:
        raise ActionFailed(f"{entry.summary}: {entry.message}")
    if action.failures and action.outcome is None:
        raise WillRetry(f"{describe(action.intent)}: {action.message}")
    return IDLE if is_routine(action.intent) else action.message
