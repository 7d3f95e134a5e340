"""What tests need of a lab beyond `nodeherd_lab.workloads`."""

import boto3
from botocore.config import Config

from nodeherd.model.errors import NotFound
from nodeherd_lab.workloads import PODS, pod_template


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


def create_pod(api, name, **template):
    pod = pod_template(name, **template)
    pod["metadata"]["name"] = name
    api.request("POST", PODS, pod)


def find(api, path):
    try:
        return api.get(path)
    except NotFound:
        return None


def nodes_of(api):
    return {node["metadata"]["name"]: node for node in api.get("/api/v1/nodes")["items"]}


def create_budget(api, app, **spec):
    budget = {
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }
    api.request("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
