"""Keeps one machine's Node and Lease."""

from collections.abc import Iterable

import msgspec

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Conflict, NotFound
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import exact_quantities
from nodeherd.model.selectors import Labels, Taint
from nodeherd.runtime.ports import HOST
from nodeherd_lab.datacenter import Machine
from nodeherd_lab.faults import Document
from nodeherd_lab.kubelet.objects import api_time
from nodeherd_lab.kubelet.pods import STRATEGIC_MERGE
from nodeherd_lab.kubelet.script import NodeScript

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
        "spec": {"taints": [_taint(taint) for taint in dict.fromkeys(taints)]},
        "status": {
            "capacity": exact_quantities(template.capacity),
            "allocatable": exact_quantities(template.allocatable),
        },
    }


def _taint(taint: Taint) -> Document:
    return {"key": taint.key, "value": taint.value, "effect": taint.effect}


class NodeKeeper:
    """Like a kubelet it registers once, so a Node that someone deletes stays deleted."""

    def __init__(self, api: KubeApi, machine: Machine, spot_notice: Taint) -> None:
        self._api = api
        self._machine = machine
        self._path = f"{_NODES}/{machine.name}"
        self._spot_notice = spot_notice
        # Empty until the Node is registered.
        self.uid = ""
        # What the Node's annotations ask for.
        self.script = NodeScript()
        self._deleted = False
        self._ready, self._ready_since = False, machine.running_at
        self._status_is_current = True
        self._renewed_at = 0.0
        # The taints that it has put on the Node and will take off again.
        self._passing_taints: set[Taint] = set()

    def is_due(self, now: float) -> bool:
        if self._deleted or not self.uid:
            return not self._deleted and self._machine.has_node(now)
        if now >= self._machine.terminated_at:
            return now >= self._machine.gone_at
        if self._passing_taints != self._taints_wanted(now):
            return True
        return self.script.healthy and (
            self._ready != self._machine.is_ready(now)
            or not self._status_is_current
            or now >= self._renewed_at + _RENEW_INTERVAL
        )

    def sync(self, now: float) -> None:
        if not self.is_due(now):
            return
        if not self.uid:
            self._register(now)
        try:
            if now >= self._machine.gone_at:
                self._api.request("DELETE", self._path)
                self._deleted = True
            elif now < self._machine.terminated_at:
                if self.script.healthy:
                    self._report(now)
                    self._renew_lease(now)
                self._update_taints(now)
        except NotFound:
            self._deleted = True

    def _register(self, now: float) -> None:
        machine, template = self._machine, self._machine.hardware.node
        startup_taints = list(machine.startup_taints)
        self._passing_taints = set(startup_taints)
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
        try:
            node = msgspec.json.decode(self._api.request("POST", _NODES, node))
        except Conflict:
            node = self._api.get(self._path)
        self.uid = node["metadata"]["uid"]

    def _report(self, now: float) -> None:
        if self._ready != self._machine.is_ready(now):
            self._ready, self._ready_since = not self._ready, now
            self._status_is_current = False
        renewing = self._renewed_at and now >= self._renewed_at + _RENEW_INTERVAL
        if renewing and self._is_given_up_on():
            self._ready_since, self._status_is_current = now, False
        if not self._status_is_current:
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

    def _taints_wanted(self, now: float) -> set[Taint]:
        lifted_at = self._machine.startup_taints
        wanted = {taint for taint in self._passing_taints if now < lifted_at.get(taint, now)}
        return wanted if self.script.interrupt is None else wanted | {self._spot_notice}

    def _update_taints(self, now: float) -> None:
        wanted = self._taints_wanted(now)
        if not (changed := {(each.key, each.effect) for each in wanted ^ self._passing_taints}):
            return
        node = self._api.get(self._path)
        present = node["spec"].get("taints", ())
        taints = [each for each in present if (each["key"], each["effect"]) not in changed]
        taints += map(_taint, wanted - self._passing_taints)
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        self._api.patch(self._path, {"metadata": version, "spec": {"taints": taints}})
        self._passing_taints = wanted

    def _renew_lease(self, now: float) -> None:
        if now < self._renewed_at + _RENEW_INTERVAL:
            return
        name = self._machine.name
        spec = {
            "holderIdentity": name,
            "leaseDurationSeconds": _LEASE_SECONDS,
            "renewTime": api_time(now, "microseconds"),
        }
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": self.uid}
        lease = {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}
        try:
            self._api.patch(f"{_LEASES}/{name}", lease)
        except NotFound:
            # This raises NotFound too if someone has deleted the Node, and its Lease with it.
            self._api.get(self._path)
            self._api.request("POST", _LEASES, lease)
        self._renewed_at = now
