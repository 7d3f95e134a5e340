"""Finds an installation of nodeherd by the labels and annotations of its chart."""

import base64
from dataclasses import dataclass
from typing import Any

from nodeherd.kube.api import KubeApi
from nodeherd.model.errors import BadInput, Forbidden, Unavailable

OURS = "app.kubernetes.io/name=nodeherd"
COMPONENT = "app.kubernetes.io/component"
PASSWORD_SECRET = "nodeherd/password-secret"
CLUSTER_NAME = "nodeherd/cluster-name"


@dataclass(frozen=True)
class OwnRedis:
    api: KubeApi
    service: Any

    @property
    def namespace(self) -> str:
        return str(self.service["metadata"]["namespace"])

    @property
    def cluster_name(self) -> str:
        return self._annotation(CLUSTER_NAME)

    def password(self) -> str:
        if not (reference := self._annotation(PASSWORD_SECRET)):
            return ""
        name, _, key = reference.partition("/")
        data = self.api.get(f"/api/v1/namespaces/{self.namespace}/secrets/{name}").get("data") or {}
        if key not in data:
            raise BadInput(f"Secret {self.namespace}/{name} has no key {key!r} ({PASSWORD_SECRET})")
        return base64.b64decode(data[key]).decode()

    def pod_and_port(self) -> tuple[str, int]:
        spec = self.service["spec"]
        selector = ",".join(f"{key}={value}" for key, value in spec.get("selector", {}).items())
        pods = _list(self.api, "pods", self.namespace, selector) if selector else []
        # Where one pod holds every service, Redis may answer though the pod is not Ready.
        pod = next((one for one in pods if one["status"].get("phase") == "Running"), None)
        if pod is None:
            raise Unavailable("Redis", f"its Service in {self.namespace} has no running pod")
        target = spec["ports"][0]["targetPort"]
        ports = (port for one in pod["spec"]["containers"] for port in one.get("ports", ()))
        named = {port.get("name"): port["containerPort"] for port in ports}
        if isinstance(target, str) and target not in named:
            raise Unavailable("Redis", f"pod {pod['metadata']['name']} has no port {target!r}")
        return pod["metadata"]["name"], named.get(target, target)

    def _annotation(self, name: str) -> str:
        return str(self.service["metadata"].get("annotations", {}).get(name, ""))


def find_redis(api: KubeApi, namespace: str) -> OwnRedis | None:
    """An empty `namespace` stands for any."""
    services = _list(api, "services", namespace, f"{OURS},{COMPONENT}=redis")
    _only_namespace(services)
    return OwnRedis(api, services[0]) if services else None


def find_namespace(api: KubeApi) -> str:
    """Empty if no pod of ours runs in the cluster, or if we may not look for one."""
    try:
        return _only_namespace(_list(api, "pods", "", OURS))
    except Forbidden:
        return ""


def service_accounts(api: KubeApi, namespace: str) -> dict[str, str]:
    """By component."""
    return {
        pod["metadata"]["labels"].get(COMPONENT, ""): pod["spec"].get(
            "serviceAccountName", "default"
        )
        for pod in _list(api, "pods", namespace, OURS)
    }


def _list(api: KubeApi, plural: str, namespace: str, selector: str) -> list[Any]:
    within = f"/namespaces/{namespace}" if namespace else ""
    return list(api.get(f"/api/v1{within}/{plural}", {"labelSelector": selector})["items"])


def _only_namespace(objects: list[Any]) -> str:
    found = sorted({str(one["metadata"]["namespace"]) for one in objects})
    if len(found) > 1:
        raise BadInput(f"--namespace: say which nodeherd is meant, that in {' or '.join(found)}")
    return found[0] if found else ""
