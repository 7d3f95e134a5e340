"""What is watched, and how its objects reach the mirror."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import structlog

from nodeherd.kube.api import KubeApi
from nodeherd.kube.convert import Converter
from nodeherd.kube.kinds import KINDS, Kind
from nodeherd.model.cycling_actions import SCALE_DOWN_DISABLED
from nodeherd.model.keys import READ_CONFIGS
from nodeherd.model.nodes import Node
from nodeherd.model.records import Config, Listed
from nodeherd.model.workloads import Controller
from nodeherd_watcher.list_watch import ListWatch
from nodeherd_watcher.mirror import Mirror

log = structlog.get_logger()

# Takes each pod as the API server sent it, listed or watched, and whether it was deleted. It runs
# in the pod watch's thread, so it must be quick. The JSON holds secrets.
PodObserver = Callable[[msgspec.Raw, bool], None]

_ODD_REMEMBERED = 1000


def cluster_sources(
    api: KubeApi,
    namespace: str,
    mirror: Mirror,
    pod_observers: Sequence[PodObserver] = (),
    flags: Collection[str] = (),
) -> dict[str, ListWatch]:
    """By a name for health checks. `flags` are those of the policy that are set."""
    converter = Converter(lenient=True)
    sources = {}
    for kind in KINDS.values():
        if kind.only_with and set(kind.only_with).isdisjoint(flags):
            # The last leader may have had other settings.
            KindSink(kind, mirror, converter).withdraw()
        elif kind.record_type is Config:
            # By name, so that RBAC need not let us read any other.
            for name in READ_CONFIGS:
                sources[f"{kind.plural}/{name}"] = ListWatch(
                    api,
                    kind.path_in(namespace),
                    {"fieldSelector": f"metadata.name={name}"},
                    KindSink(kind, mirror, converter, only=name),
                )
        else:
            sink = KindSink(kind, mirror, converter, pod_observers if kind.name == "Pod" else ())
            sources[kind.plural] = ListWatch(
                api, kind.path, {}, sink, optional=bool(kind.group), without_it=kind.without_it
            )
    return sources


class _Names(msgspec.Struct):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Machine(msgspec.Struct):
    provider_id: str = msgspec.field(name="providerID", default="")


class _Identity(msgspec.Struct):
    """What the API server vouches for in any object, however odd the rest."""

    metadata: _Names
    spec: _Machine | None = None


@dataclass
class KindSink:
    kind: Kind
    mirror: Mirror
    converter: Converter
    observers: Sequence[PodObserver] = ()
    # The one object that is watched, if not all of the kind.
    only: str = ""
    _warned_of: set[str] = field(default_factory=set)

    def replace(self, objects: Iterable[msgspec.Raw]) -> None:
        listed = {self._report(raw, deleted=False) for raw in objects}
        self.mirror.remove_where(
            self.kind.record_type, lambda key: key not in listed and self._owns(key)
        )
        if not self.only:
            self.mirror.report(Listed, self.kind.name, [Listed(self.kind.name)])

    def update(self, raw: msgspec.Raw, *, deleted: bool) -> None:
        self._report(raw, deleted=deleted)

    def withdraw(self) -> None:
        self.mirror.report(Listed, self.kind.name, ())
        self.mirror.remove_where(self.kind.record_type, self._owns)

    def _owns(self, key: str) -> bool:
        if self.kind.record_type is Controller:
            return key.startswith(f"{self.kind.name}/")
        return self.only in ("", key)

    def _report(self, raw: msgspec.Raw, *, deleted: bool) -> str:
        self._tell_observers(raw, deleted)
        try:
            converted = self.converter.convert(self.kind.name, raw)
            key, records = converted.key, converted.records
        except Exception as error:  # noqa: BLE001 - one object must not stop the whole watch
            return self._report_odd(raw, deleted, error)
        self.mirror.report(self.kind.record_type, key, () if deleted else records)
        return key

    def _report_odd(self, raw: msgspec.Raw, deleted: bool, error: Exception) -> str:
        """It keeps its last record, if it had one. A node gets a stand-in."""
        found = msgspec.json.decode(raw, type=_Identity)
        key = self._key_of(found.metadata)
        if deleted:
            self.mirror.report(self.kind.record_type, key, ())
            return key
        if self.kind.record_type is Node:
            self.mirror.report(Node, key, [_stand_in(found)])
        if key not in self._warned_of:
            if len(self._warned_of) >= _ODD_REMEMBERED:
                self._warned_of.clear()
            self._warned_of.add(key)
            log.warning("cannot read an object", kind=self.kind.name, name=key, cause=str(error))
        return key

    def _key_of(self, names: _Names) -> str:
        if self.only or not self.kind.namespaced:
            return names.name
        prefix = f"{self.kind.name}/" if self.kind.record_type is Controller else ""
        return f"{prefix}{names.namespace}/{names.name}"

    def _tell_observers(self, raw: msgspec.Raw, deleted: bool) -> None:
        for observer in self.observers:
            try:
                observer(raw, deleted)
            except Exception:
                log.exception("a pod observer failed")


def _stand_in(found: _Identity) -> Node:
    """Takes no pods and is never removed. Without it, its machine would look unregistered."""
    return Node(
        found.metadata.name,
        uid=found.metadata.uid,
        provider_id=found.spec.provider_id if found.spec else "",
        annotations={SCALE_DOWN_DISABLED: "true"},
        cordoned=True,
    )
