"""Observers find the out-of-date nodes of each NodeGroup, and ask for a request to cycle them.

They look at each check, and again once what they found has had time to settle.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.model.actions import Intent, KubeEvent, Report
from nodeherd.model.cycling import (
    HOME_GROUP,
    CycleMemory,
    CycleRequest,
    CyclopsLock,
    NewRequest,
    NodeGroup,
    OutsideAutoscaler,
    Phase,
    Revision,
)
from nodeherd.model.cycling_actions import CreateRequest
from nodeherd.model.cycling_faults import LONGEST_NAME, node_group_faults
from nodeherd.model.cycling_spec import DRAIN, WHOLE_GROUP, CycleSettings, NodeGroupSpec, Validation
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import RETIRING_TAINT
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity
from nodeherd.model.policy.cycling import ALL_GROUPS
from nodeherd.model.workloads import DaemonSet
from nodeherd_planner.decide.disruption.context import Context, Output
from nodeherd_planner.decide.disruption.machine.run import listing
from nodeherd_planner.decide.disruption.stops import handover, is_blind, paused
from nodeherd_planner.decide.expectations import is_in_flight
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.fleet.census import take_census
from nodeherd_planner.decide.situation import Situation

CYCLOPS_RUNS = "Cyclops holds its lock, the ConfigMap cyclops-lock, so nodeherd cycles nothing"
# How long a round waits for an outside autoscaler, before it is skipped.
OUTSIDE_PATIENCE = 120.0
_REVISION_LABEL = "controller-revision-hash"


def create_requests(context: Context) -> Output:
    situation, before = context.situation, context.memory.cycle
    groups, cyclops = node_groups(situation), situation.snapshot.records[CyclopsLock]
    if not situation.policy.cycle.cycling or (handover if cyclops else is_blind)(situation):
        return Output()
    if cyclops:
        looked = Round(replace(before, skipped=dict.fromkeys(sorted(groups), CYCLOPS_RUNS)), 0.0)
    else:
        looked = observe(situation, before) if groups else Round(CycleMemory(), 0.0)
    events = tuple(
        KubeEvent("NodeGroup", name, groups[name].uid, "NotCycled", why)
        for name, why in looked.memory.skipped.items()
        if name in situation.snapshot.records[NodeGroup] and before.skipped.get(name) != why
    )
    # A second action that ran late could bring back a request that a person has deleted.
    asking = is_in_flight(situation, lambda intent: isinstance(intent, CreateRequest))
    intents: list[Intent] = [] if asking else [*map(CreateRequest, looked.requests)]
    return Output(
        intents=[*intents, Report(events)] if events else intents,
        wake_times=[looked.wake_at],
        memory=replace(context.memory, cycle=looked.memory),
    )


def node_groups(situation: Situation) -> dict[str, NodeGroup]:
    """The cluster's own, and one for each group of --cycle-groups that none of those names."""
    found, named = (
        situation.snapshot.records[NodeGroup],
        situation.policy.cycle.observers.cycle_groups,
    )
    if not named:
        return found
    taken = {name for one in found.values() for name in one.spec.groups}
    settings = CycleSettings(DRAIN, concurrency=1)
    # No object's name has a space.
    return found | {
        f"group {name}": NodeGroup(
            f"group {name}",
            "",
            NodeGroupSpec(node_group_name=name, cycle_settings=settings, node_selector=WHOLE_GROUP),
        )
        for name in situation.fleet.groups
        if name not in taken and (name in named or ALL_GROUPS in named)
    }


@dataclass(frozen=True)
class Round:
    memory: CycleMemory
    wake_at: float
    requests: list[NewRequest] = field(default_factory=list)


