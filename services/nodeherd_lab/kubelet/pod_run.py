"""The life of one pod's containers, and the status that tells of it. No I/O."""

import hashlib
from dataclasses import dataclass

from nodeherd.runtime.ports import HOST
from nodeherd_lab.datacenter import NEVER
from nodeherd_lab.faults import Document
from nodeherd_lab.kubelet.objects import BoundPod, ContainerSpec, api_time
from nodeherd_lab.kubelet.script import Script

KILLED = 137
_TERMINATED = 143
# Stands in for the crash-loop back-off.
_SHORTEST_RERUN = 1.0


@dataclass
class _Container:
    spec: ContainerSpec
    pod_uid: str
    started_at: float
    restarts: int = 0
    end: Document | None = None
    last_end: Document | None = None

    @property
    def id(self) -> str:
        run = f"{self.pod_uid}/{self.spec.name}/{self.restarts}"
        return f"containerd://{hashlib.sha256(run.encode()).hexdigest()}"

    def finish(self, now: float, exit_code: int, reason: str = "") -> None:
        self.end = self.end or {
            "containerID": self.id,
            "exitCode": exit_code,
            "reason": reason or ("Error" if exit_code else "Completed"),
            "startedAt": api_time(self.started_at),
            "finishedAt": api_time(now),
        }

    def restart(self, now: float) -> None:
        self.last_end, self.end = self.end, None
        self.restarts += 1
        self.started_at = now

    def status(self, ready: bool) -> Document:
        running = {"running": {"startedAt": api_time(self.started_at)}}
        return {
            "name": self.spec.name,
            "image": self.spec.image,
            "imageID": self.spec.image,
            "containerID": self.id,
            "restartCount": self.restarts,
            "started": not self.end,
            "ready": ready and not self.end,
            "state": {"terminated": self.end} if self.end else running,
            "lastState": {"terminated": self.last_end} if self.last_end else {},
        }


class PodRun:
    def __init__(self, pod: BoundPod, now: float) -> None:
        self._pod = pod
        self._script = Script.of(pod.metadata.annotations)
        self._started_at = now
        self._signalled_at = NEVER
        self._ready, self._ready_since = self._script.ready, now
        uid = pod.metadata.uid
        self._main = [_Container(spec, uid, now) for spec in pod.spec.containers]
        self._init = [_Container(spec, uid, now) for spec in pod.spec.init_containers]
        for container in self._init:
            if container.spec.restart_policy != "Always":
                container.finish(now, 0)

    @property
    def running(self) -> bool:
        return any(not container.end for container in self._main)

    @property
    def ready(self) -> bool:
        return self._ready

    @property
    def next_change(self) -> float:
        exits = (self._exit_time(container) for container in self._main if not container.end)
        return min([self._stop_time, *exits]) if self.running else NEVER

    def advance(self, pod: BoundPod, now: float) -> None:
        self._pod, self._script = pod, Script.of(pod.metadata.annotations)
        if pod.deleting:
            self._signalled_at = min(self._signalled_at, now)
        for container in self._main:
            if not container.end and self._exit_time(container) <= now:
                self._exit(container, now, self._script.exit_code)
            if self._stop_time <= now:
                container.finish(now, self._exit_code_on_stop)
        if not self.running:
            for sidecar in self._init:
                sidecar.finish(now, 0)
        ready = self._script.ready and not any(container.end for container in self._main)
        if ready != self._ready:
            self._ready, self._ready_since = ready, now

    def end_container(self, name: str, exit_code: int, reason: str, now: float) -> None:
        """Without a name, the first one."""
        for container in self._main:
            if name in ("", container.spec.name) and not container.end:
                self._exit(container, now, exit_code, reason)
                return
        raise LookupError(f"{self._pod.key} has no running container {name}")

    def status(self) -> Document:
        conditions = {
            "PodReadyToStartContainers": (self.running, self._started_at),
            "Initialized": (True, self._started_at),
            "ContainersReady": (self._ready, self._ready_since),
            "Ready": (self._ready, self._ready_since),
        }
        return {
            "phase": self._phase,
            "hostIP": HOST,
            "podIP": HOST,
            "startTime": api_time(self._started_at),
            "conditions": [
                {"type": kind, "status": str(holds), "lastTransitionTime": api_time(since)}
                for kind, (holds, since) in conditions.items()
            ],
            "containerStatuses": [each.status(self._script.ready) for each in self._main],
            "initContainerStatuses": [each.status(True) for each in self._init],
        }

    @property
    def _phase(self) -> str:
        if self.running:
            return "Running"
        failed = any(container.end and container.end["exitCode"] for container in self._main)
        return "Failed" if failed else "Succeeded"

    @property
    def _grace(self) -> float:
        return self._pod.metadata.deletion_grace_period_seconds or 0

    @property
    def _stop_time(self) -> float:
        return self._signalled_at + min(self._script.stop_after, self._grace)

    @property
    def _exit_code_on_stop(self) -> int:
        if self._script.stop_after > self._grace:
            return KILLED
        # A server shuts down cleanly. A task that is cut short has not succeeded.
        return 0 if self._pod.spec.restart_policy == "Always" else _TERMINATED

    def _exit_time(self, container: _Container) -> float:
        least = _SHORTEST_RERUN if container.restarts else 0
        return container.started_at + max(self._script.run_for, least)

    def _exit(self, container: _Container, now: float, exit_code: int, reason: str = "") -> None:
        container.finish(now, exit_code, reason)
        policy = self._pod.spec.restart_policy
        if not self._pod.deleting and (policy == "Always" or (policy == "OnFailure" and exit_code)):
            container.restart(now)
