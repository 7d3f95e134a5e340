"""Finishes a retirement whose Node is gone.

Deleting a Node stops neither its machine nor its pods, and a kubelet that restarts registers
again. So the machine is terminated only when no pod is bound to it and no Node could be it.
"""

from contextlib import suppress

from nodeherd.model.actions import TERMINATED
from nodeherd.model.durations import format_duration
from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.retirement import Cause, Retire
from nodeherd_actuator.steps.drain import require_spare
from nodeherd_actuator.steps.terminate import is_terminated, terminate
from nodeherd_actuator.work import Done, GiveUp, Wait, Work

# Kubernetes deletes the pods of a missing Node within about a minute. Their containers stop only
# afterwards, and this is the default grace period for that.
_CONTAINERS_STOP = 30.0
_LONGEST_WAIT = 600.0
_LOOK_AGAIN = 3.0
_POD_SEEN = "pod seen without its node"


def finish_without_node(work: Work, retire: Retire) -> Done | Wait:
    removed = Done(f"removed {retire.node}: {retire.message}")
    gone = Done(f"{retire.node} went away by itself")
    target = work.lock.target(retire.group)
    if TERMINATED in work.action.stages or is_terminated(target, retire.provider_id):
        return removed
    with work.lock.group_lock(retire.group, work.now):
        try:
            group = work.world.cloud.look(retire.group)
        except NotFound:
            if retire.provider_id in target.promised:
                raise
            return gone
        attempted = retire.provider_id in target.promised
        if group.holds(retire.provider_id) or retire.detached:
            if wait := _until_unused(work, retire):
                return wait
            if not attempted:
                require_spare(work, retire, group)
        elif not attempted:
            return gone
        terminate(work, group, retire.provider_id, retire.activity, detached=retire.detached)
    work.reach(TERMINATED)
    return removed


def release_pods(work: Work, retire: Retire) -> Wait | None:
    """Deletes the pods that ended with a repaired node, so that a StatefulSet's can start again.

    Without the right to, it leaves that to Kubernetes, which takes up to a minute.
    """
    cluster = work.world.cluster
    if retire.cause is not Cause.UNHEALTHY or cluster.node(retire.node):
        return None
    with suppress(Refused):
        pods = [pod for pod in cluster.pods_on(retire.node) if not (pod.daemon or pod.static)]
        # Two copies of a StatefulSet's pod must never run at once.
        if pods and work.world.cloud.look(retire.group).instance(retire.provider_id):
            if work.reach("node gone") < _LONGEST_WAIT:
                return Wait(1.0, f"waiting for the machine of {retire.node} to end")
            return None
        for pod in pods:
            cluster.force_delete(pod)
    return None


def _until_unused(work: Work, retire: Retire) -> Wait | None:
    cluster = work.world.cluster
    if cluster.node(retire.node):
        raise GiveUp(f"{retire.node} has registered again, or another Node has taken its name")
    waited = work.reach("node gone")
    if pods := [pod for pod in cluster.pods_on(retire.node) if not (pod.daemon or pod.static)]:
        work.restart(_POD_SEEN)
        obstacle = f"pod {pods[0].key} may still run on it"
    elif work.reach(_POD_SEEN) < _CONTAINERS_STOP:
        obstacle = "its containers may still be stopping"
    elif cluster.has_node_for(retire.provider_id):
        obstacle = "another Node could be that machine"
    else:
        return None
    if waited > _LONGEST_WAIT:
        since = format_duration(_LONGEST_WAIT)
        raise GiveUp(f"kept the machine of {retire.node}, deleted {since} ago: {obstacle}")
    return Wait(_LOOK_AGAIN, f"waiting to terminate the machine of {retire.node}: {obstacle}")
