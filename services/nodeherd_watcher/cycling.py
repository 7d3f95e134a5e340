"""What the watcher follows only while cycling is on."""

import threading
from dataclasses import dataclass

from nodeherd.kube.api import KubeApi
from nodeherd.kube.cycling.convert import CyclingConverter
from nodeherd.kube.cycling.kinds import LOCK, NODE_GROUPS, REQUESTS, REVISIONS
from nodeherd.model.cycling import CYCLOPS_LOCK, OutsideAutoscaler
from nodeherd.model.errors import Forbidden
from nodeherd.model.policy.cycling import ObserverPolicy
from nodeherd.outside_autoscaler import ask_prometheus
from nodeherd_watcher.list_watch import ListWatch
from nodeherd_watcher.mirror import Mirror
from nodeherd_watcher.sources import KindSink

_LONGEST_POLL_GAP = 10.0


@dataclass
class _NamespaceSink(KindSink):
    """One of several that share a kind."""

    namespace: str = ""

    def _owns(self, key: str) -> bool:
        return key.startswith(f"{self.namespace}/")


class _Watch(ListWatch):
    """Cluster Autoscaler's roles allow none of these, and no event is published without them."""

    def step(self, stop: threading.Event) -> None:
        try:
            super().step(stop)
        except Forbidden as error:
            advice = "Nothing is scaled or cycled until you grant that, or pass --cycling=false."
            raise Forbidden(f"{error}. {advice}") from error


def cycling_sources(
    api: KubeApi, mirror: Mirror, policy: ObserverPolicy | None
) -> dict[str, ListWatch]:
    """None, with cycling off. What the last leader published of it is then withdrawn."""
    if policy is None:
        for kind in (LOCK, NODE_GROUPS, REQUESTS, REVISIONS):
            mirror.remove_where(kind.record_type, lambda _key: True)
        return {}
    converter = CyclingConverter()
    sources: dict[str, ListWatch] = {
        kind.plural: _Watch(api, kind.path, {}, KindSink(kind, mirror, converter), optional=True)
        for kind in (NODE_GROUPS, REQUESTS)
    }
    for namespace in policy.namespaces:
        sink = _NamespaceSink(REVISIONS, mirror, converter, namespace=namespace)
        watch = _Watch(api, REVISIONS.path_in(namespace), {}, sink)
        sources[f"{REVISIONS.plural}/{namespace}"] = watch
    sources[f"{LOCK.plural}/{CYCLOPS_LOCK}"] = _Watch(
        api,
        LOCK.path_in(policy.cnr_namespace),
        {"fieldSelector": f"metadata.name={CYCLOPS_LOCK}"},
        KindSink(LOCK, mirror, converter, only=CYCLOPS_LOCK),
    )
    return sources


@dataclass(frozen=True)
class PrometheusPoller:
    mirror: Mirror
    policy: ObserverPolicy

    @property
    def interval(self) -> float:
        return min(self.policy.prometheus_scrape_interval / 4, _LONGEST_POLL_GAP)

    def step(self) -> None:
        answer = ask_prometheus(self.policy)
        self.mirror.report(OutsideAutoscaler, answer.key, [answer])
