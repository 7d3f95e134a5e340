"""The bound on being wrong: stop buying for pods that the scheduler goes on refusing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodeherd.model.grow_memory import PurchaseBackoff
from nodeherd.model.pods import Pod
from nodeherd_planner.decide.fleet import GroupState
from nodeherd_planner.decide.scale_up.purchase import Purchase
from nodeherd_planner.decide.situation import Situation

# Purchases in vain before buying stops: while their nodes stand idle, and while others use them.
_WASTED_PURCHASES = 2
_STOLEN_PURCHASES = 4
_MOST_BACKOFFS = 500


def review_backoffs(
    situation: Situation, before: Mapping[str, PurchaseBackoff], asking: Sequence[Pod]
) -> dict[str, PurchaseBackoff]:
    """Forgets each shape that got a pod scheduled. `until` marks those that are barred."""
    if not before:
        return {}
    by_shape = _by_shape(asking)
    purchase_backoffs = {}
    for shape, backoff in before.items():
        still_waiting = sum(pod.created_at <= backoff.newest for pod in by_shape[shape])
        if still_waiting >= backoff.waiting and (reviewed := _review(situation, backoff)):
            purchase_backoffs[shape] = reviewed
    return purchase_backoffs


def record_purchases(
    situation: Situation,
    purchase_backoffs: dict[str, PurchaseBackoff],
    asking: Sequence[Pod],
    purchase: Purchase,
) -> dict[str, PurchaseBackoff]:
    group_of = dict(purchase.nodes)
    purchase_backoffs = dict(purchase_backoffs)
    for shape, pods in _by_shape(asking if group_of else ()).items():
        groups = {group_of.get(purchase.placements.get(pod.key, ""), "") for pod in pods} - {""}
        last = purchase_backoffs.get(shape)
        if not groups or (last is None and len(purchase_backoffs) >= _MOST_BACKOFFS):
            continue
        if last is None:
            purchase_backoffs[shape] = PurchaseBackoff(
                tuple(sorted(groups)), len(pods), max(p.created_at for p in pods)
            )
            continue
        # A burst that is bought for in parts is one purchase.
        in_vain = not any(state.growing for state in _states(situation, last))
        all_groups = tuple(sorted(groups.union(last.groups)))
        purchase_backoffs[shape] = replace(
            last, groups=all_groups, purchases=last.purchases + in_vain, until=None
        )
    return purchase_backoffs


def _review(situation: Situation, backoff: PurchaseBackoff) -> PurchaseBackoff | None:
    states = _states(situation, backoff)
    if any(state.backoff for state in states):
        # The launch failed, so the scheduler never had its say.
        return None if backoff.purchases <= 1 else backoff
    # The cloud picks the zone of a new machine, so each zone deserves a try.
    allowed = max([_WASTED_PURCHASES, *(len(state.group.zones) for state in states)])
    if backoff.purchases < allowed or any(state.growing for state in states):
        return backoff
    if backoff.until is None:
        idle = any(state.idle_nodes for state in states)
        if not idle and backoff.purchases < _STOLEN_PURCHASES:
            return backoff
        health = situation.policy.health
        rest = health.initial_node_group_backoff_duration * 2 ** min(
            backoff.purchases - allowed, 20
        )
        return replace(
            backoff, until=situation.now + min(rest, health.max_node_group_backoff_duration)
        )
    return backoff


def barred_groups(
    situation: Situation, purchase_backoffs: dict[str, PurchaseBackoff]
) -> dict[str, tuple[str, ...]]:
    """After its rest a shape gets another try, but not while a node of those groups is idle."""
    return {
        shape: backoff.groups
        for shape, backoff in purchase_backoffs.items()
        if backoff.until is not None
        and (
            situation.now < backoff.until
            or any(state.idle_nodes for state in _states(situation, backoff))
        )
    }


def _states(situation: Situation, backoff: PurchaseBackoff) -> list[GroupState]:
    return [state for name in backoff.groups if (state := situation.fleet.groups.get(name))]


def _by_shape(pods: Sequence[Pod]) -> dict[str, list[Pod]]:
    by_shape = defaultdict(list)
    for pod in pods:
        by_shape[pod.shape].append(pod)
    return by_shape
