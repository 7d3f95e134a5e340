"""Says what becomes of each pod that asks for a node."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodeherd.model.grow_memory import PurchaseBackoff
from nodeherd.model.pod_verdicts import PodOutcome, PodReason, PodVerdict
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.priorities import priority_problems
from nodeherd.model.words import some
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scale_up.detours import explain_detours
from nodeherd_planner.decide.scale_up.refusals import Why, ask_group, at_a_limit
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.scale_up.together import split_by_a_limit
from nodeherd_planner.decide.scheduling import Cause

_CAUSES_IN_MESSAGE = 6
_NEAREST_FIRST = (
    PodReason.PRICE_CAP_REACHED,
    PodReason.GROUPS_HELD_BACK,
    PodReason.ZONE_OUT_OF_REACH,
    PodReason.NO_GROUP_FITS,
)


def placed_verdicts(result: SchedulingResult, placements: Mapping[str, str]) -> list[PodVerdict]:
    bought = dict(result.new_nodes.values())
    by_node = {node: _placement_verdict(result, node, bought) for node in set(placements.values())}
    detours = explain_detours(result)
    verdicts = []
    for pod in result.pods:
        if pod.key in placements:
            verdict = by_node[placements[pod.key]]
            message = verdict.message + detours.get(verdict.node, "")
            if pod.node:
                noticed = result.fleet.state_of(pod.node) is NodeState.INTERRUPTED
                why = f"{pod.node} is being interrupted" if noticed else f"it must leave {pod.node}"
                message = f"{why}; {message}"
            elif verdict.reason is PodReason.FITS_EXISTING_NODE and pod.unschedulable:
                message += f"; the scheduler last said: {pod.unschedulable}"
            verdicts.append(replace(verdict, pod=pod.key, message=message))
    return verdicts


def unplaced_verdicts(
    result: SchedulingResult, pods: Sequence[Pod], purchase_backoffs: Mapping[str, PurchaseBackoff]
) -> list[PodVerdict]:
    said = {pod.shape: pod.unschedulable or "" for pod in pods}
    shapes = [result.shapes[key] for key in said]
    refusals = {
        name: ask_group(result, name, shapes)
        for name, state in result.fleet.groups.items()
        if shapes and state.template
    }
    by_shape, split = {}, split_by_a_limit(result)
    for index, shape in enumerate(shapes):
        of_shape = {
            name: ((shape.key, name) in split and at_a_limit(result, name)) or found[index]
            for name, found in refusals.items()
        }
        verdict = _unplaced_verdict(result, shape, of_shape)
        if verdict.reason is PodReason.SCHEDULER_DISAGREES:
            message = f"nodes were bought for it in vain; the scheduler says: {said[shape.key]}"
            until = purchase_backoffs[shape.key].until or 0.0
            resting = until > result.situation.now
            verdict = replace(verdict, message=message, until=until if resting else None)
        by_shape[shape.key] = verdict
    return [replace(by_shape[pod.shape], pod=pod.key) for pod in pods]


def _placement_verdict(
    result: SchedulingResult, node: str, bought: Mapping[str, str]
) -> PodVerdict:
    fleet = result.fleet
    if group := bought.get(node):
        skipped = priority_problems(result.situation.snapshot.records, result.situation.policy.up)
        message = "; ".join([f"needs a new node of {group}", *skipped])
        return PodVerdict("", PodOutcome.NEW_NODE, PodReason.NEEDS_NEW_NODE, message, group, node)
    state = fleet.group_of(node)
    group = state.name if state else fleet.upcoming.get(node, "")
    if node in fleet.upcoming:
        reason, message = PodReason.NODE_ON_ITS_WAY, f"a node of {group} is on its way"
    elif fleet.state_of(node) is NodeState.STARTING:
        reason, message = PodReason.NODE_ON_ITS_WAY, f"{node} is starting"
    else:
        reason, message = PodReason.FITS_EXISTING_NODE, f"fits on {node}"
    return PodVerdict("", PodOutcome.EXISTING_NODE, reason, message, group, node)


def _unplaced_verdict(
    result: SchedulingResult, shape: Shape, answers: Mapping[str, Why]
) -> PodVerdict:
    if obstacle := result.simulation.obstacle(shape):
        is_volume = obstacle.cause is Cause.CLAIM
        reason = PodReason.VOLUME_UNAVAILABLE if is_volume else PodReason.NO_GROUP_FITS
        return PodVerdict("", PodOutcome.UNPLACEABLE, reason, obstacle.message)
    barred = result.barred.get(shape.key, ())
    nearest = sorted(answers, key=lambda name: _NEAREST_FIRST.index(answers[name].reason))
    fitting = [name for name in nearest if answers[name].reason is not PodReason.NO_GROUP_FITS]
    causes = {
        name: "its new nodes did not serve this pod"
        if name in barred
        else answers[name].message
        if name in answers
        else result.allowance.why_not(name)
        for name in [*fitting, *result.fleet.groups]
    }
    reason = PodReason.SCHEDULER_DISAGREES if barred else PodReason.NO_GROUP_FITS
    verdict = PodVerdict("", PodOutcome.UNPLACEABLE, reason, _summary(causes), causes=causes)
    if barred or not fitting:
        return verdict
    # One group is enough, so the step that counts is that of the first to come free.
    soonest = min((answers[name] for name in fitting), key=lambda why: why.until or math.inf)
    reason = answers[fitting[0]].reason
    return replace(verdict, reason=reason, remedy=soonest.remedy, until=soonest.until)


def _summary(causes: Mapping[str, str]) -> str:
    groups_by_cause = defaultdict(list)
    for name, cause in causes.items():
        groups_by_cause[cause].append(name)
    parts = [f"{some(names)}: {cause}" for cause, names in groups_by_cause.items()]
    if len(parts) > _CAUSES_IN_MESSAGE:
        parts[_CAUSES_IN_MESSAGE:] = [f"and {len(parts) - _CAUSES_IN_MESSAGE} more causes"]
    return "; ".join(parts) or "no node has room, and there is no group to grow"
