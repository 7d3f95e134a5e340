"""For each reason: what would change it, unless the verdict has a remedy of its own."""

from nodeherd.model.keys import AUTOSCALER
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.model.scaling_lease import STOP_THE_RIVAL

_SAFE = f"Annotate the pod with {AUTOSCALER}safe-to-evict=true"
_NO_NODE_HELPS = "No new node would help."

POD_REMEDIES = {
    PodReason.FITS_EXISTING_NODE: "The scheduler places it at its next try.",
    PodReason.NODE_ON_ITS_WAY: "The scheduler places it once that node is Ready.",
    PodReason.NEEDS_NEW_NODE: "The scheduler places it once the new node is Ready.",
    PodReason.NO_GROUP_FITS: "Change what the pod asks for, or add a group that offers it.",
    PodReason.PREEMPTING: "It starts once the pods that it preempts have ended.",
    PodReason.GROUPS_HELD_BACK: "It is looked at again as soon as one of those groups changes.",
    PodReason.PRICE_CAP_REACHED: "Raise --max-price-per-hour.",
    PodReason.ZONE_OUT_OF_REACH: "Add a group that launches into that zone alone.",
    PodReason.SCHEDULER_DISAGREES: "The pod's Events show why the scheduler refuses the new nodes.",
    PodReason.VOLUME_UNAVAILABLE: f"Mend its PersistentVolumeClaim. {_NO_NODE_HELPS}",
    PodReason.AWAITING_SCHEDULER: "A node is bought once the scheduler calls it unschedulable.",
    PodReason.AWAITING_CLOUD: "The next poll of the cloud. If this lasts, run `nodeherd doctor`.",
    PodReason.LEASE_NOT_HELD: STOP_THE_RIVAL,
    PodReason.BATCHING: "The burst ends, or --batch-max-duration passes.",
    PodReason.DELAYED: "It grows older than --new-pod-scale-up-delay, or its own annotation.",
    PodReason.GATED: "Whoever set its scheduling gates removes them.",
    PodReason.DAEMON: f"Make room on its own node. {_NO_NODE_HELPS}",
    PodReason.TERMINATING: "Nothing: it is being deleted.",
    PodReason.EXPENDABLE: "Raise its priority, or lower --expendable-pods-priority-cutoff.",
    PodReason.OTHER_SCHEDULER: "Give it a scheduler that nodeherd serves.",
    PodReason.UNSUPPORTED: "Add a node for it by hand.",
}

NODE_REMEDIES = {
    NodeReason.RETIRING: "`nodeherd pause` keeps the node, if its machine has not been terminated.",
    NodeReason.UNMANAGED: "Name its group in --nodes or --node-group-auto-discovery.",
    NodeReason.BUSY: "Its pods ask for less, or --scale-down-utilization-threshold is raised.",
    NodeReason.STARTING: "It becomes Ready, or --max-node-startup-time passes.",
    NodeReason.NOT_READY: "The node recovers, or --repair-after replaces it.",
    NodeReason.SPARE_ROOM: "That CapacityBuffer shrinks, or its window closes.",
    NodeReason.MAKING_ROOM: "Those pods are evicted once they have room on a Ready node.",
    NodeReason.INTERRUPTED: "Nothing: the cloud is taking it away.",
    NodeReason.PROTECTED: "Remove that annotation.",
    NodeReason.SPARED: "The cycle ends.",
    NodeReason.TAINTED_BY_ANOTHER: "Its remover finishes. `nodeherd doctor` looks for rivals.",
    NodeReason.RECEIVES_PODS: "It is looked at again once those pods have arrived.",
    NodeReason.CONTROLLER_NOT_FOUND: f"{_SAFE}, or delete it.",
    NodeReason.MIN_REPLICAS_REACHED: "Add replicas, or lower --min-replica-count.",
    NodeReason.NOT_REPLICATED: f"{_SAFE}, or give it a controller.",
    NodeReason.LOCAL_STORAGE: f"{_SAFE}, or set --skip-nodes-with-local-storage=false.",
    NodeReason.NOT_SAFE_TO_EVICT: "The pod ends, or its annotation is removed.",
    NodeReason.SYSTEM_POD: "Give the pod a PodDisruptionBudget.",
    NodeReason.NOT_ENOUGH_PDB: "Add replicas, or loosen the PodDisruptionBudget.",
    NodeReason.OVERLAPPING_PDBS: "Let only one PodDisruptionBudget select the pod.",
    NodeReason.UNSUPPORTED_POD: "The pod ends, or is moved by hand.",
    NodeReason.NO_PLACE_TO_MOVE_PODS: "Room for that pod appears on another node.",
    NodeReason.DISABLED: "Switch it on.",
    NodeReason.PAUSED: "`nodeherd resume` lifts the pause.",
    NodeReason.LEASE_NOT_HELD: STOP_THE_RIVAL,
    NodeReason.GROUP_MINIMUM: "Lower the group's minimum size.",
    NodeReason.CLUSTER_MINIMUM: "Lower --cores-total, --memory-total or --gpu-total.",
    NodeReason.GROUP_CANNOT_SHRINK: "Mend the group. `nodeherd doctor` checks its settings.",
    NodeReason.TOO_MANY_UNREADY: "Nodes recover, or --max-total-unready-percentage is raised.",
    NodeReason.STALE_VIEW: "The watcher catches up. `nodeherd status` shows what it lacks.",
    NodeReason.DISRUPTION_BUDGET: "Other removals end, or --disruption-budget allows more.",
    NodeReason.NOT_UNNEEDED_LONG_ENOUGH: "It stays unneeded for --scale-down-unneeded-time.",
    NodeReason.COOLING_DOWN: "The --scale-down-delay-after-* flag in question runs out.",
    NodeReason.BACKED_OFF: "It is tried again by itself. `nodeherd history` shows the last try.",
    NodeReason.WAITING_ITS_TURN: "The removals ahead of it end.",
    NodeReason.AWAITING_REPLACEMENT: "The cheaper nodes become Ready.",
    NodeReason.NOT_EXAMINED: "One of the next plans looks at it.",
}


def how_to_retry(request: str) -> str:
    return f"Mend the cause, then run `nodeherd cycle retry {request}`."
