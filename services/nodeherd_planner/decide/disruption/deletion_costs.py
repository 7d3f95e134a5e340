"""Has shrinking ReplicaSets drop their pods from the same nodes, which then need no eviction.

It matters far more that they agree on an order of nodes than which order it is. So the order is
mostly that of a hash, which never changes, and a pod is seldom written twice.
"""

import zlib
from collections.abc import Iterator
from functools import cache
from itertools import islice

from msgspec.structs import replace

from nodeherd.model.actions import Intent, Outcome
from nodeherd.model.cycling_actions import Annotate, DeletionCost
from nodeherd.model.keys import DELETION_COST
from nodeherd.model.pods import Owner, Pod, Shape, has_foreign_deletion_cost
from nodeherd_planner.decide.disruption.context import Context, Output
from nodeherd_planner.decide.disruption.stops import ended_at, look_again_after, scale_down_stopped
from nodeherd_planner.decide.expectations import is_in_flight
from nodeherd_planner.decide.fleet import GroupState

_PODS_PER_ACTION = 500
_BETWEEN_FULL_ACTIONS = 20.0
_AFTER_FAILURE = 600.0
# All costs are negative, so a pod that has none, such as one on an unmanaged node, goes last.
_BAND = 1_000_000


def steer_replica_sets(context: Context) -> Output:
    situation, memory, now = context.situation, context.memory, context.situation.now
    due_at, wanted = memory.deletion_costs_due_at, situation.policy.down.set_pod_deletion_cost
    if context.unsafe or not (wanted if due_at is None else now >= due_at):
        return Output()
    failed = any(
        one.outcome is Outcome.FAILED and now < ended_at(one) + _AFTER_FAILURE
        for one in situation.snapshot.ledger.ended
        if _writes_costs(one.intent)
    )
    if failed or is_in_flight(situation, _writes_costs):
        return Output()
    pause = look_again_after(situation)
    if not (changes := tuple(islice(_changes(context), _PODS_PER_ACTION))):
        pods = situation.snapshot.records[Pod].values()
        goes_on = wanted or any(_has_our_cost(pod) for pod in pods)
        return Output(
            memory=replace(memory, deletion_costs_due_at=now + pause if goes_on else None)
        )
    due_at = now + (
        min(pause, _BETWEEN_FULL_ACTIONS) if len(changes) == _PODS_PER_ACTION else pause
    )
    memory = replace(memory, deletion_costs_due_at=due_at)
    return Output(intents=[Annotate(costs=changes)], wake_times=[due_at], memory=memory)


def _writes_costs(intent: Intent) -> bool:
    return isinstance(intent, Annotate) and bool(intent.costs)


def _has_our_cost(pod: Pod) -> bool:
    return DELETION_COST in pod.annotations and not has_foreign_deletion_cost(pod.annotations)


def _changes(context: Context) -> Iterator[DeletionCost]:
    """With the setting off, these remove the costs that we wrote."""
    situation, snapshot = context.situation, context.situation.snapshot
    # Our costs would upset the order that someone else has given to these workloads' pods.
    ordered = {
        (pod.namespace, pod.owner)
        for pod in snapshot.records[Pod].values()
        if pod.annotations and has_foreign_deletion_cost(pod.annotations)
    }

    @cache
    def gets_a_cost(owner: Owner | None, shape_key: str) -> bool:
        shape = snapshot.records[Shape][shape_key]
        # A ReplicaSet ignores spread when it shrinks, and our order could leave it more skewed.
        if owner is None or owner.kind != "ReplicaSet" or shape.spread:
            return False
        workload = shape.namespace, owner
        return snapshot.pods_of(*workload) > 1 and workload not in ordered

    groups = (
        g for g in situation.fleet.groups.values() if not scale_down_stopped(situation, g.name)
    )
    nodes = [(group, name) for group in groups for name in sorted(group.nodes)]
    # Each round begins elsewhere, so that pods whose writes are refused do not keep others waiting.
    first = zlib.crc32(repr(situation.now).encode()) % (len(nodes) or 1)
    for group, name in (*nodes[first:], *nodes[:first]):
        cost = _cost(context, group, name)
        for pod in snapshot.pods_on(name):
            wanted = cost if gets_a_cost(pod.owner, pod.shape) else None
            differs = pod.ready and pod.annotations.get(DELETION_COST) != wanted
            if differs and not has_foreign_deletion_cost(pod.annotations):
                yield DeletionCost(pod.key, pod.uid, wanted)


def _cost(context: Context, group: GroupState, node: str) -> str | None:
    """Nodes that are next to go come first, and those whose going would save nothing last."""
    if not context.situation.policy.down.set_pod_deletion_cost:
        return None
    offer = context.memory.offer
    next_to_go = node in context.memory.unneeded_since or (offer and node in offer.nodes)
    saves = group.target > max(group.group.prepaid, group.group.min_size)
    band = 2 if next_to_go else 1 if saves else 0
    return str(-1 - band * _BAND - zlib.crc32(node.encode()) % _BAND)
