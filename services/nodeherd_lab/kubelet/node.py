"""Keeps one machine's Node and Lease."""

from collections.abc import Iterable
from contextlib import suppress

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Conflict, NotFound
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.selectors import Labels, Taint
from nodeherd.runtime.ports import HOST
from nodeherd_lab.datacenter import Machine
from nodeherd_lab.faults import Document
from nodeherd_lab.hardware import exact_quantities
from nodeherd_lab.kubelet.objects import api_time
from nodeherd_lab.kubelet.pods import STRATEGIC_MERGE

_NODES = "/api/v1/nodes"
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_LEASE_SECONDS = 40
_RENEW_INTERVAL = 10.0


def try_template(api: KubeApi, template: NodeTemplate) -> None:
    """Raises `Refused` if the API server would not accept such a node."""
    node = _node("template", template.labels, template.taints, template)
    api.request("POST", _NODES, node, query={"dryRun": "All"})


def _node(name: str, labels: Labels, taints: Iterable[Taint], template: NodeTemplate) -> Document:
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "taints": [
                {"key": taint.key, "value": taint.value, "effect": taint.effect}
                for taint in dict.fromkeys(taints)
            ]
        },
        "status": {
            "capacity": exact_quantities(template.capacity),
            "allocatable": exact_quantities(template.allocatable),
        },
    }


class NodeKeeper:
    """Like a kubelet it registers once, so a Node that someone deletes stays deleted."""

    def __init__(self, api: KubeApi, machine: Machine) -> None:
        self._api = api
        self._machine = machine
        self._path = f"{_NODES}/{machine.name}"
        self._registered = False
        self._deleted = False
        self._ready, self._ready_since = False, machine.running_at
        self._status_is_current = True
        self._renewed_at = 0.0
        self._startup_taints: set[Taint] = set()

    def is_due(self, now: float) -> bool:
        if self._deleted or not self._registered:
            return not self._deleted and self._machine.has_node(now)
        if now >= self._machine.terminated_at:
            return now >= self._machine.gone_at
        return (
            self._ready != self._machine.is_ready(now)
            or not self._status_is_current
            or now >= self._renewed_at + _RENEW_INTERVAL
            or bool(self._taints_to_lift(now))
        )

    def sync(self, now: float) -> None:
        if not self.is_due(now):
            return
        if not self._registered:
            self._register(now)
        try:
            if now >= self._machine.gone_at:
                self._api.request("DELETE", self._path)
                self._deleted = True
            elif now < self._machine.terminated_at:
                self._report(now)
                self._lift_taints(now)
                self._renew_lease(now)
        except NotFound:
            self._deleted = True

    def _register(self, now: float) -> None:
        machine, template = self._machine, self._machine.hardware.node
        startup_taints = list(machine.startup_taints)
        self._startup_taints = set(startup_taints)
        node = _node(machine.name, machine.labels, [*template.taints, *startup_taints], template)
        node["spec"]["providerID"] = machine.provider_id
        node["status"] |= {
            "addresses": [
                {"type": "InternalIP", "address": HOST},
                {"type": "Hostname", "address": machine.name},
            ],
            "nodeInfo": {"osImage": machine.image},
            "conditions": self._conditions(now),
        }
        with suppress(Conflict):
            self._api.request("POST", _NODES, node)
        self._registered = True

    def _report(self, now: float) -> None:
        if self._ready != self._machine.is_ready(now):
            self._ready, self._ready_since = not self._ready, now
            self._status_is_current = False
        renewing = self._renewed_at and now >= self._renewed_at + _RENEW_INTERVAL
        if not self._status_is_current or (renewing and self._is_given_up_on()):
            patch = {"status": {"conditions": self._conditions(now)}}
            self._api.request("PATCH", f"{self._path}/status", patch, content_type=STRATEGIC_MERGE)
            self._status_is_current = True

    def _is_given_up_on(self) -> bool:
        """After an outage, the controller manager may miss even a Lease that never lapsed."""
        conditions = self._api.get(self._path)["status"].get("conditions", ())
        return any(each["status"] == "Unknown" for each in conditions)

    def _conditions(self, now: float) -> list[Document]:
        ready = "KubeletReady" if self._ready else "KubeletNotReady"
        return [
            {
                "type": kind,
                "status": str(holds),
                "reason": reason,
                "lastHeartbeatTime": api_time(now),
                "lastTransitionTime": api_time(since),
            }
            for kind, holds, reason, since in (
                ("MemoryPressure", False, "KubeletHasSufficientMemory", self._machine.running_at),
                ("DiskPressure", False, "KubeletHasNoDiskPressure", self._machine.running_at),
                ("PIDPressure", False, "KubeletHasSufficientPID", self._machine.running_at),
                ("Ready", self._ready, ready, self._ready_since),
            )
        ]

    def _taints_to_lift(self, now: float) -> set[Taint]:
        lifted_at = self._machine.startup_taints
        return {taint for taint in self._startup_taints if lifted_at.get(taint, now) <= now}

    def _lift_taints(self, now: float) -> None:
        if not (lifted := self._taints_to_lift(now)):
            return
        node = self._api.get(self._path)
        kept = [
            taint
            for taint in node["spec"].get("taints", ())
            if Taint(taint["key"], taint["effect"], taint.get("value", "")) not in lifted
        ]
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        self._api.patch(self._path, {"metadata": version, "spec": {"taints": kept}})
        self._startup_taints -= lifted

    def _renew_lease(self, now: float) -> None:
        if now < self._renewed_at + _RENEW_INTERVAL:
            return
        name = self._machine.name
        spec = {
            "holderIdentity": name,
            "leaseDurationSeconds": _LEASE_SECONDS,
            "renewTime": api_time(now, "microseconds"),
        }
        try:
            self._api.patch(f"{_LEASES}/{name}", {"spec": spec})
        except NotFound:
            uid = self._api.get(self._path)["metadata"]["uid"]
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
            lease = {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}
            self._api.request("POST", _LEASES, lease)
        self._renewed_at = now
