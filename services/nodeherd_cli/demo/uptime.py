"""Whether an app was ever down. Sampling could miss a gap, so this replays every change."""

import json

from nodeherd.kube.api import KubeApi
from nodeherd_lab.faults import Document
from nodeherd_lab.workloads import PODS, is_ready, pods_of

_TIMEOUT = 30


class Uptime:
    """Covers the time from its making."""

    def __init__(self, api: KubeApi, app: str) -> None:
        self._api, self._app = api, app
        self._before = api.get(PODS, {"labelSelector": f"app={app}"})

    def moved_without_a_gap(self) -> bool:
        """Whether other pods serve now, and at every instant at least one did."""
        serving, now = _serving(self._before["items"]), _serving(pods_of(self._api, self._app))
        if serving & now:
            return False
        query: dict[str, str | int] = {
            "labelSelector": f"app={self._app}",
            "watch": "true",
            "resourceVersion": self._before["metadata"]["resourceVersion"],
            "timeoutSeconds": _TIMEOUT,
        }
        for change in map(json.loads, self._api.lines(PODS, query, _TIMEOUT)):
            pod = change["object"]
            serving.discard(pod["metadata"]["name"])
            if change["type"] != "DELETED":
                serving |= _serving([pod])
            if not serving or serving == now:
                return bool(serving)
        return False


def _serving(pods: list[Document]) -> set[str]:
    ready = (pod["metadata"] for pod in pods if is_ready(pod))
    return {metadata["name"] for metadata in ready if "deletionTimestamp" not in metadata}
