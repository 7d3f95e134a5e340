"""Sorts the pods without a node into those that ask for one and those that do not."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.model.durations import format_duration, parse_duration
from nodeherd.model.keys import AUTOSCALER
from nodeherd.model.nodes import Node
from nodeherd.model.pod_verdicts import PodOutcome, PodReason, PodVerdict
from nodeherd.model.pods import Pod, Shape
from nodeherd_planner.decide.displaced import displaced_pods
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

_DELAY = AUTOSCALER + "pod-scale-up-delay"


@dataclass
class Demand:
    asking: list[Pod] = field(default_factory=list)
    # These want room, but may not buy it yet.
    patient: list[Pod] = field(default_factory=list)
    # By pod key: the node on which the simulation now holds its room.
    held: dict[str, str] = field(default_factory=dict)
    # For every pod that is not asking.
    verdicts: list[PodVerdict] = field(default_factory=list)


def read_demand(situation: Situation, simulation: Simulation) -> Demand:
    snapshot, demand = situation.snapshot, Demand()
    # First, since a DaemonSet's pod may be waiting for their room.
    displaced = _lift_displaced(situation, simulation)
    pods = snapshot.unbound_pods()
    # The scheduler judges some 50 pods a second. Its word on one holds for all of that shape.
    refused = {pod.shape for pod in pods if pod.unschedulable is not None}
    for pod in pods:
        shape = snapshot.shape_of(pod)
        if verdict := _never_asks(situation, pod, shape):
            if verdict.reason is PodReason.DAEMON:
                _hold_daemon(situation, simulation, pod, shape)
        elif _is_preempting(situation, pod, shape):
            simulation.hold(pod)
            node = demand.held[pod.key] = pod.nominated_node
            message = f"the scheduler is making room on {node}"
            outcome, reason = PodOutcome.EXISTING_NODE, PodReason.PREEMPTING
            verdict = PodVerdict(pod.key, outcome, reason, message, node=node)
        elif verdict := _asks_later(situation, pod, pod.shape in refused):
            demand.patient.append(pod)
        if verdict:
            demand.verdicts.append(verdict)
        else:
            demand.asking.append(pod)
    demand.asking += map(snapshot.successor_of, displaced)
    return demand


def _lift_displaced(situation: Situation, simulation: Simulation) -> list[Pod]:
    lifted = []
    for pod in displaced_pods(situation):
        successor = replace(pod, deleted_at=None)
        if pod.owner and not _never_asks(situation, successor, situation.snapshot.shape_of(pod)):
            # The room of a terminating pod is counted as it is for any other.
            if pod.deleted_at is None:
                simulation.lift_pod(pod)
            lifted.append(successor)
    return lifted


def _never_asks(situation: Situation, pod: Pod, shape: Shape) -> PodVerdict | None:
    cutoff = situation.policy.up.expendable_pods_priority_cutoff
    if pod.deleted_at is not None:
        return _ignored(pod, PodReason.TERMINATING, "it is being deleted")
    if pod.gated:
        return _ignored(pod, PodReason.GATED, "it has scheduling gates")
    if pod.daemon or pod.static:
        return _ignored(pod, PodReason.DAEMON, "it belongs to one node, so another would not help")
    if shape.priority < cutoff:
        message = f"its priority of {shape.priority} is below the cut-off of {cutoff}"
        return _ignored(pod, PodReason.EXPENDABLE, message)
    if (allowed := situation.policy.up.allowed_scheduler_names) and shape.scheduler not in allowed:
        message = f"its scheduler, {shape.scheduler}, is not among --allowed-scheduler-names"
        return _ignored(pod, PodReason.OTHER_SCHEDULER, message)
    if unsupported := situation.snapshot.why_unsupported(shape):
        return _ignored(pod, PodReason.UNSUPPORTED, f"cannot be simulated: {unsupported}")
    return None


def _asks_later(situation: Situation, pod: Pod, refused: bool) -> PodVerdict | None:
    if situation.preview:
        return None
    if not refused:
        return _ignored(pod, PodReason.AWAITING_SCHEDULER, "the scheduler has not refused it")
    delay = max(situation.policy.up.new_pod_scale_up_delay, _own_delay(pod))
    if delay and situation.now < (until := pod.created_at + delay):
        message = f"it may buy a node once it is {format_duration(delay)} old"
        return _ignored(pod, PodReason.DELAYED, message, until)
    return None


def _own_delay(pod: Pod) -> float:
    try:
        return parse_duration(pod.annotations[_DELAY]) if _DELAY in pod.annotations else 0.0
    except ValueError:
        return 0.0


def _is_preempting(situation: Situation, pod: Pod, shape: Shape) -> bool:
    """Whether the scheduler nominated it.

    We nominate pods too, but only to young nodes. There, a nomination counts as the scheduler's
    only if a pod of lower priority is terminating.
    """
    snapshot = situation.snapshot
    node = snapshot.records[Node].get(pod.nominated_node) if pod.nominated_node else None
    if node is None or situation.fleet.state_of(node.key) is not NodeState.READY:
        return False
    young = situation.now < node.created_at + situation.policy.health.max_node_startup_time
    if not young and node.key not in situation.memory.grow.nominated:
        return True
    return any(
        other.deleted_at is not None and snapshot.shape_of(other).priority < shape.priority
        for other in snapshot.pods_on(node.key)
    )


def _hold_daemon(situation: Situation, simulation: Simulation, pod: Pod, shape: Shape) -> None:
    """A starting node has been given its DaemonSet pods already."""
    node = pod.pinned_node
    ready = node in situation.snapshot.records[Node] and node not in situation.fleet.states
    if ready and simulation.accepts(shape)[simulation.row_of(node)]:
        simulation.hold(pod)


def _ignored(pod: Pod, reason: PodReason, message: str, until: float | None = None) -> PodVerdict:
    return PodVerdict(pod.key, PodOutcome.IGNORED, reason, message, until=until)
