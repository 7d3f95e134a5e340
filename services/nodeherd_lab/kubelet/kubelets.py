"""Drives all the machines from a few threads, so that hundreds of them cost little."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import structlog

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Conflict, Refused, Unavailable
from nodeherd_lab.cloud_server import CloudModel
from nodeherd_lab.datacenter import NEVER, Machine
from nodeherd_lab.kubelet.node import NodeKeeper
from nodeherd_lab.kubelet.pod_run import KILLED
from nodeherd_lab.kubelet.pod_watch import PodWatch
from nodeherd_lab.kubelet.pods import PodRunner
from nodeherd_lab.server import Resources

_TICK = 0.1
_RETRY_PAUSE = 0.3
_WRITERS = 6

log = structlog.get_logger()


class _Kubelet:
    def __init__(self, api: KubeApi, machine: Machine) -> None:
        self.machine = machine
        self.node = NodeKeeper(api, machine)
        self.pods = PodRunner(api, machine)
        self.lock = threading.Lock()
        self.queued = False
        self.pods_changed = True
        self.retry_at = NEVER
        self.last_refusal = ""

    def is_due(self, now: float) -> bool:
        if self.retry_at != NEVER:
            return now >= self.retry_at
        return self.pods_changed or now >= self.pods.next_change or self.node.is_due(now)


class Kubelets(Resources):
    def __init__(self, api: KubeApi, cloud: CloudModel) -> None:
        super().__init__()
        self._api = api
        self._cloud = cloud
        self._clock = cloud.datacenter.clock
        self._kubelets: dict[str, _Kubelet] = {}
        self._watch = PodWatch(api, self._pods_changed)
        self._stop = threading.Event()
        self._crash: Exception | None = None

    def _open(self) -> None:
        self._writers = ThreadPoolExecutor(_WRITERS, thread_name_prefix="kubelet")
        self.callback(self._writers.shutdown, cancel_futures=True)
        # The watch is not waited for: its read ends only with the API server.
        self._start(lambda: self._watch.run(self._stop))
        self.callback(self._start(self._dispatch).join)
        self.callback(self._stop.set)

    def check(self) -> None:
        if self._crash:
            raise Unavailable("The lab's kubelet", repr(self._crash)) from self._crash

    def end_container(
        self, pod: str, container: str = "", *, exit_code: int = KILLED, reason: str = ""
    ) -> None:
        """Ends a container of the running pod `namespace/name`. Its restart policy then applies."""
        for name, kubelet in list(self._kubelets.items()):
            for uid, bound in self._watch.pods_on(name).items():
                if bound.key == pod:
                    with kubelet.lock:
                        run = kubelet.pods.run_of(uid)
                        run.end_container(container, exit_code, reason, self._clock())
                    kubelet.pods_changed = True
                    return
        raise LookupError(f"no machine runs {pod}")

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=self._guarded, args=(work,), daemon=True)
        thread.start()
        return thread

    def _guarded(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except Exception as error:
            log.exception("the lab's kubelet crashed")
            self._crash = error

    def _pods_changed(self, node: str) -> None:
        if kubelet := self._kubelets.get(node):
            kubelet.pods_changed = True

    def _dispatch(self) -> None:
        while not self._stop.wait(_TICK):
            self._cloud.advance()
            for machine in self._cloud.datacenter.machines(terminated=True)[len(self._kubelets) :]:
                self._kubelets[machine.name] = _Kubelet(self._api, machine)
            now = self._clock()
            for kubelet in self._kubelets.values():
                if not kubelet.queued and kubelet.is_due(now):
                    kubelet.queued = True
                    self._writers.submit(self._guarded, self._sync, kubelet)

    def _sync(self, kubelet: _Kubelet) -> None:
        kubelet.pods_changed = False
        try:
            with kubelet.lock:
                now = self._clock()
                kubelet.node.sync(now)
                kubelet.pods.sync(self._watch.pods_on(kubelet.machine.name), now)
            kubelet.retry_at, kubelet.last_refusal = NEVER, ""
        except (Conflict, Refused, Unavailable) as error:
            kubelet.retry_at = self._clock() + _RETRY_PAUSE
            if type(error) is Refused and str(error) != kubelet.last_refusal:
                kubelet.last_refusal = str(error)
                log.warning("a kubelet was refused", node=kubelet.machine.name, error=str(error))
        kubelet.queued = False
