"""Evicts a tainted node's pods, and waits for them to go."""

from collections.abc import Collection

import structlog

from nodeherd.clouds.cloud import LiveGroup
from nodeherd.model.actions import KubeEvent
from nodeherd.model.errors import Refused
from nodeherd.model.keys import AUTOSCALER
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Cause, Retire
from nodeherd_actuator.metrics import count_eviction
from nodeherd_actuator.steps.inform import tell
from nodeherd_actuator.steps.terminate import size_of
from nodeherd_actuator.work import GiveUp, Wait, Work

log = structlog.get_logger()

# A pod still listed this long after its grace period has a finalizer, or a dead kubelet.
_STUCK_AFTER = 30.0
_EVICTIONS_PER_STEP = 20
_WHILE_PODS_END = 1.0
_WHILE_REFUSED = 3.0


def check_group(work: Work, retire: Retire) -> LiveGroup:
    """Gives up unless the machine is still in its group, and the group can spare it."""
    group = work.world.cloud.look(retire.group)
    if not (retire.detached or group.holds(retire.provider_id)):
        raise GiveUp(f"{retire.node} is no longer in {retire.group}")
    require_spare(work, retire, group)
    return group


def require_spare(work: Work, retire: Retire, group: LiveGroup) -> None:
    # A cycled or repaired node goes even at the minimum, and the group launches another for it.
    replaced = retire.cycle or retire.cause is Cause.UNHEALTHY
    if not replaced and size_of(work, group, work.lock.target(group.name)) <= group.min_size:
        raise GiveUp(f"{retire.group} is at its minimum of {group.min_size}")


def drain(work: Work, retire: Retire, approved: Collection[str] | None) -> Wait | None:
    """None once the node is empty. With `approved` None, every pod may go."""
    pods = [
        pod
        for pod in work.world.cluster.pods_on(retire.node)
        if not pod.static and (pod.deleted_at is None or work.now < pod.deleted_at + _STUCK_AFTER)
    ]
    workloads = [pod for pod in pods if not pod.daemon]
    if not workloads:
        return _drain_daemons(work, retire, pods)
    staying = [pod for pod in workloads if pod.deleted_at is None]
    if not staying:
        return Wait(_WHILE_PODS_END, f"waiting for pod {workloads[0].key} to end")
    going = [pod for pod in staying if approved is None or pod.uid in approved]
    if not going:
        known = work.lock.approval and work.lock.approval.waits_for
        awaited = known or f"a plan to approve pod {staying[0].key}"
        return Wait(_WHILE_PODS_END, f"waiting for {awaited}")
    if approved is not None:
        check_group(work, retire)
    return _evict_some(work, retire, going)


def _evict_some(work: Work, retire: Retire, pods: list[Pod]) -> Wait:
    evicted, refusal = 0, ""
    for pod in pods:
        if why := _evict(work, retire, pod):
            refusal = f"pod {pod.key} cannot be evicted: {why}"
            limit = retire.rules.eviction_timeout
            if limit is not None and work.reach(f"refused {pod.uid}") > limit:
                raise GiveUp(refusal)
        elif (evicted := evicted + 1) == _EVICTIONS_PER_STEP:
            return Wait(0.0, f"draining {retire.node}")
    return Wait(
        _WHILE_REFUSED if refusal else _WHILE_PODS_END, refusal or f"draining {retire.node}"
    )


def _drain_daemons(work: Work, retire: Retire, daemons: list[Pod]) -> Wait | None:
    """Last, so that they serve the other pods to the end; and once, since they may come back."""
    if "daemons evicted" not in work.action.stages:
        by_default = "true" if retire.rules.evict_daemons else "false"
        going = [
            pod
            for pod in daemons
            if pod.annotations.get(AUTOSCALER + "enable-ds-eviction", by_default) == "true"
        ]
        if not going:
            return None
        for pod in going:
            if why := _evict(work, retire, pod):
                log.warning(f"DaemonSet pod {pod.key} ends with its node, unevicted: {why}")
        work.reach("daemons evicted")
    elif all(pod.deleted_at is None for pod in daemons):
        return None
    return Wait(_WHILE_PODS_END, f"waiting for the DaemonSet pods of {retire.node} to end")


def _evict(work: Work, retire: Retire, pod: Pod) -> str | None:
    longest = retire.rules.max_grace
    work.confirm(retire.activity, retire.group)
    grace = pod.grace_period if longest is None else min(pod.grace_period, longest)
    try:
        refusal = work.world.cluster.evict(pod, grace)
    except Refused as error:
        # A webhook or a terminating namespace may relent. Only a budget is ever forced.
        count_eviction(retire.cause, evicted=False)
        return str(error)
    if refusal and retire.cycle and (patience := retire.cycle.force_after):
        forced = work.world.cluster.delete_unready_pod(pod, work.now - patience)
        refusal = None if forced else refusal
    count_eviction(retire.cause, evicted=refusal is None)
    if refusal is None:
        work.note_eviction(pod.key)
        tell(
            work,
            KubeEvent("Pod", pod.key, pod.uid, "ScaleDown", f"evicted to remove {retire.node}"),
        )
    return refusal
