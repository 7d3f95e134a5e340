"""What steps read from the cluster and write to it. Reads here are live, never from the mirror."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import msgspec

from nodeherd.kube.api import (
    MERGE_PATCH,
    InternalError,
    KubeApi,
    NamespaceTerminating,
    Throttled,
    TooManyRequests,
)
from nodeherd.kube.buffer_status import status_patch
from nodeherd.kube.convert import Admission, Converter
from nodeherd.kube.convert.deployments import DeploymentObject
from nodeherd.kube.convert.objects import decode
from nodeherd.kube.cycling.client import CyclingCluster, KubeCycling
from nodeherd.kube.cycling.kinds import API_VERSION, NODE_GROUPS
from nodeherd.kube.kinds import pod_path
from nodeherd.kube.permissions import NOMINATING, denied_verbs
from nodeherd.model.actions import KubeEvent, Nomination
from nodeherd.model.base import Value
from nodeherd.model.buffers import BUFFER_GROUP, BUFFER_KIND, BUFFER_VERSION, WriteBufferStatus
from nodeherd.model.cycling import CYCLOPS_FINALIZER
from nodeherd.model.cycling_actions import DeletionCost
from nodeherd.model.deployments import Deployment
from nodeherd.model.durations import format_instant
from nodeherd.model.errors import Conflict, Forbidden, NotFound, Refused
from nodeherd.model.keys import (
    DELETION_COST,
    DELETION_COSTS,
    RESTART_MARKER,
    RETIREMENT_MARK,
    RETIRING_TAINT,
)
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, has_foreign_deletion_cost
from nodeherd.model.retirement import RetirementMark
from nodeherd.model.selectors import Taint

T = TypeVar("T")

# They race the boot of their nodes.
_NOMINATIONS_AT_ONCE = 4
_NODES_AT_ONCE = 32
_BUFFER_API = f"{BUFFER_GROUP}/{BUFFER_VERSION}"
_API_VERSIONS = {NODE_GROUPS.name: API_VERSION, BUFFER_KIND: _BUFFER_API}
# Flux keeps what this manager writes. If it took our annotation off, the pods would roll again.
_KEPT_BY_FLUX = {"fieldManager": "flux-client-side-apply"}


class LiveNode(Value, frozen=True):
    node: Node
    resource_version: str
    # As the API server holds them, so that an edit keeps other people's taints as they are.
    stored_taints: tuple[dict[str, str], ...] = ()


class LiveDeployment(Value, frozen=True):
    deployment: Deployment
    resource_version: str


class NodeEdit(Value, frozen=True):
    taint: Taint | None = None
    # The key of a taint to remove.
    untaint: str = ""
    cordoned: bool | None = None
    annotations: dict[str, str | None] = {}
    labels: dict[str, str | None] = {}


class Cluster(CyclingCluster, Protocol):
    def node(self, name: str) -> LiveNode | None: ...

    def edit_node(self, live: LiveNode, edit: NodeEdit) -> LiveNode:
        """Raises Conflict if the Node has changed since it was read."""

    def edit_nodes(self, nodes: Sequence[LiveNode], edit: NodeEdit) -> None:
        """As nearly at one moment as can be. An error on one does not stop the others."""

    def delete_node(self, node: Node) -> None:
        """Its machine has ended. Of its finalizers, only Cyclops's is removed."""

    def has_node_for(self, provider_id: str) -> bool:
        """Whether any Node could be that machine."""

    def pods_on(self, node: str) -> list[Pod]: ...

    def evict(self, pod: Pod, grace_period: int) -> str | None:
        """Evict that very pod. Returns why not if a budget refuses; others raise Refused."""

    def force_delete(self, pod: Pod) -> None:
        """Without waiting for its kubelet. Only for a pod whose machine has ended."""

    def deployment(self, key: str) -> LiveDeployment | None: ...

    def set_restarted_for(self, live: LiveDeployment, token: str) -> None:
        """Annotates its template, and so starts a rollout. Raises Conflict if it has changed."""

    def nominate(self, nominations: Sequence[Nomination]) -> None:
        """Does nothing to a pod that is gone, bound or already nominated.

        Raises Forbidden only if we may nominate no pod at all.
        """

    def set_deletion_cost(self, wanted: DeletionCost) -> None:
        """Does nothing to a pod that is gone, or whose cost someone else has set."""

    def write_buffer_status(self, wanted: WriteBufferStatus, now: float) -> None:
        """Does nothing to a buffer that is gone."""

    def record(self, event: KubeEvent, event_id: str, now: float) -> None:
        """Write an Event. A repeat with the same id adds none."""

    def config(self, name: str) -> dict[str, str]: ...

    def set_config(
        self, name: str, entries: Mapping[str, str | None], annotations: Mapping[str, str] = {}
    ) -> None: ...


