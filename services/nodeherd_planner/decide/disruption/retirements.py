"""The retirements under way, as the ledger and the marks on Nodes tell of them."""

from dataclasses import dataclass

import msgspec

from nodeherd.model.actions import Action, Outcome
from nodeherd.model.keys import RETIREMENT_MARK
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import DrainRules, Retire, RetirementMark, retirement_mark
from nodeherd_planner.decide.disruption.drained_pods import TERMINATION_SLACK
from nodeherd_planner.decide.situation import Situation

# How long the mirror may go on showing the mark of an action that has ended.
_MARK_LAG = 30.0


@dataclass(frozen=True)
class Retirement:
    node: Node
    intent: Retire
    # None for a mark whose action the ledger has lost.
    action: Action | None
    # None until the mirror shows the action's own mark.
    mark: RetirementMark | None

    @property
    def terminating(self) -> bool:
        """Past undoing: only the Node has yet to disappear."""
        return self.mark is not None and self.mark.terminating

    def adoption(self) -> Retire | None:
        if self.action or not self.mark:
            return None
        return msgspec.structs.replace(self.intent, adopts=self.mark.action)


def retirements_under_way(situation: Situation) -> dict[str, Retirement]:
    """By node, oldest first, which is the order in which they get room and budget."""
    nodes = situation.snapshot.records[Node]
    found = {}
    for action in sorted(situation.snapshot.ledger.actions, key=lambda a: (a.created_at, a.id)):
        intent = action.intent
        if isinstance(intent, Retire) and (node := nodes.get(intent.node)):
            mark = retirement_mark(node)
            own_mark = mark if mark and mark.belongs_to(action.id, intent) else None
            found[node.key] = Retirement(node, intent, action, own_mark)
    ended = last_retirements(situation)
    for name in sorted(key for key, node in nodes.items() if RETIREMENT_MARK in node.annotations):
        node, mark = nodes[name], retirement_mark(nodes[name])
        # A mark that was copied from another Node names that Node's machine.
        if name in found or mark is None or mark.intent.node_uid != node.uid:
            continue
        if not _is_accounted_for(ended.get((name, node.uid)), situation.now):
            found[name] = Retirement(node, mark.intent, None, mark)
    return found


def last_retirements(situation: Situation) -> dict[tuple[str, str], Action]:
    """The last one to have ended, by the node's name and UID."""
    return {
        (action.intent.node, action.intent.node_uid): action
        for action in sorted(situation.snapshot.ledger.ended, key=ended_at)
        if isinstance(action.intent, Retire)
    }


def ended_at(action: Action) -> float:
    return action.created_at if action.ended_at is None else action.ended_at


def drain_rules(situation: Situation, *, empty: bool) -> DrainRules:
    """Scale-down's rules. The time-out covers every wait that a ruling may impose."""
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


def _is_accounted_for(ended: Action | None, now: float) -> bool:
    return ended is not None and (
        ended.outcome is Outcome.DONE or now < ended_at(ended) + _MARK_LAG
    )
