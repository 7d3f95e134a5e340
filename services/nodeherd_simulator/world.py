"""The real planners and the real runner, around a model cluster and cloud, on a virtual clock."""

import math
from dataclasses import dataclass
from functools import cached_property

from nodeherd.clouds.cloud import Cloud
from nodeherd.kube.cluster import Cluster
from nodeherd.model.plans import LIVE_SCOPES, Scope
from nodeherd.model.pod_verdicts import PodVerdict
from nodeherd.model.policy import Policy
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.store.store import Store
from nodeherd.store.timers import Timers
from nodeherd_actuator import work
from nodeherd_actuator.endpoints import Endpoints
from nodeherd_actuator.runner import Runner
from nodeherd_planner.decision import plan_from
from nodeherd_planner.planner import Planner
from nodeherd_simulator.cluster import ModelCluster
from nodeherd_simulator.watcher import ModelWatcher
from nodeherd_simulator.wire import Wire, WiredRedis
from nodeherd_watcher.timers import CHECK_EVERY


@dataclass
class VirtualClock:
    now: float

    def __call__(self) -> float:
        return self.now


class World:
    """Nothing that happens in it takes time. Its owner moves the clock, and calls `settle`."""

    watcher_type = ModelWatcher
    # No task is lost here, so a planner needs no wake-up but those that it asks for.
    longest_sleep = math.inf
    # Whether plans, verdicts and metrics are kept. No decision reads them.
    reporting = False

    def __init__(
        self, store: Store, policy: Policy, clock: VirtualClock, cluster: ModelCluster, cloud: Cloud
    ) -> None:
        """Empties the Redis of `store`."""
        store.redis.flushall()
        self.policy = policy
        self.clock = clock
        self.cluster = cluster
        self.cloud = cloud
        self.endpoints = Endpoints()
        self.wire = Wire(store.redis)
        self._store = Store(WiredRedis(self.wire, self.wire.send), store.prefix)
        self.watcher = self.watcher_type(self._store, cluster, cloud, self.wake)
        self._timers = Timers(self._store)
        self._tasks: dict[Wakeup, None] = {}

    @property
    def now(self) -> float:
        return self.clock.now

    def wake(self, wakeup: Wakeup) -> None:
        is_tick = wakeup.task is Task.TICK
        self._tasks[Wakeup(Task.PLAN, wakeup.subject) if is_tick else wakeup] = None

    def ring_timers(self) -> None:
        for wakeup in self._timers.take_due(self.now):
            self.wake(wakeup)

    def settle(self) -> float:
        """Does all that is due now. Returns when nodeherd next has something to do."""
        self.ring_timers()
        while True:
            self.cluster.advance()
            self.watcher.advance(self.now)
            if not self._tasks:
                break
            # A plan sees what the steps before it did, so that one plan serves for all of them.
            steps = [task for task in self._tasks if task.task is Task.STEP]
            for task in steps or list(self._tasks):
                del self._tasks[task]
                if steps:
                    self._runner.run(task.subject)
                else:
                    self._planners[task.subject].run()
        if not self.cluster.nodes:
            # With no nodes, that planner takes its view for stale, and wakes every two seconds.
            self._timers.clear(Wakeup(Task.TICK, Scope.DISRUPT))
        return min(self.watcher.alarm.due_at, self._next_ring())

    def verdicts_on_pods(self) -> tuple[PodVerdict, ...]:
        """What `nodeherd why` would say of each pending pod."""
        look = self._planners[Scope.GROW].look(Scope.GROW)
        return plan_from(look.snapshot, look.input).pods

    def new_runner(self, store: Store, cluster: Cluster, cloud: Cloud) -> Runner:
        lag = self.policy.health.cloud_read_lag
        world = work.World(cluster, cloud, self.clock, lag, self._poll_now, self.endpoints)
        return Runner(store, world, self.wake)

    def new_planner(self, store: Store, scope: Scope) -> Planner:
        return Planner(
            store,
            scope,
            self.policy,
            self.wake,
            self.clock,
            longest_sleep=self.longest_sleep,
            reporting=self.reporting,
        )

    @cached_property
    def _runner(self) -> Runner:
        return self.new_runner(self._store, self.cluster, self.cloud)

    @cached_property
    def _planners(self) -> dict[str, Planner]:
        return {scope: self.new_planner(self._store, scope) for scope in LIVE_SCOPES}

    def _poll_now(self, _group: str) -> None:
        self.watcher.poll_at = self.now

    def _next_ring(self) -> float:
        """The real watcher looks at the timers only so often, which also keeps time moving."""
        due_at = self._timers.earliest()
        if due_at == math.inf:
            return due_at
        checks = max(math.ceil(due_at / CHECK_EVERY), math.floor(self.now / CHECK_EVERY) + 1)
        return checks * CHECK_EVERY
