"""Short ways to put workloads on a lab, and to look at them."""

import boto3
from botocore.config import Config

from nodeherd.model.errors import NotFound

PODS = "/api/v1/namespaces/default/pods"


def aws_client(url, service, key="lab"):
    """Unmodified boto3, with its retries off so that each fault shows."""
    return boto3.client(
        service,
        endpoint_url=url,
        region_name="eu-west-1",
        aws_access_key_id=key,
        aws_secret_access_key="lab",
        config=Config(retries={"total_max_attempts": 1}),
    )


def pod_template(app, cpu="100m", annotations=None, **spec):
    container = {"name": "main", "image": app, "resources": {"requests": {"cpu": cpu}}}
    return {
        "metadata": {"labels": {"app": app}, "annotations": annotations or {}},
        "spec": {"containers": [container], **spec},
    }


def create_pod(api, name, **template):
    pod = pod_template(name, **template)
    pod["metadata"]["name"] = name
    api.request("POST", PODS, pod)


def create_workload(api, plural, name, replicas=None, **template):
    """`plural` is `deployments`, `statefulsets` or `daemonsets`."""
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name, **template),
    }
    path = f"/apis/apps/v1/namespaces/default/{plural}"
    api.request("POST", path, {"metadata": {"name": name}, "spec": spec})


def pods_of(api, app):
    return api.get(PODS, {"labelSelector": f"app={app}"})["items"]


def find(api, path):
    try:
        return api.get(path)
    except NotFound:
        return None


def is_ready(pod_or_node):
    conditions = (pod_or_node or {}).get("status", {}).get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def ready_pods(api, app):
    return [pod for pod in pods_of(api, app) if is_ready(pod)]
