"""The watcher: stands for election, and serves a term whenever it holds the Lease."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import structlog

from nodeherd.clouds.connect import connect_cloud
from nodeherd.clouds.settings import CloudSettings
from nodeherd.kube.api import KubeApi
from nodeherd.kube.lease import RETRY_PERIOD, Lease
from nodeherd.model.errors import Refused, Unavailable
from nodeherd.model.keys import WATCHER_LEASE
from nodeherd.model.policy.cycling import ObserverPolicy
from nodeherd.runtime.health import Health
from nodeherd.runtime.metrics import measure_queues
from nodeherd.runtime.processes import until_stopped
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store.store import Store
from nodeherd_watcher.container_ends import ContainerEnds
from nodeherd_watcher.term import PolledCloud, Surroundings, Term

log = structlog.get_logger()

_PING_EVERY = 5.0
# If the API server hangs, leave the Lease to expire rather than hold up the exit.
_RELEASE_TIMEOUT = 2.0


def run_watcher(
    service: ServiceSettings,
    cloud: CloudSettings | None,
    health: Health,
    cloud_read_lag: float,
    scales: bool = False,
    cycling: ObserverPolicy | None = None,
    ignored_leases: Sequence[str] = (),
    flags: Sequence[str] = (),
) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    with until_stopped():
        store = Store.connect(service.redis_url, service.cluster_name)
        wake = waker(celery_app(service))
        world = Surroundings(
            KubeApi(service.kube.kubeconfig, service.kube.context),
            service.namespace,
            store,
            wake,
            health,
            PolledCloud(connect_cloud(cloud), cloud.scan_interval, cloud_read_lag, cloud)
            if cloud
            else None,
            [ContainerEnds(store, wake)],
            scales,
            cycling,
            ignored_leases,
            flags,
        )
        with watching(world):
            threading.Event().wait()


@contextmanager
def watching(world: Surroundings) -> Iterator[None]:
    """Runs a watcher in the background."""
    stop = threading.Event()
    election = _Election(world)
    # A standby that could not reach Redis would be no use either.
    world.health.start("redis", lambda: measure_queues(world.store), stop, _PING_EVERY)
    standing = world.health.start("lease", election.stand, stop, RETRY_PERIOD)
    try:
        yield
    finally:
        stop.set()
        leaving = threading.Thread(target=election.leave, args=(standing,), daemon=True)
        leaving.start()
        leaving.join(_RELEASE_TIMEOUT)


class _Election:
    def __init__(self, world: Surroundings) -> None:
        self._world = world
        self._lease = Lease(world.api, world.namespace, WATCHER_LEASE)
        self._term: Term | None = None
        self._leader = ""

    def stand(self) -> None:
        # After a lapse someone else may have led, even if the Lease is ours again.
        if self._term and (self._term.over.is_set() or not self._lease.held):
            self._end_term()
        if not self._lease.try_hold():
            self._end_term()
            if self._lease.holder != self._leader:
                self._leader = self._lease.holder
                log.info("standing by", leader=self._leader)
        elif self._term is None:
            self._leader = self._lease.identity
            log.info("leading", identity=self._leader)
            self._term = Term(self._world, self._lease)
            self._term.start()

    def leave(self, standing: threading.Thread) -> None:
        self._end_term()
        standing.join()
        self._end_term()
        try:
            self._lease.release()
        except (Unavailable, Refused) as error:
            log.warning("could not release the Lease", cause=str(error))

    def _end_term(self) -> None:
        term, self._term = self._term, None
        if term:
            term.over.set()
