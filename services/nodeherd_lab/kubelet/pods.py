"""Runs the pods that are bound to one machine, and reports on them."""

from collections.abc import Mapping
from contextlib import suppress

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Conflict, NotFound
from nodeherd_lab.datacenter import NEVER, Machine
from nodeherd_lab.faults import Document
from nodeherd_lab.kubelet.objects import BoundPod
from nodeherd_lab.kubelet.pod_run import PodRun

# Unlike a plain merge patch, this keeps the conditions that others have written.
STRATEGIC_MERGE = "application/strategic-merge-patch+json"


class PodRunner:
    def __init__(self, api: KubeApi, machine: Machine) -> None:
        self._api = api
        self._machine = machine
        self.next_change = NEVER
        # All three are by UID.
        self._runs: dict[str, PodRun] = {}
        self._reported: dict[str, Document] = {}
        self._removed: set[str] = set()

    def sync(self, pods: Mapping[str, BoundPod], now: float) -> None:
        self._runs = {uid: run for uid, run in self._runs.items() if uid in pods}
        self._reported = {uid: status for uid, status in self._reported.items() if uid in pods}
        self._removed &= set(pods)
        self.next_change = NEVER
        ready = self._machine.is_ready(now)
        if ready:
            self._advance(pods, now)
        if now < self._machine.terminated_at:
            self._machine.pods = {pods[uid].key for uid, run in self._runs.items() if run.running}
        for uid, pod in pods.items():
            run = self._runs.get(uid)
            if now >= self._machine.gone_at:
                self._abandon(pod)
            elif run is None:
                self._remove_if_deleting(pod)
            elif ready:
                self._report(pod, run)

    def run_of(self, uid: str) -> PodRun:
        return self._runs[uid]

    def _advance(self, pods: Mapping[str, BoundPod], now: float) -> None:
        for uid, pod in pods.items():
            if uid not in self._runs and not (pod.deleting or pod.finished):
                self._runs[uid] = PodRun(pod, now)
            if run := self._runs.get(uid):
                run.advance(pod, now)
                self.next_change = min(self.next_change, run.next_change)

    def _report(self, pod: BoundPod, run: PodRun) -> None:
        uid, status = pod.metadata.uid, run.status()
        # The controller manager marks pods unready behind a kubelet's back.
        overwritten = run.ready and not pod.ready
        if overwritten or status != self._reported.get(uid):
            self._write_status(pod, status)
            self._reported[uid] = status
        if not run.running:
            self._remove_if_deleting(pod)

    def _abandon(self, pod: BoundPod) -> None:
        """What the pod garbage collector does once the Node is gone, less its minute's wait."""
        self._remove(pod, fail=not pod.finished)

    def _remove_if_deleting(self, pod: BoundPod) -> None:
        if pod.deleting:
            self._remove(pod, fail=not pod.finished and pod.metadata.uid not in self._runs)

    def _remove(self, pod: BoundPod, *, fail: bool) -> None:
        uid = pod.metadata.uid
        if uid in self._removed:
            return
        if fail:
            self._write_status(pod, {"phase": "Failed"})
        with suppress(NotFound, Conflict):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
            self._api.request("DELETE", pod.path, options)
        self._removed.add(uid)

    def _write_status(self, pod: BoundPod, status: Document) -> None:
        # With the UID, a write cannot land on a newer pod of the same name.
        patch = {"metadata": {"uid": pod.metadata.uid}, "status": status}
        with suppress(NotFound):
            self._api.request("PATCH", f"{pod.path}/status", patch, content_type=STRATEGIC_MERGE)
