"""Which nodes scale-down might remove, each judged by itself."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from nodeherd.model.actions import Outcome
from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.keys import RETIREMENT_MARK, RETIRING_TAINT, ZONE
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.policy.scale_down import ScaleDownPolicy
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.blockers import (
    cache_key,
    local_volume_on,
    local_volumes,
    node_protection,
    pod_blocker,
)
from nodeherd_planner.decide.disruption.context import Context
from nodeherd_planner.decide.disruption.drains import ended_drains
from nodeherd_planner.decide.disruption.keep import Keep, together
from nodeherd_planner.decide.disruption.machine import spared_nodes
from nodeherd_planner.decide.disruption.pods import reschedulable_pods, stuck_at
from nodeherd_planner.decide.disruption.proposals import Candidate
from nodeherd_planner.decide.disruption.stops import (
    backed_off,
    ended_at,
    scale_down_stopped,
    termination_backoff,
)
from nodeherd_planner.decide.disruption.utilization import Utilization, UtilizationMeter
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.situation import Situation

_KARPENTER_LABEL = "karpenter.sh/nodepool"


@dataclass(frozen=True)
class Eligible(Candidate):
    utilization: Utilization
    unready: bool
    mid_job: bool
    # How long it must have been unneeded.
    wait: float

    @property
    def cause(self) -> Cause:
        """Of its removal as an unneeded node."""
        return Cause.UNREADY if self.unready else Cause.UNDERUSED if self.pods else Cause.EMPTY


class Screen:
    def __init__(self, context: Context, but_for: str = "") -> None:
        """`but_for` is the id of a disruption whose own nodes are to be examined."""
        self._context = context
        self._situation = situation = context.situation
        self._meter = UtilizationMeter(situation)
        self._evictable: set[Hashable] = set()
        self._ended = ended_drains(situation)
        moves = context.memory.moves
        receives = Keep(NodeReason.RECEIVES_PODS, "it is to receive the pods of a replaced node")
        self._spared = dict.fromkeys(moves.loads if moves else (), receives)
        self._spared |= {**context.unrecovered, **spared_nodes(context, but_for)}
        keeps_volumes = situation.policy.down.skip_nodes_with_local_storage
        self._volumes = local_volumes(situation) if keeps_volumes else {}
        groups = situation.fleet.groups
        self._policies = {n: _own_policy(g.group, situation.policy.down) for n, g in groups.items()}
        self._stops = {name: self._group_stop(group) for name, group in groups.items()}
        since = situation.now - situation.policy.down.unremovable_node_recheck_timeout
        lately_drained = any(ended_at(action) > since for action in self._ended.values())
        self._draining = bool(context.drains) or lately_drained

    def examine(self, node: Node, *, even_if_busy: bool = False) -> Eligible | Keep:
        situation = self._situation
        group = situation.fleet.group_of(node.key)
        if group is None:
            return self._in_no_group(node)
        state = situation.fleet.state_of(node.key)
        keep = self._leaving(node, state) or self._stops[group.name] or self._exempt(node, state)
        if keep:
            return keep
        policy = self._policies[group.name]
        used = self._meter.measure(node, policy)
        if used.is_busy and not even_if_busy:
            return _busy(used)
        pods = reschedulable_pods(situation, node.key)
        if keep := self._blocked(node, pods) or self._backed_off(node):
            return keep
        mid_job = any(pod.key in situation.snapshot.ledger.jobs_started_at for pod in pods)
        unready = state is NodeState.UNREADY
        wait = policy.scale_down_unready_time if unready else policy.scale_down_unneeded_time
        return Eligible(node, group, pods, used, unready, mid_job, wait)

    def _group_stop(self, group: GroupState) -> Keep | None:
        if keep := scale_down_stopped(self._situation, group.name) or self._context.unsafe:
            return keep
        updating = "the cloud is updating it" if group.group.updating else ""
        if cause := group.group.cannot_shrink or updating:
            message = f"group {group.name} cannot shrink: {cause}"
            return Keep(NodeReason.GROUP_CANNOT_SHRINK, message)
        return termination_backoff(self._situation, group.name)

    def _in_no_group(self, node: Node) -> Keep:
        poll = self._situation.snapshot.records[CloudPoll].get("cloud")
        if poll and node.created_at > poll.started_at:
            fact = "it registered after the last poll of the cloud, so its group is not known yet"
            return Keep(NodeReason.UNMANAGED, fact, remedy="Wait for the next poll.")
        return Keep(NodeReason.UNMANAGED, "it belongs to no group")

    def _leaving(self, node: Node, state: NodeState) -> Keep | None:
        if _KARPENTER_LABEL in node.labels:
            remedy = "Only Karpenter removes it."
            return Keep(NodeReason.UNMANAGED, "Karpenter manages it", remedy=remedy)
        if state is NodeState.INTERRUPTED:
            return Keep(NodeReason.INTERRUPTED, "the cloud is about to take its machine back")
        ended = self._ended.get((node.key, node.uid))
        # With no retirement of ours, we cannot tell who set these, or who cordoned the node.
        marked = node.has_taint(RETIRING_TAINT) or RETIREMENT_MARK in node.annotations
        if ended and ended.outcome is not Outcome.DONE and state is NodeState.LEAVING:
            if keep := self._backed_off(node):
                return keep
        elif marked and not ended and not node.deleting:
            return Keep(
                NodeReason.TAINTED_BY_ANOTHER,
                "something else is retiring it. If nothing is, clear it: "
                f"kubectl taint node {node.key} {RETIRING_TAINT}-; kubectl uncordon {node.key}; "
                f"kubectl annotate node {node.key} {RETIREMENT_MARK}-",
            )
        if state is NodeState.LEAVING:
            return Keep(NodeReason.LEAVING, "it is being deleted already")
        return None

    def _exempt(self, node: Node, state: NodeState) -> Keep | None:
        policy = self._situation.policy
        if keep := node_protection(node) or self._spared.get(node.key):
            return keep
        if state is NodeState.STARTING:
            until = node.created_at + policy.health.max_node_startup_time
            return Keep(NodeReason.STARTING, "it is still starting", until=until)
        if state is NodeState.UNREADY and not policy.down.scale_down_unready_enabled:
            flag = "--scale-down-unready-enabled"
            message = f"it is unready ({flag}=false)"
            return Keep(NodeReason.DISABLED, message, remedy=f"Set {flag}=true.")
        return None

    def _blocked(self, node: Node, pods: list[Pod]) -> Keep | None:
        """All that blocks it, since lifting one block would free nothing."""
        situation, budgets = self._situation, self._context.budgets.pods
        found: list[Keep | None] = []
        for pod in situation.snapshot.pods_on(node.key):
            if (key := cache_key(pod)) and key in self._evictable:
                continue
            if keep := pod_blocker(situation, budgets, pod):
                found.append(msgspec.structs.replace(keep, until=stuck_at(pod) or keep.until))
            else:
                self._evictable.add(key)
        found.append(local_volume_on(node, self._volumes))
        # A budget that our own drains have spent will recover: the node keeps its place in line.
        if not (self._draining and node.key in situation.memory.disrupt.unneeded_since):
            found += budgets.all_exhausted(pods)
        if keeps := list(filter(None, found)):
            return together(keeps)
        if awaited := self._context.mover.awaited.get(node.key):
            message = f"pod {awaited} is to be scheduled on it"
            return Keep(NodeReason.RECEIVES_PODS, message, f"pod {awaited}")
        return None

    def _backed_off(self, node: Node) -> Keep | None:
        return backed_off(self._situation, self._ended.get((node.key, node.uid)))


@lru_cache(maxsize=8192)
def _busy(used: Utilization) -> Keep:
    """Most nodes get this verdict, in plan after plan."""
    return Keep(NodeReason.BUSY, f"{used}, above the threshold of {used.threshold:.0%}")


def zone_sizes(
    situation: Situation, group: GroupState, without: Collection[str] = ()
) -> Counter[str | None]:
    """How many of the group's nodes in each zone are not leaving."""
    return Counter(
        situation.snapshot.records[Node][name].labels.get(ZONE)
        for name in group.nodes
        if group.states.get(name) is not NodeState.LEAVING and name not in without
    )


def _own_policy(group: Group, policy: ScaleDownPolicy) -> ScaleDownPolicy:
    """The flags, with the values that the group sets for itself."""
    own = {
        name: value
        for name, value in msgspec.structs.asdict(group.options).items()
        if value is not None and name in policy.__struct_fields__
    }
    return msgspec.structs.replace(policy, **own)
