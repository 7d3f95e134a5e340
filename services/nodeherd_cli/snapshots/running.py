"""What a running nodeherd knows that the cluster does not say: groups, prices and settings."""

from contextlib import suppress
from dataclasses import dataclass

from nodeherd.kube.api import KubeApi
from nodeherd.kube.scaling_lease import LiveLeases
from nodeherd.model.errors import Forbidden, Refused
from nodeherd.model.groups import Group
from nodeherd.model.keys import OWN_PODS, WATCHER_LEASE
from nodeherd.model.nodes import Node
from nodeherd.model.plans import LIVE_SCOPES
from nodeherd.model.pods import Shape
from nodeherd.model.policy import Policy
from nodeherd.model.records import Config, Records
from nodeherd.operations.installation import Installation
from nodeherd.store.queues import planner_queue
from nodeherd.store.verdicts import read_overview
from nodeherd_cli.access import OUT_OF_REACH, AccessSettings, access_to
from nodeherd_cli.cluster_input import ClusterSettings
from nodeherd_cli.snapshots.reading import Reading


@dataclass(frozen=True)
class Running:
    cluster_name: str
    groups: list[Group]
    # Its pauses, and what it has learned of groups that are empty now.
    configs: dict[str, Config]
    # None if its release does not publish it.
    policy: Policy | None


def find_running(api: KubeApi, settings: ClusterSettings, reading: Reading) -> Running | None:
    """None if no nodeherd plans for this cluster, or, with a warning, if it is out of reach."""
    namespaces = _namespaces(api, reading.records)
    if not (namespaces or settings.redis_url):
        return None
    given = settings.namespace in namespaces or settings.namespace != ClusterSettings().namespace
    namespace = settings.namespace if given else ""
    if not given and len(namespaces) == 1:
        (namespace,) = namespaces
    where = AccessSettings(settings.redis_url, settings.cluster_name, namespace, settings.kube)
    try:
        with access_to(where) as access:
            return _ask(access.installation, reading.records)
    except OUT_OF_REACH as error:
        reading.warnings.append(
            f"The groups, prices and settings of a running nodeherd are left out: {error}"
        )
        return None


def _namespaces(api: KubeApi, records: Records) -> set[str]:
    """Those with the chart's pods, or where a watcher leads that may run outside the cluster."""
    label, ours = OWN_PODS
    found = {one.namespace for one in records[Shape].values() if one.labels.get(label) == ours}
    with suppress(Forbidden):
        found.update(LiveLeases(api, WATCHER_LEASE).holders())
    return found


def _ask(installation: Installation, live: Records) -> Running | None:
    scope = next((one for one in LIVE_SCOPES if installation.runs(planner_queue(one))), None)
    if scope is None:
        return None
    installation.require("watcher")
    published = installation.records()
    its, ours = ({node.uid for node in each[Node].values()} for each in (published, live))
    # NODEHERD_REDIS_URL may be left over from work on another cluster.
    if (its or ours) and its.isdisjoint(ours):
        raise Refused(f"its cluster, {installation.cluster_name}, has none of these nodes")
    overview = read_overview(installation.store, scope)
    groups, policy = list(published[Group].values()), overview.policy if overview else None
    return Running(installation.cluster_name, groups, published[Config], policy)
