"""What the janitor reads from Kubernetes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote

import msgspec

from nodeherd.kube.api import API_SERVER, KubeApi
from nodeherd.kube.hosts import read_host
from nodeherd.model.errors import Forbidden, NotFound, Unavailable
from nodeherd.model.hosts import Host
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pauses import Activity, Pause, pause_on
from nodeherd.model.selectors import selects
from nodeherd_janitor.decide.liveness import NodeState
from nodeherd_janitor.servers import PodScope


def list_pods(api: KubeApi, scope: PodScope) -> Iterator[Host]:
    """Raises unless every page and every pod was read: a missing pod would look dead."""
    path = f"/api/v1/namespaces/{scope.namespace}/pods" if scope.namespace else "/api/v1/pods"
    try:
        for page in api.pages(path, {"labelSelector": scope.selector_text}):
            for item in page.items or ():
                yield _narrowed(read_host(item), scope)
    except msgspec.DecodeError as error:
        raise Unavailable(API_SERVER, f"its list of pods cannot be read: {error}") from error


def in_scope(pods: Iterable[Host], scope: PodScope) -> list[Host]:
    """Those that `list_pods` would list, in the form that it would give them."""
    selector = scope.selector
    return [
        _narrowed(pod, scope)
        for pod in pods
        if scope.namespace in ("", pod.key.partition("/")[0]) and selects(selector, pod.labels)
    ]


def read_nodes(api: KubeApi, names: Iterable[str]) -> dict[str, NodeState]:
    """Raises Forbidden."""
    return {name: _node_state(api, name) for name in sorted(set(names)) if name}


def read_pause(api: KubeApi, namespace: str, now: float) -> Pause | None:
    # A janitor that runs alone need not be allowed to read ConfigMaps.
    with suppress(Forbidden, NotFound):
        config = api.get(f"/api/v1/namespaces/{namespace}/configmaps/{PAUSES_CONFIG}")
        return pause_on(config.get("data") or {}, Activity.JANITOR, "", now)
    return None


def _node_state(api: KubeApi, name: str) -> NodeState:
    try:
        conditions = api.get(f"/api/v1/nodes/{quote(name)}")["status"].get("conditions") or ()
    except NotFound:
        return NodeState.GONE
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return NodeState.READY if ready else NodeState.LOST


def _narrowed(pod: Host, scope: PodScope) -> Host:
    """Leaves out the sidecars, if we know which they are, and the labels, which take room."""
    named = tuple(each for each in pod.containers if each.name == scope.container)
    return msgspec.structs.replace(pod, containers=named or pod.containers, labels={})
