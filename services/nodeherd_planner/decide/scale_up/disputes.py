"""Pods that fit on a Ready node by our rules, and that the scheduler goes on refusing.

It may have a plug-in or an extender that we know nothing of. After a while its word counts: the
nodes that it has turned down are shunned, and a new one is bought, within the bound on purchases in
vain. Another scheduler may be waiting for a quota or a gang, so there we only pass its message on.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodeherd.model.grow_memory import Dispute
from nodeherd.model.nodes import Node
from nodeherd.model.pod_verdicts import PodOutcome, PodReason, PodVerdict
from nodeherd.model.pods import Pod, Shape, is_kube_scheduler
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

# The scheduler retries a pod within 10 s of a change that may help it.
_PATIENCE = 120.0
# It places some 50 pods a second, so a long queue gets more time.
_PATIENCE_PER_POD = 0.1
_MOST_DISPUTES = 500
_FOLLOW_FROM_SHUNNING = (
    PodReason.NEEDS_NEW_NODE,
    PodReason.NODE_ON_ITS_WAY,
    PodReason.NO_GROUP_FITS,
    PodReason.GROUPS_HELD_BACK,
    PodReason.ZONE_OUT_OF_REACH,
)


def review_disputes(situation: Situation) -> dict[str, Dispute]:
    """Ends each in which a pod has been scheduled, and gives in where our patience is over."""
    before = situation.memory.grow.disputes
    waiting: dict[str, int] = defaultdict(int)
    for pod in situation.snapshot.unbound_pods() if before else ():
        if pod.shape in before and pod.unschedulable is not None and pod.deleted_at is None:
            waiting[pod.shape] += pod.created_at <= before[pod.shape].newest
    disputes = {shape: one for shape, one in before.items() if waiting[shape] >= one.waiting}
    due = [shape for shape, one in disputes.items() if one.until and one.until <= situation.now]
    if not due:
        return disputes
    # A plan also counts on pods that have yet to come or go, which the scheduler cannot.
    as_it_is, nodes = Simulation(situation.snapshot), situation.snapshot.records[Node]
    ready = [node for name, node in nodes.items() if name not in situation.fleet.states]
    for key in due:
        accepts = as_it_is.accepts(situation.snapshot.records[Shape][key])
        refused = [node.created_at for node in ready if accepts[as_it_is.row_of(node.key)]]
        disputes[key] = replace(
            disputes[key],
            until=None,
            refused_up_to=max(refused, default=disputes[key].refused_up_to),
        )
    return disputes


def shunned_up_to(situation: Situation, disputes: Mapping[str, Dispute]) -> dict[str, float]:
    """By shape: no Ready node counts that was created up to this time."""
    shapes = situation.snapshot.records[Shape]
    return {
        key: one.refused_up_to
        for key, one in disputes.items()
        if one.refused_up_to is not None
        and key in shapes
        and is_kube_scheduler(shapes[key].scheduler)
    }


def follow_disputes(
    situation: Situation, disputes: Mapping[str, Dispute], verdicts: Sequence[PodVerdict]
) -> dict[str, Dispute]:
    """Starts the clock for each shape with a refused pod that fits, and stops it for the others."""
    pods = situation.snapshot.records[Pod]
    placed = (pods[one.pod] for one in verdicts if one.reason is PodReason.FITS_EXISTING_NODE)
    fitting = Counter(pod.shape for pod in placed if pod.unschedulable is not None)
    until = situation.now + _PATIENCE + _PATIENCE_PER_POD * fitting.total()
    following = {
        shape: one if shape in fitting else replace(one, until=None)
        for shape, one in disputes.items()
        if shape in fitting or one.refused_up_to is not None
    }
    waiting = defaultdict(list)
    for pod in situation.snapshot.unbound_pods() if fitting else ():
        if pod.unschedulable is not None and pod.deleted_at is None:
            waiting[pod.shape].append(pod.created_at)
    for shape in fitting:
        if shape in following:
            following[shape] = replace(following[shape], until=following[shape].until or until)
        elif len(following) < _MOST_DISPUTES:
            following[shape] = Dispute(len(waiting[shape]), max(waiting[shape]), until)
    return following


def with_schedulers_word(
    situation: Situation, disputes: Mapping[str, Dispute], verdicts: Sequence[PodVerdict]
) -> list[PodVerdict]:
    """The verdicts, with the scheduler's message for each pod on which we have given in."""
    conceded = {shape for shape, one in disputes.items() if one.refused_up_to is not None}
    if not conceded:
        return list(verdicts)
    shunning, pods = shunned_up_to(situation, disputes), situation.snapshot.records[Pod]

    def reworded(verdict: PodVerdict) -> PodVerdict:
        pod = pods[verdict.pod]
        if pod.shape not in conceded or pod.unschedulable is None:
            return verdict
        said = f"it seems to fit on a node that exists, but the scheduler says: {pod.unschedulable}"
        if verdict.reason is PodReason.FITS_EXISTING_NODE and pod.shape not in shunning:
            return PodVerdict(pod.key, PodOutcome.UNPLACEABLE, PodReason.SCHEDULER_DISAGREES, said)
        if pod.shape not in shunning or verdict.reason not in _FOLLOW_FROM_SHUNNING:
            return verdict
        is_stuck = verdict.outcome is PodOutcome.UNPLACEABLE
        reason = PodReason.SCHEDULER_DISAGREES if is_stuck else verdict.reason
        return replace(verdict, reason=reason, message=f"{said}; {verdict.message}")

    return [reworded(verdict) for verdict in verdicts]
