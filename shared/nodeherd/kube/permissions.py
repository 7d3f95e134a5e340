"""What each service must be allowed in Kubernetes. `doctor` asks, and the chart grants."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec

from nodeherd.kube.api import KubeApi
from nodeherd.kube.kinds import BUFFER_FLAGS, KINDS, SURGE_FLAGS
from nodeherd.model.buffers import BUFFER_GROUP
from nodeherd.model.cycling import CYCLOPS_LOCK
from nodeherd.model.keys import (
    PAUSES_CONFIG,
    PROTECTED_INSTANCES_CONFIG,
    READ_CONFIGS,
    TEMPLATES_CONFIG,
    WATCHER_LEASE,
)
from nodeherd.model.policy.status import StatusPolicy
from nodeherd.model.scaling_lease import LEASE_NAME

Feature = Literal["always", "scaling", "cycling"]

_LEASES = "coordination.k8s.io"
_CYCLOPS = "atlassian.com"
_REVIEWS = "/apis/authorization.k8s.io/v1"


@dataclass(frozen=True)
class Need:
    verbs: str
    group: str
    # With any subresource after a slash.
    resource: str
    # Whether nodeherd's own namespace is enough.
    own_namespace: bool = False
    # The one object that is enough.
    name: str = ""
    feature: Feature = "always"
    # A dry run needs no write but those to the watcher's own Lease.
    in_dry_run: bool = True
    # What is lost without it, if the service can do without.
    without_it: str = ""
    # If it has any, it is needed only when one of these flags is set.
    only_with: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.resource}.{self.group}".rstrip("."), self.name)))


def _write(
    verbs: str,
    group: str,
    resource: str,
    *,
    own: bool = False,
    name: str = "",
    feature: Feature = "always",
    without_it: str = "",
    only_with: tuple[str, ...] = (),
) -> Need:
    return Need(verbs, group, resource, own, name, feature, False, without_it, only_with)


_OWN_CONFIGS = (PAUSES_CONFIG, PROTECTED_INSTANCES_CONFIG, TEMPLATES_CONFIG)
_STATUS_CONFIG = StatusPolicy().status_config_map_name
HOLDING_THE_LEASE = _write(
    "get patch", _LEASES, "leases", own=True, name=LEASE_NAME, feature="scaling"
)
NOMINATING = _write(
    "patch", "", "pods/status", feature="scaling", without_it="pods get no nominations"
)

NEEDS: dict[str, tuple[Need, ...]] = {
    "watcher": (
        *(
            Need(
                "list watch",
                kind.group,
                kind.plural,
                without_it=kind.without_it,
                only_with=kind.only_with,
            )
            for kind in KINDS.values()
            if kind.name != "ConfigMap"
        ),
        *(Need("list watch", "", "configmaps", True, name) for name in READ_CONFIGS),
        Need("create", _LEASES, "leases", own_namespace=True),
        Need("get patch", _LEASES, "leases", own_namespace=True, name=WATCHER_LEASE),
        _write("list", _LEASES, "leases", name=LEASE_NAME, feature="scaling"),
        HOLDING_THE_LEASE,
        _write("get", "", "configmaps", own=True, name=PAUSES_CONFIG, feature="scaling"),
        Need("list watch", _CYCLOPS, "cyclenoderequests", feature="cycling"),
        Need("list watch", _CYCLOPS, "nodegroups", feature="cycling"),
        Need("list watch", "apps", "controllerrevisions", feature="cycling"),
        Need("list watch", "", "configmaps", name=CYCLOPS_LOCK, feature="cycling"),
    ),
    "actuator": (
        Need("get", "", "configmaps", own_namespace=True, name=PAUSES_CONFIG),
        _write("get", "", "configmaps", own=True, name=PROTECTED_INSTANCES_CONFIG),
        _write("get list patch delete", "", "nodes"),
        _write("get list", "", "pods"),
        _write("create", "", "pods/eviction"),
        _write("create", "", "events"),
        _write("create", "", "configmaps", own=True),
        *(_write("patch", "", "configmaps", own=True, name=name) for name in _OWN_CONFIGS),
        _write(
            "get patch",
            "",
            "configmaps",
            own=True,
            name=_STATUS_CONFIG,
            feature="scaling",
            without_it="no status is written under that name",
        ),
        NOMINATING,
        _write(
            "patch",
            "",
            "pods",
            feature="cycling",
            without_it="labelsToRemove and --set-pod-deletion-cost fail",
        ),
        _write(
            "get patch",
            "apps",
            "deployments",
            without_it="no successor starts first",
            only_with=SURGE_FLAGS,
        ),
        _write(
            "delete",
            "",
            "pods",
            without_it="a repaired node's StatefulSet pods start up to a minute later",
            only_with=("repair-after",),
        ),
        _write(
            "get patch",
            BUFFER_GROUP,
            "capacitybuffers/status",
            without_it="CapacityBuffers get no status",
            only_with=BUFFER_FLAGS,
        ),
        _write("get create patch delete", _CYCLOPS, "cyclenoderequests", feature="cycling"),
        _write("list create patch delete", _CYCLOPS, "cyclenodestatuses", feature="cycling"),
    ),
    "janitor": (
        Need("list", "", "pods", without_it="it needs --pod-namespace, and a Role there"),
        Need("get", "", "nodes", without_it="silent workers in live pods are never purged"),
        Need("get", "", "configmaps", True, PAUSES_CONFIG, without_it="it cannot be paused"),
    ),
}


def denied_verbs(api: KubeApi, need: Need, namespace: str, account: str | None) -> Iterator[str]:
    """For a service account of that namespace or, with None, for the caller."""
    resource, _, subresource = need.resource.partition("/")
    for verb in need.verbs.split():
        spec: dict[str, object] = {
            "resourceAttributes": {
                "verb": verb,
                "group": need.group,
                "resource": resource,
                "subresource": subresource,
                "name": need.name,
                "namespace": namespace if need.own_namespace else "",
            }
        }
        if account:
            everyone = "system:serviceaccounts"
            spec["user"] = f"system:serviceaccount:{namespace}:{account}"
            spec["groups"] = [everyone, f"{everyone}:{namespace}", "system:authenticated"]
        path = f"{_REVIEWS}/{'' if account else 'self'}subjectaccessreviews"
        if not msgspec.json.decode(api.request("POST", path, {"spec": spec}))["status"]["allowed"]:
            yield verb