def write_each(write: Callable[[T], object], items: Iterable[T], at_once: int = 1) -> None:
    """An error that is about one object stops no other write, and is raised at the end."""

    def attempt(item: T) -> Exception | None:
        try:
            write(item)
        except (Conflict, InternalError, Refused) as error:
            return error
        return None

    with ThreadPoolExecutor(at_once) as writers:
        errors = list(filter(None, (writers.map if at_once > 1 else map)(attempt, items)))
    if errors:
        # A Conflict goes first, since its write only needs another try.
        raise next((error for error in errors if isinstance(error, Conflict)), errors[0])


def unmark(cluster: Cluster, live: LiveNode, mark: RetirementMark) -> LiveNode:
    """Puts a node back as it was before its retirement. The mark goes last."""
    for key, before in mark.restarted.items():
        # A right that we have lost since must not keep the node cordoned.
        with suppress(Refused):
            found = cluster.deployment(key)
            # Once the successors have taken over, putting the template back would only roll again.
            unfinished = found and found.deployment.rolling
            if found and unfinished and found.deployment.restarted_for == mark.restart_token:
                cluster.set_restarted_for(found, before)
    for key in filter(live.node.has_taint, mark.added_taints):
        live = cluster.edit_node(live, NodeEdit(untaint=key))
    edit = NodeEdit(
        untaint=RETIRING_TAINT,
        cordoned=False if mark.cordoned_by_us else None,
        annotations=dict.fromkeys((RETIREMENT_MARK, *mark.added_annotations)),
        labels=dict.fromkeys(mark.added_labels),
    )
    return cluster.edit_node(live, edit)


