"""Reads a running cluster. Every call is a GET."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from msgspec import Raw

from nodeherd.kube.api import KubeApi
from nodeherd.kube.convert.objects import decode
from nodeherd.kube.convert.workloads import ConfigMapObject
from nodeherd.kube.kinds import ADMISSION_KINDS, KINDS
from nodeherd.model.errors import Forbidden, NotFound
from nodeherd.model.keys import READ_CONFIGS
from nodeherd_cli.snapshots.autoscaler import Autoscaler, Bounds, autoscaler_in, read_bounds
from nodeherd_cli.snapshots.reading import READING_ORDER, Reading

_ESSENTIAL = ("Node", "Pod")
_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


@dataclass
class LiveCluster:
    api: KubeApi
    # Where nodeherd's own ConfigMaps are.
    namespace: str
    reading: Reading = field(default_factory=lambda: Reading(live=True))
    autoscaler: Autoscaler | None = None

    def read(self) -> None:
        refused = []
        for kind in READING_ORDER:
            try:
                self.reading.take(kind, self._objects(kind), self.api.host)
            except (Forbidden, NotFound) as error:
                if kind in _ESSENTIAL:
                    raise
                if isinstance(error, NotFound) and kind in KINDS and KINDS[kind].without_it:
                    continue
                # The chart's accounts may read these only where they are in use.
                if kind in KINDS and KINDS[kind].only_with:
                    continue
                refused.append((KINDS | ADMISSION_KINDS)[kind].plural)
        self.reading.mark_listed()
        if refused:
            self.reading.warnings.append(
                f"You may not read {', '.join(refused)}, so the plan does not take them in."
            )

    def autoscaler_bounds(self) -> dict[str, Bounds]:
        """On GKE and AKS there is a status, though the program runs out of sight."""
        flags = self.autoscaler or Autoscaler("", {})
        namespace = flags.flag("namespace", "kube-system")
        name = flags.flag("status-config-map-name", "cluster-autoscaler-status")
        try:
            found = self._config_map(namespace, name)
        except Forbidden:
            self.reading.warnings.append(f"You may not read the ConfigMap {namespace}/{name}.")
            return {}
        return read_bounds(decode(found, ConfigMapObject).data.get("status", "")) if found else {}

    def _objects(self, kind: str) -> Iterator[bytes | Raw]:
        """A page at a time, so that memory holds records and not the cluster's JSON."""
        if kind == "ConfigMap":
            yield from filter(None, (self._config_map(self.namespace, n) for n in READ_CONFIGS))
            return
        path = (KINDS | ADMISSION_KINDS)[kind].path
        for page in self.api.pages(path, _UNFINISHED if kind == "Pod" else None):
            for raw in page.items or ():
                if kind == "Pod" and self.autoscaler is None:
                    self.autoscaler = autoscaler_in(raw)
                yield raw

    def _config_map(self, namespace: str, name: str) -> bytes | None:
        path = f"{KINDS['ConfigMap'].path_in(quote(namespace, safe=''))}/{quote(name, safe='')}"
        try:
            return self.api.request("GET", path)
        except NotFound:
            return None
