"""What cycling's steps read from the cluster and write to it. It is part of `Cluster`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Protocol

import msgspec
import structlog

from nodeherd.kube.api import KubeApi
from nodeherd.kube.cycling.convert import request_of
from nodeherd.kube.cycling.kinds import REQUESTS, STATUSES, request_path
from nodeherd.kube.cycling.manifests import (
    Manifest,
    cancellation,
    node_status_manifest,
    request_manifest,
    request_status,
)
from nodeherd.kube.kinds import pod_path
from nodeherd.model.cycling import FINALIZER, PROGRESS, CycleRequest, NewRequest, RequestStatus
from nodeherd.model.errors import Conflict, NotFound, Refused
from nodeherd.model.pods import Pod
from nodeherd.model.selectors import Labels

log = structlog.get_logger()


class CyclingCluster(Protocol):
    def cycle_request(self, key: str) -> CycleRequest | None: ...

    def create_request(self, request: NewRequest) -> None:
        """Raises Conflict if its name is taken."""

    def update_request(self, live: CycleRequest, standing: RequestStatus) -> None:
        """It carries our finalizer until it ends. Raises Conflict if it has changed since read."""

    def cancel_request(self, key: str, by: str) -> None: ...

    def delete_request(self, key: str, uid: str) -> None: ...

    def pod_labels(self, pod: Pod) -> Labels: ...

    def remove_pod_labels(self, pod: Pod, keys: Sequence[str]) -> None: ...

    def delete_unready_pod(self, pod: Pod, unready_before: float) -> bool:
        """With no grace period, and only if it has not been Ready since then."""


class KubeCycling:
    _api: KubeApi

    def cycle_request(self, key: str) -> CycleRequest | None:
        try:
            return request_of(self._api.request("GET", request_path(key)))
        except NotFound:
            return None

    def create_request(self, request: NewRequest) -> None:
        self._api.request("POST", REQUESTS.path_in(request.namespace), request_manifest(request))

    def update_request(self, live: CycleRequest, standing: RequestStatus) -> None:
        # First, because nothing would repeat it once the request is written.
        try:
            self._report_nodes(live, standing)
        except Refused as error:
            # They only report, and a namespace that is being deleted takes no new ones.
            log.warning("cannot write CycleNodeStatuses", request=live.key, cause=str(error))
        path = request_path(live.key)
        metadata: Manifest = {"resourceVersion": live.resource_version}
        if standing.progress:
            metadata["annotations"] = {PROGRESS: msgspec.json.encode(standing.progress).decode()}
        held = not standing.phase.is_final and (live.held or not live.deleting)
        if held != live.held:
            found = self._api.get(path)["metadata"].get("finalizers", [])
            others = [name for name in found if name != FINALIZER]
            metadata["finalizers"] = [*others, FINALIZER] if held else others
        patch = {"metadata": metadata, "status": request_status(standing)}
        if standing.nodes and not live.fault and live.spec.cycle_settings.concurrency <= 0:
            patch["spec"] = {"cycleSettings": {"concurrency": len(standing.nodes)}}
        self._api.patch(path, patch)

    def cancel_request(self, key: str, by: str) -> None:
        self._api.patch(request_path(key), cancellation(by))

    def delete_request(self, key: str, uid: str) -> None:
        with suppress(NotFound, Conflict):
            self._api.request("DELETE", request_path(key), {"preconditions": {"uid": uid}})

    def pod_labels(self, pod: Pod) -> Labels:
        labels: Labels = self._pod(pod).get("metadata", {}).get("labels", {})
        return labels

    def remove_pod_labels(self, pod: Pod, keys: Sequence[str]) -> None:
        live = self._pod(pod).get("metadata", {})
        if present := live.get("labels", {}).keys() & set(keys):
            edit = {"resourceVersion": live["resourceVersion"], "labels": dict.fromkeys(present)}
            with suppress(NotFound):
                self._api.patch(pod_path(pod.key), {"metadata": edit})

    def delete_unready_pod(self, pod: Pod, unready_before: float) -> bool:
        live = self._pod(pod)
        if not any(
            (condition["type"], condition["status"]) == ("Ready", "False")
            and (since := condition.get("lastTransitionTime"))
            and datetime.fromisoformat(since).timestamp() < unready_before
            for condition in live.get("status", {}).get("conditions", ())
        ):
            return False
        unchanged = {"uid": pod.uid, "resourceVersion": live["metadata"]["resourceVersion"]}
        with suppress(NotFound):
            options = {"gracePeriodSeconds": 0, "preconditions": unchanged}
            self._api.request("DELETE", pod_path(pod.key), options)
        return True

    def _pod(self, pod: Pod) -> Manifest:
        """Empty if that very pod is gone."""
        try:
            live: Manifest = self._api.get(pod_path(pod.key))
        except NotFound:
            return {}
        return live if live["metadata"]["uid"] == pod.uid else {}

    def _report_nodes(self, request: CycleRequest, standing: RequestStatus) -> None:
        """Leaves one CycleNodeStatus for each node that is being retired."""
        path = STATUSES.path_in(request.namespace)
        replacements = standing.progress.replacements if standing.progress else ()
        wanted = [node_status_manifest(request, s.old, s.report) for s in replacements if s.report]
        if not (wanted or request.replacements or request.standing.nodes):
            return
        listed = self._api.get(path, {"labelSelector": f"name={request.name}"})["items"]
        existing = {one["metadata"]["name"]: one for one in listed}
        for manifest in wanted:
            name = manifest["metadata"]["name"]
            with suppress(NotFound, Conflict):
                if (found := existing.pop(name, None)) is None:
                    self._api.request("POST", path, manifest)
                elif found.get("status") != manifest["status"]:
                    self._api.patch(f"{path}/{name}", {"status": manifest["status"]})
        for name in existing:
            with suppress(NotFound):
                self._api.request("DELETE", f"{path}/{name}")
