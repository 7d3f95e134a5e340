"""Evicts chosen pods from a node that stays. It is tried once, and a later plan may ask again."""

from nodeherd.model.actions import EvictPods, KubeEvent
from nodeherd.model.pauses import Activity
from nodeherd_actuator.metrics import count_eviction
from nodeherd_actuator.steps.inform import tell
from nodeherd_actuator.work import Done, GiveUp, Work

# As long as a drain's approval lasts.
_LIFE = 60.0


def advance(work: Work, intent: EvictPods) -> Done:
    cluster = work.world.cluster
    for pod in cluster.pods_on(intent.node):
        if intent.pods.get(pod.key) != pod.uid or pod.deleted_at is not None:
            continue
        if work.now > work.action.created_at + _LIFE:
            raise GiveUp("the plan that chose these pods is too old")
        work.confirm(Activity.SCALE_DOWN, intent.group)
        refusal = cluster.evict(pod, pod.grace_period)
        count_eviction("daemonset", evicted=refusal is None)
        if refusal:
            raise GiveUp(f"pod {pod.key} cannot be evicted: {refusal}")
        work.note_eviction(pod.key)
        tell(work, KubeEvent("Pod", pod.key, pod.uid, "MakingRoom", f"evicted {intent.message}"))
    return Done(f"evicted {', '.join(intent.pods)} from {intent.node}")
