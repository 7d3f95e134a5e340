"""`nodeherd plan -o json`. Programs depend on these names."""

import msgspec

from nodeherd.model.node_verdicts import NodeVerdict
from nodeherd.model.plans import Cost
from nodeherd.model.pod_verdicts import GroupVerdict, PodReason, PodVerdict
from nodeherd_cli.preview import Preview
from nodeherd_cli.render.text import as_json

_Object = dict[str, object]


def plan_json(preview: Preview) -> str:
    plan = preview.plan
    document = {
        "scaleUp": [{"group": group, "add": add} for group, add in sorted(preview.added.items())],
        # A gated pod is not pending yet.
        "pods": [_pod(pod) for pod in plan.pods if pod.reason is not PodReason.GATED],
        "nodes": [_node(node) for node in plan.nodes],
        "groups": [_group(group) for group in plan.groups],
        "cost": _cost(plan.cost) | {"recommendedSavingPerHour": preview.recommended_saving},
    } | _those_set(buffers=[msgspec.structs.asdict(one) for one in plan.buffers])
    return as_json(document)


def _pod(pod: PodVerdict) -> _Object:
    always = {"pod": pod.pod, "outcome": pod.outcome, "reason": pod.reason, "message": pod.message}
    return always | _those_set(group=pod.group, node=pod.node, causes=pod.causes)


def _node(node: NodeVerdict) -> _Object:
    return {
        "node": node.node,
        "outcome": node.outcome,
        "reason": node.reason,
        "message": node.message,
    } | _those_set(
        group=node.group,
        blocker=node.blocker,
        otherBlockers=node.other_blockers,
        moves=node.moves,
        outdated=node.outdated,
    )


def _group(group: GroupVerdict) -> _Object:
    return {
        "group": group.group,
        "minSize": group.min_size,
        "maxSize": group.max_size,
        "targetSize": group.target_size,
        "ready": group.ready,
        "unready": group.unready,
        "onTheirWay": group.on_their_way,
        "pricePerHour": group.price and group.price.per_hour,
        "priceEstimated": bool(group.price and group.price.estimated),
    } | _those_set(heldBack=group.held_back)


def _cost(cost: Cost) -> _Object:
    figures = {
        "addedPerHour": cost.added_per_hour,
        "savedPerHour": cost.saved_per_hour,
        "lowerBoundPerHour": cost.lower_bound_per_hour,
        "cheapestMixPerHour": cost.cheapest_mix_per_hour,
    }
    rounded = {name: round(float(value), 6) for name, value in figures.items() if value is not None}
    return {**rounded, "estimated": cost.estimated}


def _those_set(**fields: object) -> _Object:
    return {name: value for name, value in fields.items() if value}
