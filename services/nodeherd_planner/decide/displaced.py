"""Pods that still have a node and will soon need another, and those that have a successor."""

from collections.abc import Iterator

from nodeherd.model.deployments import Deployment
from nodeherd.model.keys import RESTART_MARKER
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Cause, Retire
from nodeherd.model.selectors import selects
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation


def displaced_pods(situation: Situation) -> Iterator[Pod]:
    """Nodes are bought for these as for pending pods."""
    snapshot, pods = situation.snapshot, situation.snapshot.records[Pod]
    for node in sorted(in_repair(situation).union(situation.fleet.nodes_in(NodeState.INTERRUPTED))):
        yield from (pod for pod in snapshot.pods_on(node) if not has_successor(situation, pod))
    for node, uids in situation.memory.disrupt.making_room.items():
        if node not in situation.fleet.states:
            staying = (pods[key] for key in uids if key in pods and pods[key].uid == uids[key])
            yield from (pod for pod in staying if not has_successor(situation, pod))


def in_repair(situation: Situation) -> set[str]:
    intents = (action.intent for action in situation.snapshot.ledger.actions)
    return {
        one.node
        for one in intents
        if isinstance(one, Retire) and one.cause is Cause.UNHEALTHY
        if situation.fleet.state_of(one.node) is NodeState.LEAVING
    }


def has_successor(situation: Situation, pod: Pod) -> bool:
    """A terminating pod has been replaced already, unless its successor needs the same name."""
    if pod.deleted_at is not None:
        return not (pod.owner and pod.owner.kind == "StatefulSet")
    if not (situation.policy.disruption.surge_lone_replicas and is_restarted(situation, pod)):
        return False
    snapshot, deployment = situation.snapshot, deployment_of(situation, pod)
    assert deployment is not None
    assert pod.owner is not None
    # The controller makes successors a few at a time. The first may show before its status does.
    ended = deployment.replicas - snapshot.pods_of(pod.namespace, pod.owner)
    old = (one for one in snapshot.pods_on(pod.node) if one.owner == pod.owner)
    earlier = sum(one.key < pod.key and one.deleted_at is None for one in old)
    return earlier < max(deployment.updated - ended, 1)


def is_restarted(situation: Situation, pod: Pod) -> bool:
    """Whether a rollout that a drain began is replacing it."""
    deployment = deployment_of(situation, pod)
    if not (deployment and deployment.rolling and deployment.restarted_for):
        return False
    return deployment.restarted_for != pod.annotations.get(RESTART_MARKER)


def deployment_of(situation: Situation, pod: Pod) -> Deployment | None:
    """Kubernetes names a ReplicaSet after its Deployment, with a dash and a hash."""
    if pod.owner is None or pod.owner.kind != "ReplicaSet":
        return None
    snapshot = situation.snapshot
    found = snapshot.records[Deployment].get(f"{pod.namespace}/{pod.owner.name.rpartition('-')[0]}")
    return found if found and selects(found.selector, snapshot.shape_of(pod).labels) else None
