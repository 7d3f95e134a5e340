"""Puts workloads in a lab's default namespace, and looks at them."""

from collections import Counter
from collections.abc import Mapping

from nodeherd.kube.api import KubeApi
from nodeherd_lab.faults import Document

PODS = "/api/v1/namespaces/default/pods"
_APPS = "/apis/apps/v1/namespaces/default"


def pod_template(
    app: str,
    cpu: str = "100m",
    memory: str = "0",
    annotations: Mapping[str, str] | None = None,
    **spec: object,
) -> Document:
    requests = {"cpu": cpu, "memory": memory}
    container = {"name": "main", "image": app, "resources": {"requests": requests}}
    return {
        "metadata": {"labels": {"app": app}, "annotations": annotations or {}},
        "spec": {"containers": [container], **spec},
    }


def create_workload(
    api: KubeApi, plural: str, name: str, replicas: int | None, template: Document
) -> None:
    """`plural` is `deployments`, `replicasets`, `statefulsets` or `daemonsets`."""
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    api.request("POST", f"{_APPS}/{plural}", {"metadata": {"name": name}, "spec": spec})


def deploy(api: KubeApi, name: str, replicas: int, cpu: str, memory: str = "0") -> None:
    create_workload(api, "deployments", name, replicas, pod_template(name, cpu, memory))


def scale(api: KubeApi, deployment: str, replicas: int) -> None:
    api.patch(f"{_APPS}/deployments/{deployment}", {"spec": {"replicas": replicas}})


def pods_of(api: KubeApi, app: str) -> list[Document]:
    pods: list[Document] = api.get(PODS, {"labelSelector": f"app={app}"})["items"]
    return pods


def is_ready(pod_or_node: Document | None) -> bool:
    conditions = (pod_or_node or {}).get("status", {}).get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def ready_pods(api: KubeApi, app: str) -> list[Document]:
    return [pod for pod in pods_of(api, app) if is_ready(pod)]


def all_run(api: KubeApi, but_not_on: str = "") -> bool:
    """Whether each Deployment has as many Ready pods as it asks for, leaving out one node's."""
    running = Counter(
        pod["metadata"]["labels"]["app"]
        for pod in api.get(PODS)["items"]
        if is_ready(pod) and pod["spec"]["nodeName"] != but_not_on
    )
    deployments = api.get(f"{_APPS}/deployments")["items"]
    return all(running[one["metadata"]["name"]] >= one["spec"]["replicas"] for one in deployments)


def events(api: KubeApi, reason: str) -> list[Document]:
    found: list[Document] = api.get("/api/v1/events", {"fieldSelector": f"reason={reason}"})[
        "items"
    ]
    return found