def observe(situation: Situation, memory: CycleMemory) -> Round:
    now, policy = situation.now, situation.policy.cycle.observers
    due_at = memory.settled_at if memory.settling else memory.next_round_at
    if now < due_at:
        return Round(memory, due_at)
    found = survey(situation)
    if found.requests and not memory.settling:
        settled_at = now + policy.wait_interval
        memory = replace(memory, settling=tuple(found.requests), settled_at=settled_at)
        if now < settled_at:
            return Round(replace(memory, skipped=found.skipped), settled_at)
    due = {name: found.requests[name] for name in memory.settling if name in found.requests}
    if due and (busy := _outside_autoscaler(situation)):
        if now < (give_up_at := memory.settled_at + OUTSIDE_PATIENCE):
            # Back off, by as long again as we have waited. A new answer wakes a plan sooner.
            return Round(memory, min(now + max(now - memory.settled_at, 1.0), give_up_at))
        found.skipped |= dict.fromkeys(due, busy)
        due = {}
    next_at = now + policy.check_interval
    memory = replace(memory, next_round_at=next_at, settling=(), skipped=found.skipped)
    return Round(memory, next_at, list(due.values()))


def _outside_autoscaler(situation: Situation) -> str:
    if not situation.policy.cycle.observers.prometheus_address:
        return ""
    answer = situation.snapshot.records[OutsideAutoscaler].get("prometheus")
    return answer.busy if answer else "Prometheus has not been asked yet"


@dataclass
class Survey:
    """Both are by NodeGroup. One that is in neither is up to date."""

    requests: dict[str, NewRequest] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def survey(situation: Situation) -> Survey:
    found = Survey()
    # The priority and name of each group that those with higher numbers must wait for.
    unfinished: list[tuple[int, str]] = []
    known = node_groups(situation)
    for group in sorted(known.values(), key=lambda one: (one.spec.priority, one.key)):
        name, priority = group.key, group.spec.priority
        if fault := _fault(situation, group):
            found.skipped[name] = f"it is invalid: {fault}"
            continue
        requests = _requests_of(situation, group)
        stale = stale_nodes(situation, _nodes_of(situation, group)) | _left_out(situation, group)
        ahead = [other for number, other in unfinished if number < priority]
        if stale or any(one.standing.phase is not Phase.SUCCESSFUL for one in requests):
            unfinished.append((priority, name))
        if not stale:
            continue
        turn = f"NodeGroup {ahead[0]} has a lower priority number, and goes first" if ahead else ""
        if not group.uid:
            # The groups of --cycle-groups are rolled as one: in turn, and up to the first failure.
            first = next((one for one in found.requests if not known[one].uid), "")
            turn = _lock(group, _rolls(situation)) or turn or (first and f"{first} goes first")
        if why := _lock(group, requests) or turn or _busy(situation, group):
            found.skipped[name] = why
        else:
            found.requests[name] = _request(situation, group, stale, requests)
    return found


def _fault(situation: Situation, group: NodeGroup) -> str:
    if fault := group.fault or "; ".join(node_group_faults(group.spec)):
        return fault
    if unknown := set(group.spec.groups) - situation.fleet.groups.keys():
        return f"spec.nodeGroupName: nodeherd does not manage {listing(unknown)}"
    nodes = situation.snapshot.records[Node].values()
    has_nodes = any(state.nodes for state in _states(situation, group))
    if has_nodes and not any(group.spec.node_selector.selects(node.labels) for node in nodes):
        return "spec.nodeSelector: it selects no node"
    return ""


def _states(situation: Situation, group: NodeGroup) -> list[GroupState]:
    return [situation.fleet.groups[name] for name in group.spec.groups]


def _nodes_of(situation: Situation, group: NodeGroup) -> list[str]:
    nodes = situation.snapshot.records[Node]
    return [
        name
        for state in _states(situation, group)
        for name in state.nodes
        if group.spec.node_selector.selects(nodes[name].labels)
        and situation.fleet.state_of(name) not in (NodeState.LEAVING, NodeState.INTERRUPTED)
    ]