class KubeCluster(KubeCycling):
    def __init__(self, api: KubeApi, namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        self._configs = f"/api/v1/namespaces/{namespace}/configmaps"

    def node(self, name: str) -> LiveNode | None:
        try:
            return _live_node(self._api.request("GET", f"/api/v1/nodes/{name}"))
        except NotFound:
            return None

    def edit_node(self, live: LiveNode, edit: NodeEdit) -> LiveNode:
        taints = [taint for taint in live.stored_taints if taint["key"] != edit.untaint]
        spec: dict[str, object] = {"taints": [*taints, edit.taint] if edit.taint else taints}
        if edit.cordoned is not None:
            spec["unschedulable"] = edit.cordoned
        metadata: dict[str, object] = {"resourceVersion": live.resource_version}
        if edit.annotations:
            metadata["annotations"] = edit.annotations
        if edit.labels:
            metadata["labels"] = edit.labels
        try:
            patch = {"metadata": metadata, "spec": spec}
            return _live_node(self._api.patch(f"/api/v1/nodes/{live.node.key}", patch))
        except NotFound as error:
            raise Conflict(f"node {live.node.key} is gone") from error

    def edit_nodes(self, nodes: Sequence[LiveNode], edit: NodeEdit) -> None:
        write_each(lambda live: self.edit_node(live, edit), nodes, _NODES_AT_ONCE)

    def delete_node(self, node: Node) -> None:
        path = f"/api/v1/nodes/{node.key}"
        with suppress(NotFound):
            self._api.request("DELETE", path, {"preconditions": {"uid": node.uid}})
            left = self._api.get(path)["metadata"]
            if left["uid"] == node.uid and CYCLOPS_FINALIZER in left.get("finalizers", ()):
                others = [name for name in left["finalizers"] if name != CYCLOPS_FINALIZER]
                edit = {"resourceVersion": left["resourceVersion"], "finalizers": others}
                self._api.patch(path, {"metadata": edit})

    def nodes(self) -> Iterator[LiveNode]:
        return (_live_node(bytes(item)) for item in self._api.items("/api/v1/nodes"))

    def has_node_for(self, provider_id: str) -> bool:
        return any(live.node.could_be(provider_id) for live in self.nodes())

    def pods_on(self, node: str) -> list[Pod]:
        converter = Converter(lenient=True)
        items = self._api.items("/api/v1/pods", {"fieldSelector": f"spec.nodeName={node}"})
        records = (record for item in items for record in converter.convert("Pod", item).records)
        return [record for record in records if isinstance(record, Pod)]

    def evict(self, pod: Pod, grace_period: int) -> str | None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {
                "gracePeriodSeconds": grace_period,
                "preconditions": {"uid": pod.uid},
            },
        }
        try:
            self._api.request("POST", f"{pod_path(pod.key)}/eviction", eviction)
        except (NotFound, Conflict):
            pass  # It is gone or has a successor. The next list of the node's pods tells.
        except Throttled:
            raise
        except TooManyRequests as error:
            return error.cause
        except InternalError as error:
            raise Refused(error.cause) from error
        return None

    def force_delete(self, pod: Pod) -> None:
        with suppress(Conflict, NotFound):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
            self._api.request("DELETE", pod_path(pod.key), options)

    def deployment(self, key: str) -> LiveDeployment | None:
        try:
            found = decode(self._api.request("GET", _deployment_path(key)), DeploymentObject)
        except NotFound:
            return None
        return LiveDeployment(found.record(Admission()), found.metadata.resource_version)

    def set_restarted_for(self, live: LiveDeployment, token: str) -> None:
        template = {"metadata": {"annotations": {RESTART_MARKER: token or None}}}
        patch = {
            "metadata": {"resourceVersion": live.resource_version},
            "spec": {"template": template},
        }
        path = _deployment_path(live.deployment.key)
        with suppress(NotFound):
            self._api.request("PATCH", path, patch, query=_KEPT_BY_FLUX, content_type=MERGE_PATCH)

    def nominate(self, nominations: Sequence[Nomination]) -> None:
        try:
            write_each(self._nominate, nominations, _NOMINATIONS_AT_ONCE)
        except Forbidden:
            # A webhook that guards one pod answers with 403 too.
            if any(denied_verbs(self._api, NOMINATING, self._namespace, None)):
                raise

    def _nominate(self, nomination: Nomination) -> None:
        # A test for null passes where the field is absent. One that fails refuses the patch.
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": nomination.uid},
            {"op": "test", "path": "/spec/nodeName", "value": None},
            {"op": "test", "path": "/status/nominatedNodeName", "value": None},
            {"op": "add", "path": "/status/nominatedNodeName", "value": nomination.node},
        ]
        path = f"{pod_path(nomination.pod)}/status"
        try:
            self._api.request("PATCH", path, patch, content_type="application/json-patch+json")
        except Forbidden:
            raise
        except (Conflict, InternalError, Refused):
            pass  # If it is still wanted, the next round writes it.

    def set_deletion_cost(self, wanted: DeletionCost) -> None:
        # After a conflict, a later plan asks again if there is still need.
        with suppress(Conflict, NotFound):
            live = self._api.get(path := pod_path(wanted.pod))["metadata"]
            found = live.get("annotations") or {}
            differs = live["uid"] == wanted.uid and found.get(DELETION_COST) != wanted.cost
            if differs and not has_foreign_deletion_cost(found):
                annotations = dict.fromkeys(DELETION_COSTS, wanted.cost)
                edit = {"resourceVersion": live["resourceVersion"], "annotations": annotations}
                self._api.patch(path, {"metadata": edit})

    def write_buffer_status(self, wanted: WriteBufferStatus, now: float) -> None:
        namespace, _, name = wanted.buffer.partition("/")
        path = f"/apis/{_BUFFER_API}/namespaces/{namespace}/capacitybuffers/{name}/status"
        with suppress(NotFound):
            if (live := self._api.get(path))["metadata"]["uid"] == wanted.uid:
                self._api.patch(path, status_patch(live, wanted.status, now))

    def record(self, event: KubeEvent, event_id: str, now: float) -> None:
        namespace, _, name = event.key.rpartition("/")
        uid = event.uid
        if event.kind == "ConfigMap":
            namespace = namespace or self._namespace
            # `kubectl describe` finds an object's Events by its UID.
            uid = uid or self._api.get(f"{self._configs}/{name}")["metadata"]["uid"]
        at = format_instant(now)
        about = {"kind": event.kind, "namespace": namespace, "name": name, "uid": uid}
        api_version = _API_VERSIONS.get(event.kind, "v1")
        manifest = {
            "metadata": {"name": f"nodeherd.{event_id}"},
            "involvedObject": {"apiVersion": api_version, **about},
            "reason": event.reason,
            "message": event.message,
            "type": "Warning" if event.warning else "Normal",
            "source": {"component": "nodeherd"},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        }
        with suppress(Conflict, NamespaceTerminating):
            self._api.request(
                "POST", f"/api/v1/namespaces/{namespace or 'default'}/events", manifest
            )

    def config(self, name: str) -> dict[str, str]:
        try:
            return self._api.get(f"{self._configs}/{name}").get("data") or {}
        except NotFound:
            return {}

    def set_config(
        self, name: str, entries: Mapping[str, str | None], annotations: Mapping[str, str] = {}
    ) -> None:
        metadata = {"name": name, "annotations": annotations}
        try:
            self._api.patch(f"{self._configs}/{name}", {"metadata": metadata, "data": entries})
        except NotFound:
            data = {entry: text for entry, text in entries.items() if text is not None}
            self._api.request("POST", self._configs, {"metadata": metadata, "data": data})


def _deployment_path(key: str) -> str:
    namespace, _, name = key.partition("/")
    return f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}"


def _live_node(raw: bytes) -> LiveNode:
    converted = Converter(lenient=True).convert("Node", raw)
    (node,) = (record for record in converted.records if isinstance(record, Node))
    spec: dict[str, Any] = msgspec.json.decode(raw).get("spec") or {}
    return LiveNode(node, converted.resource_version, tuple(spec.get("taints") or ()))
