"""Asks the real kube-scheduler which nodes it accepts for each unbound pod of a cluster.

The scheduler hands the nodes that passed its filters to an extender on loopback. That one notes
them and refuses them all, so no pod is bound, and every question is about the same cluster.

Each cluster gets a scheduler of its own, started once the API server's cache holds every object.
It lists them all before it takes its first pod, so its view cannot lag.
"""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import msgspec

from nodeherd.kube.convert import Converter
from nodeherd.kube.kinds import ADMISSION_KINDS, KINDS
from nodeherd.model.devices import DEVICE_KINDS
from nodeherd.model.pods import Pod
from nodeherd.model.records import Records
from nodeherd.runtime.ports import HOST
from nodeherd_lab.control_plane import ControlPlane
from nodeherd_lab.server import Server
from tests.support.devices import ALL_LISTED
from tests.support.manifests import manifest
from tests.support.random_cluster import NAMESPACES, OVERHEAD, PRIORITIES, REQUIRED
from tests.support.waiting import wait_for

_NAMESPACED = (
    "Pod",
    "PersistentVolumeClaim",
    "CSIStorageCapacity",
    "ResourceClaim",
    "ResourceClaimTemplate",
)
_CLUSTER_WIDE = (
    "Node",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "VolumeAttachment",
    "CSIDriver",
    "DeviceClass",
    "ResourceSlice",
)
# Among the API server's metrics until Kubernetes 1.33.
_NO_RESIZING = b'kubernetes_feature_enabled{name="InPlacePodVerticalScaling",stage="ALPHA"} 0'


class Answer(NamedTuple):
    nodes: set[str]
    message: str


