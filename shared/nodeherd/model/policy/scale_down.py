"""Which nodes go, and when."""

from typing import Annotated

from nodeherd.model.setting import Section, duration, setting


class ScaleDownPolicy(Section, frozen=True):
    """Removing nodes"""

    scale_down_enabled: Annotated[bool, setting("Remove nodes that are not needed.")] = True
    scale_down_utilization_threshold: Annotated[
        float,
        setting("A node may go if pods request at most this share of it.", ge=0, le=1),
    ] = 0.5
    scale_down_gpu_utilization_threshold: Annotated[
        float, setting("The same for a node with GPUs, where only GPUs count.", ge=0, le=1)
    ] = 0.5
    ignore_daemonsets_utilization: Annotated[
        bool, setting("Leave DaemonSet pods out of a node's utilization.")
    ] = False
    ignore_mirror_pods_utilization: Annotated[
        bool, setting("Leave static pods out of a node's utilization.")
    ] = False

    scale_down_unneeded_time: Annotated[
        float, duration("How long a node must be unneeded before it goes.")
    ] = 600.0
    scale_down_unready_enabled: Annotated[
        bool, setting("Remove nodes that are unready and not needed.")
    ] = True
    scale_down_unready_time: Annotated[
        float, duration("How long an unready node must be unneeded before it goes.")
    ] = 1200.0
    scale_down_delay_after_add: Annotated[
        float, duration("How long removals wait after a scale-up.")
    ] = 600.0
    scale_down_delay_after_delete: Annotated[
        float, duration("How long removals wait after a removal.")
    ] = 0.0
    scale_down_delay_after_failure: Annotated[
        float, duration("How long removals wait after one that failed or was undone.")
    ] = 180.0
    scale_down_delay_type_local: Annotated[
        bool, setting("Apply those three delays only to the group concerned.")
    ] = False
    unremovable_node_recheck_timeout: Annotated[
        float, duration("The longest wait before a node that could not go is looked at again.")
    ] = 300.0

    skip_nodes_with_local_storage: Annotated[
        bool, setting("Keep a node whose pods have a hostPath or an emptyDir on disk.")
    ] = True
    skip_nodes_with_system_pods: Annotated[
        bool, setting("Keep a node with kube-system pods that no PodDisruptionBudget covers.")
    ] = True
    blocking_system_pod_distruption_timeout: Annotated[
        float,
        duration(
            "The age at which such a kube-system pod stops keeping its node.",
            aliases=("blocking-system-pod-disruption-timeout",),
        ),
    ] = 3600.0
    skip_nodes_with_custom_controller_pods: Annotated[
        bool, setting("Keep a node whose pods belong to a controller that is not built in.")
    ] = True
    min_replica_count: Annotated[
        int, setting("Keep a node with a pod whose ReplicaSet has fewer replicas than this.", ge=0)
    ] = 0

    max_scale_down_parallelism: Annotated[
        int, setting("Most nodes being removed at once, empty or not.", ge=1)
    ] = 10
    max_drain_parallelism: Annotated[
        int, setting("Most nodes being drained for removal at once.", ge=1)
    ] = 1
    max_bulk_soft_taint_count: Annotated[
        int, setting("Most PreferNoSchedule taints changed at once. 0 sets none.", ge=0)
    ] = 10
    force_delete_unregistered_nodes: Annotated[
        bool, setting("Terminate instances that never became a Node even at a group's minimum.")
    ] = False

    replace_with_cheaper: Annotated[bool, setting("Buy cheaper nodes to retire dearer ones.")] = (
        False
    )
    replace_min_saving: Annotated[
        float,
        setting("The share of the old nodes' price that a replacement must save.", gt=0, le=1),
    ] = 0.1
    replace_cost_per_pod: Annotated[
        float, setting("What a replacement must save besides, per hour, for each pod moved.", ge=0)
    ] = 0.001
    set_pod_deletion_cost: Annotated[
        bool, setting("Annotate pods, so that shrinking ReplicaSets empty whole nodes.")
    ] = False
