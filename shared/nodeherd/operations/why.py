"""Why a pod or a workload waits, why a node stays or went, and why a group has its size."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import chain

from msgspec.structs import replace

from nodeherd.model.actions import EvictPods, describe
from nodeherd.model.base import Answer
from nodeherd.model.durations import format_instant
from nodeherd.model.errors import BadInput, NotFound
from nodeherd.model.history import Entry
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason, NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Scope
from nodeherd.model.pod_verdicts import PodOutcome, PodVerdict
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Retire
from nodeherd.operations.installation import Installation, open_actions
from nodeherd.operations.remedies import NODE_REMEDIES, POD_REMEDIES
from nodeherd.operations.subjects import (
    GROUP,
    NODE,
    POD,
    Subject,
    owners_of,
    parse_subject,
    subjects_in,
)
from nodeherd.store.history import History
from nodeherd.store.verdicts import STALE_AFTER, Verdicts, read_overview, read_verdicts

_MOST_LISTED = 10
# How the API server ends a name that it makes up, as for a Deployment's pods.
_RANDOM_SUFFIX = re.compile(r"-[bcdfghjklmnpqrstvwxz2456789]{5}$")


class Why(Answer, frozen=True):
    subject: str
    # A verdict's outcome, or `scheduled`, `evicted`, `removed` or `undecided`. For a group,
    # `held-back`, `growing` or `steady`.
    outcome: str
    reason: str
    message: str
    # When that was decided.
    at: float
    # Whether the planner has been silent since for too long.
    stale: bool = False
    # What would change it, and when it changes by itself.
    remedy: str = ""
    until: float | None = None
    group: str = ""
    node: str = ""
    blocker: str = ""
    # For a pod that cannot be placed: each group's cause.
    causes: dict[str, str] = {}
    # For a node: where each of its pods is to go.
    moves: dict[str, str] = {}
    # The id of the action that is removing the node, or did.
    action: str = ""
    # For a node: why it is out of date.
    outdated: str = ""
    other_blockers: tuple[str, ...] = ()
    # Sentences: a pod's last eviction, a group's nodes by reason, a workload's pods by reason.
    details: tuple[str, ...] = ()


def why(installation: Installation, text: str) -> Why:
    """`text` is `[KIND/][NAMESPACE/]NAME`. Raises NotFound for a stranger."""
    subject = parse_subject(text)
    kind, key = subject if subject.is_complete else _completed(installation, subject)
    answer = {POD: _why_pod, NODE: _why_node, GROUP: _why_group}.get(kind)
    return answer(installation, key) if answer else _why_workload(installation, Subject(kind, key))


def _completed(installation: Installation, subject: Subject) -> Subject:
    """What exists comes before what has gone."""
    present = set(subjects_in(installation.records()))
    meant = set(filter(subject.could_mean, present))
    meant = meant or set(filter(subject.could_mean, _gone(installation)))
    if len(meant) > 1:
        choices = ", ".join(sorted(map(str, meant))[:_MOST_LISTED])
        raise BadInput(f"{subject} could mean several things: {choices}")
    if not meant:
        names = {one.name: one for one in sorted(present) if subject.kind in ("", one.kind)}
        near = "".join(
            f"; the nearest is {names[one]}" for one in get_close_matches(subject.name, names, 1)
        )
        raise NotFound(f"{installation.cluster_name} has nothing named {subject}{near}")
    return meant.pop()


def _gone(installation: Installation) -> Iterator[Subject]:
    for entry in History(installation.store).newest_first():
        if node := entry.removed.node if entry.removed else entry.interrupted:
            yield Subject(NODE, node)
        yield from (Subject(POD, key) for key in (entry.action.evicted if entry.action else ()))


def _why_pod(installation: Installation, key: str) -> Why:
    subject, now = f"pod/{key}", installation.clock()
    latest = read_verdicts(installation.store, Scope.GROW) or Verdicts(0.0)
    verdict = next((one for one in latest.pods if one.pod == key), None)
    pod = None if verdict else installation.records()[Pod].get(key)
    is_present = verdict is not None or (pod is not None and pod.deleted_at is None)
    # The search may read all of history. A StatefulSet's pod comes back under its name after an
    # eviction, but one with a random name does not.
    never_evicted = is_present and _RANDOM_SUFFIX.search(key)
    eviction = None if never_evicted else _last_eviction(installation, key)
    details = (f"under this name, {eviction.message}",) if eviction else ()
    if verdict:
        return replace(_pending(subject, verdict, latest.at, now), details=details)
    if eviction and (pod is None or (pod.deleted_at is not None and pod.created_at < eviction.at)):
        return eviction
    if pod is None:
        raise NotFound(f"there is no pod {key} in {installation.cluster_name}, or it has finished")
    if not pod.node:
        return replace(_undecided(subject, now), details=details)
    message = f"it is on {pod.node}, so it needs no new node"
    return Why(subject, "scheduled", "Scheduled", message, now, node=pod.node, details=details)


def _last_eviction(installation: Installation, key: str) -> Why | None:
    ended = (entry.action for entry in History(installation.store).newest_first() if entry.action)
    for action in chain(open_actions(installation.ledger()), ended):
        if key in action.evicted and isinstance(intent := action.intent, Retire | EvictPods):
            at, subject = action.evicted[key], f"pod/{key}"
            purpose = f"to {describe(intent)}" if isinstance(intent, Retire) else intent.message
            message = f"it was evicted at {format_instant(at)}, {purpose}"
            evicted = Why(subject, "evicted", "Evicted", message, at, action=action.id)
            return replace(evicted, group=intent.group, node=intent.node)
    return None


def _pending(subject: str, verdict: PodVerdict, at: float, now: float) -> Why:
    return replace(
        _decided(subject, verdict, at, now),
        remedy=verdict.remedy or POD_REMEDIES.get(verdict.reason, ""),
        until=verdict.until,
        node=verdict.node,
        causes=verdict.causes,
    )


def _why_workload(installation: Installation, subject: Subject) -> Why:
    """Answers for the pod that is worst off. With none pending, says which nodes its pods keep."""
    records, now = installation.records(), installation.clock()
    pods = {key: pod for key, pod in records[Pod].items() if subject in owners_of(pod, records)}
    if not pods:
        raise NotFound(f"{installation.cluster_name} has no pod of {subject}")
    latest = read_verdicts(installation.store, Scope.GROW) or Verdicts(0.0)
    if pending := [one for one in latest.pods if one.pod in pods]:
        worst = min(pending, key=lambda one: one.outcome is not PodOutcome.UNPLACEABLE)
        examples = {one.reason: one.pod for one in reversed(pending)}
        details = tuple(
            f"{reason}: {count} of its {len(pods)} pods, such as {examples[reason]}"
            for reason, count in Counter(one.reason for one in pending).most_common()
        )
        return replace(_pending(str(subject), worst, latest.at, now), details=details)
    if not all(pod.node for pod in pods.values()):
        return _undecided(str(subject), now)
    nodes = (read_verdicts(installation.store, Scope.DISRUPT) or Verdicts(0.0)).nodes
    ours = {f"pod {key}" for key in pods}
    kept = [one for one in nodes if not ours.isdisjoint((one.blocker, *one.other_blockers))]
    lines = [f"it keeps node {one.node}: {one.message}" for one in kept[:_MOST_LISTED]]
    if more := kept[_MOST_LISTED:]:
        lines.append(f"it keeps {len(more)} more")
    message = f"each of its pods has a node, {len(pods)} in all"
    return Why(str(subject), "scheduled", "Scheduled", message, now, details=tuple(lines))


def _why_group(installation: Installation, name: str) -> Why:
    subject, now = f"group/{name}", installation.clock()
    if (overview := read_overview(installation.store, Scope.GROW)) is None:
        return _undecided(subject, now)
    groups = {one.group: one for one in overview.groups}
    if (group := groups.get(name)) is None:
        near = "".join(f"; the nearest is {one}" for one in get_close_matches(name, groups, 1, 0))
        raise NotFound(f"nodeherd manages no group {name}{near}")
    size = f"its size is {group.target_size}, of {group.min_size} to {group.max_size}"
    if group.held_back:
        verdict = "held-back", "HeldBack", f"{size}, and it cannot grow: {group.held_back}"
    elif group.on_their_way:
        verdict = "growing", "NodesOnTheirWay", f"{size}, with {group.on_their_way} on their way"
    else:
        verdict = "steady", "NoPodNeedsIt", f"{size}, and no pending pod is planned for it"
    return Why(
        subject,
        *verdict,
        overview.at,
        now - overview.at > STALE_AFTER,
        group.remedy,
        group.until,
        details=tuple(_about_its_pods_and_nodes(installation, name)),
    )


def _about_its_pods_and_nodes(installation: Installation, group: str) -> Iterator[str]:
    pods = (read_verdicts(installation.store, Scope.GROW) or Verdicts(0.0)).pods
    refused = {one.causes[group]: one.pod for one in reversed(pods) if group in one.causes}
    for cause, pod in list(refused.items())[:_MOST_LISTED]:
        yield f"it adds no node for pod {pod}: {cause}"
    nodes = (read_verdicts(installation.store, Scope.DISRUPT) or Verdicts(0.0)).nodes
    own = [one for one in nodes if one.group == group]
    examples = {one.reason: one for one in reversed(own)}
    for reason, count in Counter(one.reason for one in own).most_common():
        first = examples[reason]
        yield f"{reason}: {count} of its nodes, such as {first.node}: {first.message}"


def _why_node(installation: Installation, name: str) -> Why:
    subject, now = f"node/{name}", installation.clock()
    latest = read_verdicts(installation.store, Scope.DISRUPT) or Verdicts(0.0)
    verdict = next((one for one in latest.nodes if one.node == name), None)
    if under_way := _being_removed(installation, name, verdict):
        return under_way
    removal = History(installation.store).removal_of(name)
    # A later node may have the same name.
    outdated = verdict is None or verdict.outcome is NodeOutcome.REMOVE
    if removal and removal.removed and (outdated or removal.at >= latest.at):
        return _removed(subject, removal, removal.removed)
    if verdict is None:
        if name not in installation.records()[Node]:
            if removal and removal.interrupted:
                about = NodeReason.INTERRUPTED, removal.summary, removal.at
                return Why(subject, "removed", *about, action=removal.id)
            raise NotFound(f"there is no node {name}, and history shows no removal of one")
        return _undecided(subject, now)
    return replace(
        _decided(subject, verdict, latest.at, now),
        remedy=_node_remedy(verdict),
        until=verdict.until,
        blocker=verdict.blocker,
        other_blockers=verdict.other_blockers,
        outdated=verdict.outdated,
        moves=verdict.moves,
    )


def _node_remedy(verdict: NodeVerdict) -> str:
    remedy = verdict.remedy or NODE_REMEDIES.get(verdict.reason, "")
    if not verdict.other_blockers:
        return remedy
    count = 1 + len(verdict.other_blockers)
    return f"All {count} blockers must go. For {verdict.blocker}: {remedy}"


def _decided(subject: str, verdict: PodVerdict | NodeVerdict, at: float, now: float) -> Why:
    stale = now - at > STALE_AFTER
    return Why(
        subject, verdict.outcome, verdict.reason, verdict.message, at, stale, group=verdict.group
    )


def _being_removed(
    installation: Installation, name: str, verdict: NodeVerdict | None
) -> Why | None:
    for action in open_actions(installation.ledger()):
        if isinstance(retire := action.intent, Retire) and retire.node == name:
            # Only a plan that has seen the drain knows what it waits for.
            seen = verdict if verdict and verdict.reason is NodeReason.RETIRING else None
            planned = seen.message if seen else retire.message
            # The actuator repeats what the plan waits for, and adds what it has met itself.
            doing = "" if action.message in planned else action.message
            return Why(
                f"node/{name}",
                NodeOutcome.REMOVE,
                NodeReason.RETIRING,
                "; ".join(filter(None, (planned, doing))),
                action.created_at,
                remedy=_node_remedy(seen) if seen else NODE_REMEDIES[NodeReason.RETIRING],
                until=seen.until if seen else None,
                blocker=seen.blocker if seen else "",
                group=retire.group,
                moves=verdict.moves if verdict else {},
                action=action.id,
                outdated=verdict.outdated if verdict else "",
            )
    return None


def _removed(subject: str, removal: Entry, retire: Retire) -> Why:
    return Why(
        subject,
        "removed",
        retire.cause.capitalize(),
        removal.message,
        removal.at,
        group=retire.group,
        action=removal.id,
    )


def _undecided(subject: str, now: float) -> Why:
    remedy = "If this lasts, see in `status` whether the planners are running."
    return Why(subject, "undecided", "NotPlannedYet", "no plan has seen it yet", now, remedy=remedy)
