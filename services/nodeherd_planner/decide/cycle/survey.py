"""One look at every NodeGroup: which need a request now, and why the others get none."""

import hashlib
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.model.cycling import CycleRequest, NewRequest, NodeGroup, Phase
from nodeherd.model.cycling_faults import LONGEST_NAME, node_group_faults
from nodeherd.model.cycling_spec import Validation
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity
from nodeherd_planner.decide.cycle.course import listing
from nodeherd_planner.decide.cycle.staleness import stale_nodes
from nodeherd_planner.decide.disruption.switches import paused
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.situation import Situation


@dataclass
class Survey:
    """Both are by NodeGroup. One that is in neither is up to date."""

    requests: dict[str, NewRequest] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def survey(situation: Situation) -> Survey:
    found = Survey()
    # The priority and name of each group that those with higher numbers must wait for.
    unfinished: list[tuple[int, str]] = []
    groups = situation.snapshot.records[NodeGroup].values()
    for group in sorted(groups, key=lambda one: (one.spec.priority, one.key)):
        name, priority = group.key, group.spec.priority
        if fault := _fault(situation, group):
            found.skipped[name] = f"it is invalid: {fault}"
            continue
        requests = _requests_of(situation, group)
        stale = stale_nodes(situation, _nodes_of(situation, group))
        ahead = [other for number, other in unfinished if number < priority]
        if stale or any(one.standing.phase is not Phase.SUCCESSFUL for one in requests):
            unfinished.append((priority, name))
        if not stale:
            continue
        turn = f"NodeGroup {ahead[0]} has a lower priority number, and goes first" if ahead else ""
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


def _requests_of(situation: Situation, group: NodeGroup) -> list[CycleRequest]:
    requests = sorted(situation.snapshot.records[CycleRequest].items())
    return [one for _, one in requests if not set(one.spec.groups).isdisjoint(group.spec.groups)]


def _lock(group: NodeGroup, requests: list[CycleRequest]) -> str:
    if running := [one.key for one in requests if not one.standing.phase.is_final]:
        return f"request {running[0]} has not finished"
    failed = [one.key for one in requests if one.standing.phase is Phase.FAILED]
    if len(failed) > (most := group.spec.max_failed_cycle_node_requests):
        return f"more than {most} of its requests have failed: retry or delete {listing(failed)}"
    return ""


def _busy(situation: Situation, group: NodeGroup) -> str:
    if situation.fleet.yielding:
        return situation.fleet.yielding
    for state in _states(situation, group):
        if keep := paused(situation, Activity.CYCLE, state.name):
            return keep.message
        if state.group.cannot_cycle or state.group.updating:
            return f"group {state.name}: {state.group.cannot_cycle or 'the cloud is updating it'}"
        if state.on_their_way or state.starting:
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
    findings = repr((group.uid, spec.node_names, [one.uid for one in earlier])).encode()
    suffix = hashlib.blake2b(findings, digest_size=3).hexdigest()
    stem = f"observer-{group.key.replace('.', '-')}"[: LONGEST_NAME - len(suffix) - 1]
    reason = "\n".join(f"{why}: {listing(names)}" for why, names in stale.items())
    namespace = situation.policy.cycle.observers.cnr_namespace
    return NewRequest(namespace, f"{stem}-{suffix}", spec, "observer", reason)
