"""The marks on a node, and the pods on it, that scale-down must leave alone."""

from collections.abc import Hashable, Iterable, Mapping

from nodeherd.model.durations import parse_duration
from nodeherd.model.keys import AUTOSCALER, DELETION_COSTS, DO_NOT_DISRUPT, HOSTNAME, RESTART_MARKER
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape, is_kube_scheduler
from nodeherd.model.records import Listed
from nodeherd.model.selectors import NodeTerm
from nodeherd.model.storage import Claim, Volume
from nodeherd.model.workloads import Controller, DaemonSet
from nodeherd_planner.decide.disruption.keep import Keep, kept_by
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets
from nodeherd_planner.decide.disruption.pods import ends_with_node, is_expendable, is_stuck
from nodeherd_planner.decide.scheduling.node_storage import may_name_node
from nodeherd_planner.decide.situation import Situation

_PROTECTIONS = (AUTOSCALER + "scale-down-disabled", DO_NOT_DISRUPT)
_SAFE_TO_EVICT = AUTOSCALER + "safe-to-evict"
_SAFE_VOLUMES = AUTOSCALER + "safe-to-evict-local-volumes"
_OUR_ANNOTATIONS = DELETION_COSTS | {RESTART_MARKER}

REPLICA_KINDS = ("ReplicaSet", "ReplicationController")
_BUILT_IN_KINDS = (*REPLICA_KINDS, "StatefulSet", "Job")


def node_protection(node: Node, keys: Iterable[str] = _PROTECTIONS) -> Keep | None:
    for key in keys:
        if node.annotations.get(key) == "true":
            return Keep(NodeReason.PROTECTED, f"it has the annotation {key}=true")
    return None


def pod_blocker(situation: Situation, budgets: PodBudgets, pod: Pod) -> Keep | None:
    """Why this pod may not be evicted. What its budget allows just now is left to the caller."""
    if is_stuck(pod, situation.now):
        return None
    if keep := do_not_disrupt(pod, situation.now):
        return keep
    if pod.static:
        return None
    if is_expendable(situation, pod):
        # An expendable pod blocks a removal only through an annotation or a budget.
        return None if ends_with_node(pod) else not_safe_to_evict(pod) or budgets.forbids(pod)
    if keep := _lost_controller(situation, pod):
        return keep
    if ends_with_node(pod):
        return None
    if pod.annotations.get(_SAFE_TO_EVICT) != "true":
        keep = (
            not_safe_to_evict(pod)
            or _not_replicated(situation, pod)
            or _system_pod(situation, budgets, pod)
            or _local_storage(situation, pod)
        )
    return keep or budgets.forbids(pod) or _unsupported(situation, pod)


def cache_key(pod: Pod) -> Hashable | None:
    """Pods with the same key get the same answer from `pod_blocker`. None is never cached."""
    if (
        not _OUR_ANNOTATIONS.issuperset(pod.annotations)
        or pod.local_volumes
        or pod.deleted_at is not None
    ):
        return None
    # A system pod's age counts.
    age = pod.created_at if pod.key.startswith("kube-system/") else None
    return pod.shape, pod.owner, pod.daemon, pod.static, pod.running, pod.ready, age


def local_volumes(situation: Situation) -> dict[str, Keep]:
    """By hostname: a Bound volume whose data would go with the node, even if no pod uses it now."""
    records, found = situation.snapshot.records, {}
    ephemeral = {
        f"{shape.namespace}/{name}"
        for shape in (records[Shape].values() if records[Volume] else ())
        for name in shape.ephemeral_claims
    }
    for key, volume in records[Volume].items():
        if volume.claim in ephemeral:
            continue
        terms = volume.node_terms or ()
        hosts = {host for term in terms for host in _hosts_of(term)}
        if len(hosts) == 1 and (claim := records[Claim].get(volume.claim)) and claim.volume == key:
            found[key] = (
                hosts.pop(),
                f"it has the local volume {key}, which is bound to {claim.key}",
            )
    remedy = "Delete the volume's PersistentVolumeClaim, if its data may go."
    return {
        host: Keep(NodeReason.LOCAL_STORAGE, message, f"PersistentVolume {key}", remedy=remedy)
        for key, (host, message) in sorted(found.items(), reverse=True)
    }


def local_volume_on(node: Node, volumes: Mapping[str, Keep]) -> Keep | None:
    return volumes.get(node.key) or volumes.get(node.labels.get(HOSTNAME, ""))


def _hosts_of(term: NodeTerm) -> Iterable[str]:
    for one in (*term.labels, *term.fields):
        if one.operator == "In" and may_name_node(one.key):
            yield from one.values


