"""Everything that runs while this watcher leads. Nothing is carried from one term to the next."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import structlog

from nodeherd.clouds.cloud import Cloud
from nodeherd.clouds.settings import CloudSettings
from nodeherd.kube.api import KubeApi
from nodeherd.kube.lease import RETRY_PERIOD, Lease
from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.policy.cycling import ObserverPolicy
from nodeherd.model.records import Records
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.model.wakeups import Wake
from nodeherd.runtime.health import Health
from nodeherd.store.events import EventWriter, Fenced
from nodeherd.store.store import Store
from nodeherd_watcher.cloud_poller import CloudPoller
from nodeherd_watcher.cycling import PrometheusPoller, cycling_sources
from nodeherd_watcher.lease_keeper import LeaseKeeper
from nodeherd_watcher.mirror import Mirror
from nodeherd_watcher.planner_alarm import PlannerAlarm
from nodeherd_watcher.publisher import BEAT_EVERY, Publisher
from nodeherd_watcher.sources import PodObserver, cluster_sources
from nodeherd_watcher.timers import CHECK_EVERY, TimerRinger

log = structlog.get_logger()


@dataclass(frozen=True)
class PolledCloud:
    cloud: Cloud
    scan_interval: float
    read_lag: float
    settings: CloudSettings = field(default_factory=CloudSettings)


@dataclass(frozen=True)
class Surroundings:
    api: KubeApi
    namespace: str
    store: Store
    wake: Wake
    health: Health
    cloud: PolledCloud | None = None
    pod_observers: Sequence[PodObserver] = ()
    # Whether to hold Cluster Autoscaler's Lease.
    scales: bool = False
    # None with cycling off.
    cycling: ObserverPolicy | None = None
    ignored_leases: Sequence[str] = ()
    # The flags of the policy that are set.
    flags: Sequence[str] = ()


class Term:
    """Its sources may outlive it, blocked in a read, but nothing publishes what they find."""

    def __init__(self, world: Surroundings, lease: Lease) -> None:
        self._world = world
        self._lease = lease
        self._writer = EventWriter(world.store, self._confirm_leadership)
        self._publisher: Publisher | None = None
        self._lists: list[threading.Event] = []
        self.over = threading.Event()

    def start(self) -> None:
        self._repeat("publish", self._publish)

    def _repeat(self, part: str, work: Callable[[], object], pause: float = 0.0) -> None:
        self._world.health.start(part, work, self.over, pause)

    def _confirm_leadership(self) -> None:
        if self.over.is_set() or not (self._lease.held and self._lease.try_hold()):
            raise Fenced("the Lease is no longer ours")

    def _publish(self) -> None:
        try:
            if not self._lease.held:
                raise Fenced("the Lease was not renewed in time")
            if self._publisher is None:
                self._publisher = self._take_over()
            if all(listed.wait(BEAT_EVERY) for listed in self._lists):
                self._publisher.step()
        except Fenced as error:
            if not self.over.is_set():
                log.warning("stopped publishing", cause=str(error))
            self.over.set()

    def _take_over(self) -> Publisher:
        world = self._world
        published = self._writer.take_over()
        if published is not None:
            log.info("continuing the epoch", position=str(self._writer.position))
        mirror = Mirror(published or Records())
        sources = cluster_sources(
            world.api, world.namespace, mirror, world.pod_observers, world.flags
        )
        sources |= cycling_sources(world.api, mirror, world.cycling)
        if world.cycling and world.cycling.prometheus_address:
            prometheus = PrometheusPoller(mirror, world.cycling)
            self._repeat("prometheus", prometheus.step, prometheus.interval)
        for name, source in sources.items():
            self._lists.append(source.listed)
            self._repeat(f"watch {name}", partial(source.step, self.over))
        self._keep_scaling_lease(mirror)
        poller = self._start_polling(mirror)
        self._repeat("timers", TimerRinger(world.store, world.wake, poller).step, CHECK_EVERY)
        return Publisher(
            self._writer,
            mirror,
            PlannerAlarm(world.store, world.wake),
            poller,
            watches_alive=lambda: all(source.alive for source in sources.values()),
            has_epoch=published is not None,
        )

    def _keep_scaling_lease(self, mirror: Mirror) -> None:
        world = self._world
        if not world.scales:
            mirror.remove_where(ScalingLease, lambda _key: True)
            return
        keeper = LeaseKeeper(world.api, world.namespace, mirror, world.ignored_leases)
        self._lists.append(keeper.reported)
        self._repeat("scaling lease", keeper.step, RETRY_PERIOD)

    def _start_polling(self, mirror: Mirror) -> CloudPoller | None:
        polled = self._world.cloud
        if polled is None:
            # The last leader may have had a cloud.
            for kind in (Group, CloudPoll):
                mirror.remove_where(kind, lambda _key: True)
            return None
        poller = CloudPoller(
            polled.cloud, mirror, polled.scan_interval, polled.read_lag, settings=polled.settings
        )
        self._repeat("cloud", partial(poller.step, self.over))
        return poller
