"""The observers: each names nodes that are out of date, from the mirror alone."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from nodeherd.model.cycling import Revision
from nodeherd.model.durations import format_duration
from nodeherd.model.nodes import Node
from nodeherd.model.workloads import DaemonSet
from nodeherd_planner.decide.fleet.census import take_census
from nodeherd_planner.decide.situation import Situation

_REVISION_LABEL = "controller-revision-hash"


def stale_nodes(situation: Situation, names: Collection[str]) -> dict[str, list[str]]:
    """Those of these nodes that are out of date, under each reason that applies."""
    found = defaultdict(list)
    for observer in (_launch_drift, _daemon_set_drift, _old_age):
        for name, reason in observer(situation, names):
            found[reason].append(name)
    return dict(sorted(found.items()))


def _launch_drift(situation: Situation, names: Collection[str]) -> Iterator[tuple[str, str]]:
    members = take_census(situation.snapshot, situation.policy.health).members
    for name in names:
        if (state := situation.fleet.group_of(name)) and name in members[state.name].outdated:
            yield name, f"group {state.name} now launches {state.group.launch_spec}"


def _daemon_set_drift(situation: Situation, names: Collection[str]) -> Iterator[tuple[str, str]]:
    snapshot, namespaces = situation.snapshot, situation.policy.cycle.observers.namespaces
    watched = {
        key
        for key, daemon_set in snapshot.records[DaemonSet].items()
        if daemon_set.on_delete and key.partition("/")[0] in namespaces
    }
    revisions = sorted(snapshot.records[Revision].values(), key=lambda one: (one.number, one.key))
    latest = {one.daemon_set: one.hash for one in revisions if one.daemon_set in watched}
    for name in names if latest else ():
        for pod in snapshot.pods_on(name):
            owner = f"{pod.namespace}/{pod.owner.name}" if pod.daemon and pod.owner else ""
            newest = latest.get(owner) if pod.running and pod.deleted_at is None else None
            if newest and snapshot.shape_of(pod).labels.get(_REVISION_LABEL, newest) != newest:
                yield name, f"DaemonSet {owner} is now at revision {newest}"


def _old_age(situation: Situation, names: Collection[str]) -> Iterator[tuple[str, str]]:
    oldest, nodes = situation.policy.cycle.observers.max_node_age, situation.snapshot.records[Node]
    for name in names if oldest else ():
        if situation.now - nodes[name].created_at > oldest:
            yield name, f"older than --max-node-age={format_duration(oldest)}"