class _Extender(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.accepted[asked["Pod"]["metadata"]["uid"]] = set(asked["NodeNames"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"NodeNames": []}')

    def handle(self):
        # The scheduler is killed while it still retries pods.
        with suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def real_scheduler(directory):
    with (
        ControlPlane(directory, controllers=False) as plane,
        ThreadingHTTPServer((HOST, 0), _Extender) as extender,
    ):
        plane.scheduler.kill()
        extender.accepted = {}
        threading.Thread(target=extender.serve_forever, daemon=True).start()
        try:
            yield RealScheduler(plane, extender, directory)
        finally:
            extender.shutdown()


class RealScheduler:
    def __init__(self, plane, extender, directory):
        self.api = plane.api
        self.accepted = extender.accepted
        self._resizes_pods = _NO_RESIZING not in self.api.request("GET", "/metrics")
        minor = int(self.api.get("/version")["minor"])
        self._is_before_134, self._is_after_134 = minor < 34, minor > 34
        # DRA is not served at `v1` before 1.34.
        self.has_devices = not self._is_before_134
        kinds = ("Namespace", *_NAMESPACED, *_CLUSTER_WIDE)
        self._kinds = [kind for kind in kinds if self.has_devices or kind not in DEVICE_KINDS]
        url = f"http://{HOST}:{extender.server_port}"
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "extenders": [
                {
                    "urlPrefix": url,
                    "filterVerb": "filter",
                    "nodeCacheCapable": True,
                    "httpTimeout": "60s",
                }
            ],
        }
        (directory / "scheduler.json").write_text(json.dumps(config))
        arguments = [f"--config={directory / 'scheduler.json'}", "--secure-port=0"]
        self.scheduler = Server("kube-scheduler", arguments, directory, self._has_answered)

        for name in NAMESPACES:
            self._post(
                manifest("Namespace", name, labels={"resource.kubernetes.io/admin-access": "true"})
            )
        for name, value in PRIORITIES.items():
            self._post(manifest("PriorityClass", name, value=value, preemptionPolicy="Never"))
        overhead = {"podFixed": OVERHEAD}
        self._post(manifest("RuntimeClass", "sandbox", handler="sandbox", overhead=overhead))

    def ask(self, objects):
        """The cluster as nodeherd reads it back, and the `Answer` for each unbound pod's key."""
        self._clear()
        if self._is_after_134:
            _complete_pools(objects)
        uids = {}
        for each in objects:
            self._create(each, uids)
        for kind in self._kinds:
            wait_for(lambda kind=kind: self._is_cached(kind), f"the API server's cache of {kind}")
        try:
            self.scheduler.start()
        finally:
            self.scheduler.kill()
        records = self._read(self._kinds)
        return records, {
            pod.key: Answer(self.accepted.pop(pod.uid, set()), pod.unschedulable)
            for pod in records[Pod].values()
            if not pod.node
        }

    def _post(self, made):
        return msgspec.json.decode(self.api.request("POST", _collection(made), made))

    def _create(self, made, uids):
        metadata = made["metadata"]
        path = f"{_collection(made)}/{metadata['name']}"
        if made["kind"] == "Namespace":
            self.api.patch(path, {"metadata": {"labels": {"team": metadata["labels"].get("team")}}})
            return
        if made["kind"] == "Pod" and self._is_before_134:
            _avoid_what_134_changed(made["spec"])
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = uids[owner["name"]]
        uids[metadata["name"]] = self._post(made)["metadata"]["uid"]
        if "status" in made and made["kind"] != "Node":
            status = made["status"]
            if made["kind"] == "Pod" and not self._resizes_pods:
                # The scheduler then ignores a container's size in its status, and no kubelet
                # reports one.
                status = status | {"containerStatuses": None, "initContainerStatuses": None}
            self.api.patch(f"{path}/status", {"status": status})
        if "deletionTimestamp" in metadata:
            self.api.request("DELETE", path, {"gracePeriodSeconds": 3600})

    def _clear(self):
        claims = KINDS["PersistentVolumeClaim"]
        for claim in self.api.get(claims.path)["items"]:
            metadata = claim["metadata"]
            if metadata.get("finalizers"):
                path = f"{claims.path_in(metadata['namespace'])}/{metadata['name']}"
                self.api.patch(path, {"metadata": {"finalizers": None}})
        kinds = [KINDS[kind] for kind in self._kinds if kind != "Namespace"]
        paths = [kind.path_in(name) for kind in kinds if kind.namespaced for name in NAMESPACES]
        for path in paths + [kind.path for kind in kinds if not kind.namespaced]:
            self.api.request("DELETE", path, {"gracePeriodSeconds": 0}, timeout=120)

    def _is_cached(self, kind):
        def versions(query):
            items = self.api.get(KINDS[kind].path, query)["items"]
            return {item["metadata"]["resourceVersion"] for item in items}

        return versions({}) == versions({"resourceVersion": "0"})

    def _has_answered(self):
        unbound = self.api.get(KINDS["Pod"].path, {"fieldSelector": "spec.nodeName="})["items"]
        return all(pod["status"].get("conditions") for pod in unbound)

    def _read(self, kinds):
        converter = Converter()
        records = (
            record
            for kind in kinds
            for raw in self.api.items(KINDS[kind].path)
            for record in converter.convert(kind, raw).records
        )
        return Records([*ALL_LISTED, *records])


def _avoid_what_134_changed(spec):
    """nodeherd follows 1.34 in both. docs/scheduling.md says what that means for older clusters."""
    for container in spec.get("initContainers", ()):
        container.pop("ports", None)
    for kind in ("podAffinity", "podAntiAffinity"):
        for term in spec.get("affinity", {}).get(kind, {}).get(REQUIRED, ()):
            if expressions := term.get("namespaceSelector", {}).get("matchExpressions"):
                # Every namespace has this label, so the selector means what it did.
                expressions.append({"key": "kubernetes.io/metadata.name", "operator": "Exists"})


def _complete_pools(objects):
    """nodeherd follows 1.34, which also allocates from a pool that lacks some of its slices."""
    specs = [made["spec"] for made in objects if made["kind"] == "ResourceSlice"]
    pools = [(spec["driver"], spec["pool"]["name"], spec["pool"]["generation"]) for spec in specs]
    for spec, pool in zip(specs, pools, strict=True):
        spec["pool"]["resourceSliceCount"] = pools.count(pool)


def _collection(made):
    kind = (KINDS | ADMISSION_KINDS)[made["kind"]]
    return kind.path_in(made["metadata"]["namespace"]) if kind.namespaced else kind.path
