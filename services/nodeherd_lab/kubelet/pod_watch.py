"""One watch of all bound pods, shared by the kubelets."""

import threading
from collections import defaultdict
from collections.abc import Callable

import msgspec

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import Conflict, Refused, Unavailable
from nodeherd_lab.kubelet.objects import BoundPod

_PODS = "/api/v1/pods"
_BOUND = {"fieldSelector": "spec.nodeName!="}
_WATCH_SECONDS = 600
_PAUSE = 0.2


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class PodWatch:
    def __init__(self, api: KubeApi, changed: Callable[[str], None]) -> None:
        """`changed` is given the name of a node whose pods have changed."""
        self._api = api
        self._changed = changed
        self._by_node: defaultdict[str, dict[str, BoundPod]] = defaultdict(dict)

    def pods_on(self, node: str) -> dict[str, BoundPod]:
        """By UID."""
        return self._by_node.get(node, {}).copy()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._watch(self._list())
            except (Conflict, Refused, Unavailable, msgspec.DecodeError):
                # The API server is restarting, and may have cut an event short.
                stop.wait(_PAUSE)

    def _list(self) -> str:
        by_node: defaultdict[str, dict[str, BoundPod]] = defaultdict(dict)
        for page in self._api.pages(_PODS, _BOUND):
            for item in page.items or ():
                pod = msgspec.json.decode(item, type=BoundPod)
                by_node[pod.spec.node_name][pod.metadata.uid] = pod
        nodes = {*self._by_node, *by_node}
        self._by_node = by_node
        for node in nodes:
            self._changed(node)
        return page.metadata.resource_version

    def _watch(self, version: str) -> None:
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": str(_WATCH_SECONDS)}
        for line in self._api.lines(_PODS, _BOUND | query, _WATCH_SECONDS + 30):
            event = msgspec.json.decode(line, type=_Event)
            if event.type == "ERROR":
                return
            pod = msgspec.json.decode(event.object, type=BoundPod)
            pods = self._by_node[pod.spec.node_name]
            if event.type == "DELETED":
                pods.pop(pod.metadata.uid, None)
            else:
                pods[pod.metadata.uid] = pod
            self._changed(pod.spec.node_name)
