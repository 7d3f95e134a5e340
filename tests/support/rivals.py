"""Plays Cluster Autoscaler's part in the contest for its Lease."""

import time
from datetime import UTC, datetime

from nodeherd.model.errors import NotFound
from nodeherd.model.scaling_lease import LEASE_NAME
from tests.support.lab_clients import find


def lease_path(namespace, name=LEASE_NAME):
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"


def lease_holder(api, namespace="kube-system"):
    return (find(api, lease_path(namespace)) or {}).get("spec", {}).get("holderIdentity", "")


def hold_lease(api, namespace, holder, seconds=15, at=None, name=LEASE_NAME):
    renewed = datetime.fromtimestamp(at or time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": renewed}
    try:
        api.patch(lease_path(namespace, name), {"spec": spec})
    except NotFound:
        leases = lease_path(namespace).rpartition("/")[0]
        api.request("POST", leases, {"metadata": {"name": name}, "spec": spec})
