"""Why one group adds no node for a pod."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nodeherd.model.keys import NODE_TEMPLATE_TAG
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.model.pods import Shape
from nodeherd.model.quantities import format_quantity
from nodeherd.model.words import some
from nodeherd_planner.decide.fleet import Template
from nodeherd_planner.decide.fleet.arrivals import probe
from nodeherd_planner.decide.fleet.totals import count_gpus
from nodeherd_planner.decide.scale_up.detours import why_out_of_reach
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.scale_up.size_checks import may_fit
from nodeherd_planner.decide.scheduling import Cause, Refusal

_ZONAL_CAUSES = (Cause.NODE_AFFINITY, Cause.VOLUME_PLACE)


class Why(NamedTuple):
    # The pod's reason, if no other group comes nearer to serving it.
    reason: PodReason
    message: str
    remedy: str = ""
    until: float | None = None


def ask_group(result: SchedulingResult, group: str, shapes: Sequence[Shape]) -> list[Why]:
    template = result.template(group)
    by_zone = {zone: probe(result.simulation, shapes, template, zone) for zone in template.by_zone}
    hopeful = {shape.key for shape in may_fit(result, group, shapes)}
    untried = "its nodes may be large enough, and the next one will show"
    return [
        (at_a_limit(result, group) or Why(PodReason.GROUPS_HELD_BACK, untried))
        if shape.key in hopeful
        else _why(result, group, shape, {zone: found[index] for zone, found in by_zone.items()})
        for index, shape in enumerate(shapes)
    ]


def _why(
    result: SchedulingResult, group: str, shape: Shape, answers: Mapping[str, int | Refusal]
) -> Why:
    state, template = result.fleet.groups[group], result.template(group)
    zones = [zone for zone, answer in answers.items() if isinstance(answer, int)]
    if not zones:
        refusals = [one for one in answers.values() if isinstance(one, Refusal)]
        # In the zone that suits the pod, the refusal is for something other than its zone.
        telling = min(refusals, key=lambda one: one.cause in _ZONAL_CAUSES)
        message = _in_words(telling, shape, template)
        if any(one.message != telling.message for one in refusals):
            message += f" (none of {some(answers)} serves it)"
        return Why(PodReason.NO_GROUP_FITS, message)
    if unwanted := template.unwanted_type(shape):
        message = f"the cloud may launch {unwanted}, which the pod's node affinity rules out"
        return Why(PodReason.NO_GROUP_FITS, message)
    if limited := at_a_limit(result, group):
        return limited
    if len(zones) == len(answers):
        return Why(PodReason.GROUPS_HELD_BACK, "its new nodes are full")
    if state.launches.skipped_zones.keys() >= set(zones):
        message = f"the cloud launched into other zones instead of {some(zones)}"
        until = min(filter(None, map(state.backed_off_zones.get, zones)), default=None)
        remedy = "Wait for the cloud to have capacity there, or let the pod run in another zone."
        message += ", which may have no capacity"
        return Why(PodReason.GROUPS_HELD_BACK, message, remedy, until)
    return Why(PodReason.ZONE_OUT_OF_REACH, why_out_of_reach(result, group, zones))


def at_a_limit(result: SchedulingResult, group: str) -> Why | None:
    if not (held_back := result.allowance.held_back(group)):
        return None
    capped = result.allowance.only_lacks_money(group)
    return Why(PodReason.PRICE_CAP_REACHED if capped else PodReason.GROUPS_HELD_BACK, *held_back)


def _in_words(refusal: Refusal, shape: Shape, template: Template) -> str:
    subject, node = refusal.subject, template.node
    if refusal.cause is Cause.HOST_PORT:
        holders = [
            name.replace("/", " ", 1)
            for name, daemon_pod in template.daemon_pods.items()
            if any(str(port) == subject for port in daemon_pod.host_ports)
        ]
        return f"{refusal.message} by {some(holders)}"
    if refusal.cause is Cause.NODE_AFFINITY:
        lacking = sorted(shape.selected_labels - node.labels.keys())
        return refusal.message + (_tag_advice("label", lacking[0], template) if lacking else "")
    if refusal.cause is Cause.DEVICES and (node.brings is None or node.brings.unseen):
        return f"{refusal.message} (a group's devices are known once one of its nodes has had them)"
    if refusal.cause is not Cause.RESOURCES:
        return refusal.message
    has = format_quantity(subject, max(refusal.available, 0))
    lessened = refusal.available < node.allocatable.get(subject, 0)
    message = f"needs {refusal.need}, a new node has {has}{' after DaemonSets' if lessened else ''}"
    # The cloud knows its machines' GPUs.
    if subject in node.allocatable or count_gpus({subject: 1}):
        return message
    return message + _tag_advice("resources", subject, template)


def _tag_advice(kind: str, name: str, template: Template) -> str:
    if not template.unseen:
        return ""
    return (
        f" (if its nodes have it, say so: on AWS in the tag {NODE_TEMPLATE_TAG}{kind}/{name}, "
        "on GCE in kube-env)"
    )
