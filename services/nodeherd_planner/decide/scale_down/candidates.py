"""Which nodes might go, judged each by itself, and in what order to try them."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field

from nodeherd.model.actions import Outcome
from nodeherd.model.keys import RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.policy.scale_down import ScaleDownPolicy
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.blockers import likeness, node_protection, pod_blocker
from nodeherd_planner.decide.disruption.drained_pods import stuck_at, tenants
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.disruption.retirements import ended_at, last_retirements
from nodeherd_planner.decide.disruption.switches import scale_down_stopped
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.scale_down.options import policy_for
from nodeherd_planner.decide.scale_down.utilization import Meter, Utilization

_KARPENTER_LABEL = "karpenter.sh/nodepool"


@dataclass(frozen=True)
class Steering:
    """What others ask of scale-down."""

    # Nodes to leave alone, each with the reason.
    spare: Mapping[str, str] = field(default_factory=dict)
    # Nodes to remove before others, such as those that are out of date.
    prefer: Collection[str] = frozenset()
    # By group: machines that it holds only until as many old nodes have gone.
    lent: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Candidate:
    node: Node
    group: GroupState
    policy: ScaleDownPolicy
    utilization: Utilization
    pods: list[Pod]
    unready: bool
    mid_job: bool

    @property
    def name(self) -> str:
        return self.node.key

    @property
    def price(self) -> float:
        return self.group.price.per_hour

    @property
    def cause(self) -> Cause:
        if self.unready:
            return Cause.UNREADY
        return Cause.UNDERUSED if self.pods else Cause.EMPTY

    @property
    def patience(self) -> float:
        """How long it must have been unneeded."""
        policy = self.policy
        return policy.scale_down_unready_time if self.unready else policy.scale_down_unneeded_time


class Screen:
    def __init__(self, oversight: Oversight, steering: Steering) -> None:
        self._oversight, self._steering = oversight, steering
        self._situation = situation = oversight.situation
        self._meter = Meter(situation)
        self._free_to_go: set[Hashable] = set()
        self._ended = last_retirements(situation)
        groups = situation.fleet.groups
        self._policies = {n: policy_for(g.group, situation.policy.down) for n, g in groups.items()}
        self._stops = {name: self._group_stop(group) for name, group in groups.items()}
        since = situation.now - situation.policy.down.unremovable_node_recheck_timeout
        self._draining = bool(oversight.retirements) or any(
            ended_at(action) > since for action in self._ended.values()
        )

    def examine(self, node: Node, *, even_if_busy: bool = False) -> Candidate | Keep:
        situation = self._situation
        group = situation.fleet.group_of(node.key)
        if group is None:
            return Keep(NodeReason.UNMANAGED, "it belongs to no group")
        state = situation.fleet.state_of(node.key)
        keep = self._leaving(node, state) or self._stops[group.name] or self._held(node, state)
        if keep:
            return keep
        policy = self._policies[group.name]
        used = self._meter.measure(node, policy)
        if used.is_busy and not even_if_busy:
            return Keep(NodeReason.BUSY, f"{used}, above the threshold of {used.threshold:.0%}")
        pods = tenants(situation, node.key)
        if keep := self._blocked(node, pods) or self._backed_off(node):
            return keep
        jobs = situation.snapshot.ledger.jobs_started_at
        mid_job = any(pod.key in jobs for pod in pods)
        return Candidate(node, group, policy, used, pods, state is NodeState.UNREADY, mid_job)

    def order(self, candidate: Candidate) -> tuple[float | str, ...]:
        """Nodes that were unneeded before come first, so that the same ones stay unneeded."""
        memory = self._situation.memory.disrupt
        return (
            math.inf
            if self._situation.preview
            else memory.unneeded_since.get(candidate.name, math.inf),
            not candidate.unready,
            candidate.name not in self._steering.prefer,
            candidate.mid_job,
            -candidate.price,
            len(candidate.pods),
            candidate.utilization.share if candidate.pods else 0,
            candidate.name,
        )

    def _group_stop(self, group: GroupState) -> Keep | None:
        if keep := scale_down_stopped(self._situation, group.name) or self._oversight.doubt:
            return keep
        updating = "the cloud is updating it" if group.group.updating else ""
        if cause := group.group.cannot_shrink or updating:
            return Keep(
                NodeReason.GROUP_CANNOT_SHRINK, f"group {group.name} cannot shrink: {cause}"
            )
        return None

    def _leaving(self, node: Node, state: NodeState) -> Keep | None:
        if _KARPENTER_LABEL in node.labels:
            return Keep(NodeReason.UNMANAGED, "Karpenter manages it")
        if state is NodeState.INTERRUPTED:
            return Keep(NodeReason.INTERRUPTED, "the cloud is about to take its machine back")
        ended = self._ended.get((node.key, node.uid))
        if ended and ended.outcome is not Outcome.DONE and state is NodeState.LEAVING:
            if keep := self._backed_off(node):
                return keep
        elif not ended and not node.deleting and _has_foreign_marks(node):
            return Keep(
                NodeReason.TAINTED_BY_ANOTHER,
                "something else is retiring it. If nothing is, clear it: "
                f"kubectl taint node {node.key} {RETIRING_TAINT}-; kubectl uncordon {node.key}; "
                f"kubectl annotate node {node.key} {RETIREMENT_MARK}-",
            )
        if state is NodeState.LEAVING:
            return Keep(NodeReason.LEAVING, "it is being deleted already")
        return None

    def _held(self, node: Node, state: NodeState) -> Keep | None:
        if keep := node_protection(node):
            return keep
        if node.key in self._steering.spare:
            return Keep(NodeReason.SPARED, self._steering.spare[node.key])
        if state is NodeState.STARTING:
            until = node.created_at + self._situation.policy.health.max_node_startup_time
            return Keep(NodeReason.STARTING, "it is still starting", until=until)
        if (
            state is NodeState.UNREADY
            and not self._situation.policy.down.scale_down_unready_enabled
        ):
            return Keep(NodeReason.DISABLED, "it is unready (--scale-down-unready-enabled=false)")
        return None

    def _blocked(self, node: Node, pods: list[Pod]) -> Keep | None:
        situation, budgets = self._situation, self._oversight.pod_budgets
        for pod in situation.snapshot.pods_on(node.key):
            if (like := likeness(pod)) and like in self._free_to_go:
                continue
            if keep := pod_blocker(situation, budgets, pod):
                return Keep(keep.reason, keep.message, keep.blocker, stuck_at(pod) or keep.until)
            self._free_to_go.add(like)
        # A budget that our own drains have spent will recover: the node keeps its place in line.
        in_line = self._draining and node.key in situation.memory.disrupt.unneeded_since
        if not in_line and (keep := budgets.exhausted(pods)):
            return keep
        if awaited := self._oversight.mover.awaited.get(node.key):
            message = f"pod {awaited} is to be scheduled on it"
            return Keep(NodeReason.RECEIVES_PODS, message, f"pod {awaited}")
        return None

    def _backed_off(self, node: Node) -> Keep | None:
        ended = self._ended.get((node.key, node.uid))
        if ended is None or self._situation.preview:
            return None
        until = ended_at(ended) + self._situation.policy.down.unremovable_node_recheck_timeout
        if until <= self._situation.now:
            return None
        message = f"its last removal ended {ended.outcome}: {ended.message}"
        return Keep(NodeReason.BACKED_OFF, message, until=until)


def _has_foreign_marks(node: Node) -> bool:
    """For a node with no retirement of ours: we cannot tell who set these, or who cordoned it."""
    return node.has_taint(RETIRING_TAINT) or RETIREMENT_MARK in node.annotations
