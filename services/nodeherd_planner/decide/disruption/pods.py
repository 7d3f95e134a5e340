"""What a drain means for each pod on the node."""

from nodeherd.model.pods import Pod
from nodeherd_planner.decide.displaced import has_successor
from nodeherd_planner.decide.situation import Situation

# How long past its grace period a terminating pod is still waited for.
TERMINATION_SLACK = 30.0


def ends_with_node(pod: Pod) -> bool:
    """Whether the pod belongs to its node, and ends with it."""
    return pod.daemon or pod.static


def stuck_at(pod: Pod) -> float | None:
    """When a terminating pod stops counting."""
    if pod.deleted_at is None:
        return None
    # A deletionTimestamp already includes the grace period.
    return pod.deleted_at + TERMINATION_SLACK


def is_stuck(pod: Pod, now: float) -> bool:
    deadline = stuck_at(pod)
    return deadline is not None and deadline <= now


def reschedulable_pods(situation: Situation, node: str) -> list[Pod]:
    """The pods that must leave before the node can."""
    return [
        pod
        for pod in situation.snapshot.pods_on(node)
        if not ends_with_node(pod) and not is_stuck(pod, situation.now)
    ]


def is_expendable(situation: Situation, pod: Pod) -> bool:
    cutoff = situation.policy.up.expendable_pods_priority_cutoff
    return situation.snapshot.shape_of(pod).priority < cutoff


def needs_room(situation: Situation, pod: Pod) -> bool:
    return not (has_successor(situation, pod) or is_expendable(situation, pod))