def do_not_disrupt(pod: Pod, now: float) -> Keep | None:
    value = pod.annotations.get(DO_NOT_DISRUPT)
    if value is None or pod.deleted_at is not None:
        return None
    until = None
    if value != "true":
        try:
            lasts = parse_duration(value)
        except ValueError:
            return None
        until = None if pod.started_at is None else pod.started_at + lasts
        if lasts <= 0 or (until is not None and until <= now):
            return None
    fact = f"has the annotation {DO_NOT_DISRUPT}={value}"
    return kept_by(pod, NodeReason.NOT_SAFE_TO_EVICT, fact, until)


def not_safe_to_evict(pod: Pod) -> Keep | None:
    value = pod.annotations.get(_SAFE_TO_EVICT)
    if value not in ("false", "on-completion"):
        return None
    fact = f"has the annotation {_SAFE_TO_EVICT}={value}"
    return kept_by(pod, NodeReason.NOT_SAFE_TO_EVICT, fact)


def _lost_controller(situation: Situation, pod: Pod) -> Keep | None:
    records = situation.snapshot.records
    if pod.owner is None:
        return None
    kind, name = pod.owner.kind, f"{pod.namespace}/{pod.owner.name}"
    controller = records[Controller].get(f"{kind}/{name}")
    if kind == "DaemonSet":
        missing = name not in records[DaemonSet]
    else:
        missing = kind in _BUILT_IN_KINDS and controller is None
    if missing and kind in records[Listed]:
        fact = f"belongs to {kind} {name}, which no longer exists"
        return kept_by(pod, NodeReason.CONTROLLER_NOT_FOUND, fact)
    fewest = situation.policy.down.min_replica_count
    replicas = controller.replicas if controller and kind in REPLICA_KINDS else None
    if replicas is not None and replicas < fewest:
        fact = f"belongs to {kind} {name}, whose {replicas} is below --min-replica-count={fewest}"
        return kept_by(pod, NodeReason.MIN_REPLICAS_REACHED, fact)
    return None


def _not_replicated(situation: Situation, pod: Pod) -> Keep | None:
    if pod.owner is None:
        return kept_by(pod, NodeReason.NOT_REPLICATED, "has no controller to start it again")
    skip_custom = situation.policy.down.skip_nodes_with_custom_controller_pods
    if skip_custom and pod.owner.kind not in _BUILT_IN_KINDS:
        fact = f"belongs to {pod.owner.kind} {pod.owner.name}, a custom controller"
        remedy = f"If that controller starts it again, annotate the pod with {_SAFE_TO_EVICT}=true."
        return kept_by(pod, NodeReason.NOT_REPLICATED, fact, remedy=remedy)
    return None


def _system_pod(situation: Situation, budgets: PodBudgets, pod: Pod) -> Keep | None:
    policy = situation.policy.down
    if not policy.skip_nodes_with_system_pods or pod.namespace != "kube-system":
        return None
    # With no creation time, its age is unknown.
    until = pod.created_at + policy.blocking_system_pod_distruption_timeout
    if budgets.covering(pod) or (pod.created_at and until <= situation.now):
        return None
    fact = "is a young kube-system pod that no PodDisruptionBudget covers"
    return kept_by(pod, NodeReason.SYSTEM_POD, fact, until if pod.created_at else None)


def _local_storage(situation: Situation, pod: Pod) -> Keep | None:
    if not pod.local_volumes or not situation.policy.down.skip_nodes_with_local_storage:
        return None
    safe = pod.annotations.get(_SAFE_VOLUMES, "").split(",")
    if at_risk := [name for name in pod.local_volumes if name not in safe]:
        fact = f"has local storage in volume {', '.join(at_risk)}"
        return kept_by(pod, NodeReason.LOCAL_STORAGE, fact)
    return None


def _unsupported(situation: Situation, pod: Pod) -> Keep | None:
    shape = situation.snapshot.shape_of(pod)
    cause, scheduler = situation.snapshot.why_unsupported(shape), shape.scheduler
    # Another scheduler's pods may be a gang, which stops as a whole when one is evicted.
    allowed, remedy = situation.policy.up.allowed_scheduler_names, ""
    if not (cause or is_kube_scheduler(scheduler) or scheduler in allowed):
        cause = f"its scheduler, {scheduler}, is not among --allowed-scheduler-names"
        remedy = f"If its pods may be moved singly, add {scheduler} to --allowed-scheduler-names."
    if not cause:
        return None
    return kept_by(pod, NodeReason.UNSUPPORTED_POD, f"cannot be simulated: {cause}", remedy=remedy)
