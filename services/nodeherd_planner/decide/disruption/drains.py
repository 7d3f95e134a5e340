"""The drains that are under way, and the rules that each reason sets for its own."""

from collections.abc import Callable
from dataclasses import dataclass

from nodeherd.model.actions import TERMINATED, Action, Outcome
from nodeherd.model.keys import RETIREMENT_MARK
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import DrainRules, Retire, RetirementMark, retirement_mark
from nodeherd_planner.decide.disruption.blockers import node_protection, pod_blocker
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets
from nodeherd_planner.decide.disruption.pods import TERMINATION_SLACK, reschedulable_pods
from nodeherd_planner.decide.disruption.stops import ended_at, scale_down_stopped
from nodeherd_planner.decide.situation import Situation

# How long the mirror may go on showing the mark of an action that has ended.
_MARK_LAG = 30.0
# The longest that a drain waits for the soft taints to show.
SOFT_TAINT_WAIT = 15.0


@dataclass(frozen=True)
class Drain:
    node: Node
    intent: Retire
    # None for a mark whose action the ledger has lost.
    action: Action | None
    # None until the mirror shows the action's own mark.
    mark: RetirementMark | None
    # Filled in by validation.
    waits_for: str = ""

    @property
    def terminating(self) -> bool:
        return self.mark is not None and self.mark.terminating

    @property
    def terminated(self) -> bool:
        """The cloud has accepted the termination, and only the Node has yet to disappear."""
        return self.action is not None and TERMINATED in self.action.stages


# A check says what is wrong with a drain as a whole. A gate says what one pod must wait for.
Check = Callable[[Situation, PodBudgets, Drain], Keep | None]
Gate = Callable[[Situation, RetirementMark, Pod], Keep | None]


def running_job(situation: Situation, mark: RetirementMark, pod: Pod) -> Keep | None:
    # A worker takes new jobs until it is signalled, so later ones are not waited for.
    started_at = situation.snapshot.ledger.jobs_started_at.get(pod.key)
    limit = mark.tainted_at + situation.policy.disruption.max_job_wait
    if started_at is None or started_at > mark.tainted_at or situation.now >= limit:
        return None
    return Keep(NodeReason.RETIRING, f"the job that pod {pod.key} is running", until=limit)


def protected_node(_situation: Situation, _budgets: PodBudgets, drain: Drain) -> Keep | None:
    return node_protection(drain.node)


def unmanaged_group(situation: Situation, _budgets: PodBudgets, drain: Drain) -> Keep | None:
    if drain.intent.group in situation.fleet.groups:
        return None
    return Keep(NodeReason.UNMANAGED, f"group {drain.intent.group} is no longer managed")


def stopped_scale_down(situation: Situation, _budgets: PodBudgets, drain: Drain) -> Keep | None:
    return scale_down_stopped(situation, drain.intent.group)


def blocking_pod(situation: Situation, budgets: PodBudgets, drain: Drain) -> Keep | None:
    pods = (pod for pod in situation.snapshot.pods_on(drain.node.key) if pod.deleted_at is None)
    return next(filter(None, (pod_blocker(situation, budgets, pod) for pod in pods)), None)


SCALE_DOWN_CHECKS = (unmanaged_group, stopped_scale_down, protected_node, blocking_pod)


@dataclass(frozen=True)
class DrainPolicy:
    # Any of these undoes the drain.
    aborts: tuple[Check, ...] = SCALE_DOWN_CHECKS
    # Any of these makes it stand still, until the drain's time-out.
    suspends: tuple[Check, ...] = ()
    gates: tuple[Gate, ...] = (running_job,)
    # Whether it is undone if its pods have no room elsewhere, or could not even begin to move.
    optional: bool = True
    # Whether a pod that serves is evicted only once the room that is bought for it is Ready.
    awaits_room: bool = False


def drains_under_way(situation: Situation) -> dict[str, Drain]:
    """By node, oldest first, which is the order in which they get room and budget."""
    nodes = situation.snapshot.records[Node]
    found = {}
    for action in sorted(situation.snapshot.ledger.actions, key=lambda a: (a.created_at, a.id)):
        intent = action.intent
        if isinstance(intent, Retire) and (node := nodes.get(intent.node)):
            mark = retirement_mark(node)
            own_mark = mark if mark and mark.belongs_to(action.id, intent) else None
            found[node.key] = Drain(node, intent, action, own_mark)
    ended = ended_drains(situation)
    for name in sorted(key for key, node in nodes.items() if RETIREMENT_MARK in node.annotations):
        node, mark = nodes[name], retirement_mark(nodes[name])
        # A mark that was copied from another Node names that Node's machine.
        if name in found or mark is None or mark.intent.node_uid != node.uid:
            continue
        last = ended.get((name, node.uid))
        explained = last and (
            last.outcome is Outcome.DONE or situation.now < ended_at(last) + _MARK_LAG
        )
        if not explained:
            found[name] = Drain(node, mark.intent, None, mark)
    return found


def ended_drains(situation: Situation) -> dict[tuple[str, str], Action]:
    """The last one to have ended, by the node's name and UID."""
    return {
        (action.intent.node, action.intent.node_uid): action
        for action in sorted(situation.snapshot.ledger.ended, key=ended_at)
        if isinstance(action.intent, Retire)
    }


def unevicted_pods(situation: Situation, node: str) -> list[Pod]:
    return [pod for pod in reschedulable_pods(situation, node) if pod.deleted_at is None]


def drain_rules(situation: Situation, *, empty: bool) -> DrainRules:
    """Scale-down's rules. The time-out covers every wait that a gate may impose."""
    policy = situation.policy.disruption
    job_wait = policy.max_job_wait if situation.snapshot.ledger.jobs_started_at else 0.0
    return DrainRules(
        settle=policy.node_delete_delay_after_taint,
        timeout=policy.node_delete_delay_after_taint
        + (0.0 if empty else job_wait)
        + policy.max_pod_eviction_time
        + policy.max_graceful_termination_sec
        + TERMINATION_SLACK,
        eviction_timeout=policy.max_pod_eviction_time,
        max_grace=policy.max_graceful_termination_sec,
        cordon=policy.cordon_node_before_terminating,
        evict_daemons=policy.daemonset_eviction_for_empty_nodes
        if empty
        else policy.daemonset_eviction_for_occupied_nodes,
        deletion_delay=policy.node_deletion_delay_timeout,
    )