def _left_out(situation: Situation, group: NodeGroup) -> dict[str, list[str]]:
    """Nodes that a failed request detached and could not put back."""
    names = [
        name
        for name, node in sorted(situation.snapshot.records[Node].items())
        if node.annotations.get(HOME_GROUP) in group.spec.groups
        and not (situation.fleet.group_of(name) or node.has_taint(RETIRING_TAINT))
    ]
    return {"left outside its group": names} if names else {}


def _requests_of(situation: Situation, group: NodeGroup) -> list[CycleRequest]:
    requests = sorted(situation.snapshot.records[CycleRequest].items())
    return [one for _, one in requests if not set(one.spec.groups).isdisjoint(group.spec.groups)]


def _rolls(situation: Situation) -> list[CycleRequest]:
    requests = sorted(situation.snapshot.records[CycleRequest].items())
    return [one for _, one in requests if one.spec.selector == WHOLE_GROUP]


def _lock(group: NodeGroup, requests: list[CycleRequest]) -> str:
    if running := [one.key for one in requests if not one.standing.phase.is_final]:
        return f"request {running[0]} has not finished"
    failed = [one.key for one in requests if one.standing.phase is Phase.FAILED]
    if len(failed) > (most := group.spec.max_failed_cycle_node_requests):
        return f"more than {most} of its requests have failed: retry or delete {listing(failed)}"
    return ""


def _busy(situation: Situation, group: NodeGroup) -> str:
    if situation.fleet.not_leader:
        return situation.fleet.not_leader
    for state in _states(situation, group):
        if keep := paused(situation, Activity.CYCLE, state.name):
            return keep.message
        if state.group.cannot_cycle or state.group.updating:
            return f"group {state.name}: {state.group.cannot_cycle or 'the cloud is updating it'}"
        if state.growing:
            return f"group {state.name} is growing"
    return ""


def _request(
    situation: Situation, group: NodeGroup, stale: dict[str, list[str]], earlier: list[CycleRequest]
) -> NewRequest:
    spec = replace(
        group.spec.request(tuple(sorted({name for names in stale.values() for name in names}))),
        node_group_name="",
        node_groups_list=group.spec.groups,
        # Scale-down prefers these very nodes, and may take one before the request begins.
        validation_options=Validation(skip_missing_named_nodes=True),
    )
    # The same findings give the same name, so asking twice makes one request.
    findings = repr(
        (group.uid or group.key, spec.node_names, [one.uid for one in earlier])
    ).encode()
    suffix = hashlib.blake2b(findings, digest_size=3).hexdigest()
    stem = f"observer-{re.sub('[^a-z0-9]', '-', group.key.lower())}"[
        : LONGEST_NAME - len(suffix) - 1
    ]
    reason = "\n".join(f"{why}: {listing(names)}" for why, names in stale.items())
    namespace = situation.policy.cycle.observers.cnr_namespace
    return NewRequest(namespace, f"{stem}-{suffix}", spec, "observer", reason)


def why_outdated(situation: Situation, memory: CycleMemory) -> dict[str, str]:
    """By node: why it is out of date, and what keeps it from being cycled."""
    members = take_census(situation.snapshot, situation.policy.health).members.values()
    by_launch_alone = not (
        situation.policy.cycle.observers.max_node_age or situation.snapshot.records[Revision]
    )
    names = [name for one in members for name in (one.outdated if by_launch_alone else one.nodes)]
    reasons = defaultdict(list)
    for reason, stale in stale_nodes(situation, names).items():
        for name in stale:
            reasons[name].append(reason)
    watchers = node_groups(situation).values() if reasons and situation.policy.cycle.cycling else ()
    skipped = {
        name: memory.skipped.get(one.key, "") for one in watchers for name in one.spec.groups
    }
    for name, found in reasons.items():
        if state := situation.fleet.group_of(name):
            why = skipped.get(state.name, "no NodeGroup names its group, nor does --cycle-groups")
            found += [f"it is not cycled now: {why}"] * bool(why)
    return {name: "; ".join(found) for name, found in reasons.items()}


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
