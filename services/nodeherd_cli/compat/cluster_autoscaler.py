"""Cluster Autoscaler's flags, of every release up to 1.36, that are not settings of ours."""

from nodeherd_cli.compat.rules import EMPTY, OFF, ON, Fixed, Ignored, Renamed, Rule

_FIXED_LIKENESS = "the tolerances for similar groups are fixed; see --balancing-label"

RULES: tuple[Rule, ...] = (
    Renamed("logging-format=", "log-format"),
    Renamed("max-empty-bulk-delete=", "max-scale-down-parallelism"),
    Renamed("scale-down-delay=", "scale-down-delay-after-add"),
    Renamed("scale-down-trial-interval=", "scale-down-delay-after-failure"),
    Renamed("unregistered-node-removal-time=", "max-node-provision-time"),
    Fixed(
        "async-node-groups node-autoprovisioning-enabled",
        OFF,
        "groups are never created or deleted",
    ),
    Fixed("capacity-quotas-enabled", OFF, "CapacityQuotas are not read; see --cores-total"),
    Fixed("configmap=", EMPTY, "groups come from --nodes and --node-group-auto-discovery"),
    Fixed(
        "drain-priority-config=",
        EMPTY,
        "pods are not drained in order of priority; see --max-graceful-termination-sec",
    ),
    Fixed("enable-proactive-scaleup", OFF, "nodes are added only for pods that exist"),
    Fixed("enable-provisioning-requests", OFF, "ProvisioningRequests are not read"),
    Fixed(
        "feature-gates= scheduler-config-file=",
        EMPTY,
        "the scheduler's default rules are the only ones simulated",
    ),
    Fixed("force-delete-failed-nodes", OFF, "failed launches are cancelled only to the minimum"),
    Fixed("kubernetes=", EMPTY, "the API server comes from --kubeconfig or the service account"),
    Fixed(
        "leader-elect-resource-name= lease-resource-name=",
        ("cluster-autoscaler",),
        "no Lease of another name is held or looked for",
    ),
    Fixed(
        "max-allocatable-difference-ratio= max-free-difference-ratio=", ("0.05",), _FIXED_LIKENESS
    ),
    Fixed("memory-difference-ratio=", ("0.015",), _FIXED_LIKENESS),
    Fixed("scale-up-from-zero", ON, "a cluster with no ready node is always grown"),
    Fixed("verify-unschedulable-pods", ON, "a pod that fits an existing node never buys one"),
    Ignored(
        "v= vmodule= logtostderr alsologtostderr stderrthreshold= alsologtostderrthreshold= "
        "legacy-stderr-threshold-behavior add-dir-header one-output skip-headers skip-log-headers "
        "log-backtrace-at= log-dir= log-file= log-file-max-size= log-flush-frequency= "
        "log-json-info-buffer-size= log-json-split-stream "
        "log-text-info-buffer-size= log-text-split-stream",
        "logs go to standard error, as --log-level and --log-format say",
    ),
    Ignored(
        "leader-elect leader-elect-lease-duration= leader-elect-renew-deadline= "
        "leader-elect-retry-period= leader-elect-resource-lock= leader-elect-resource-namespace=",
        "the leading watcher always holds a Lease of 15s in --namespace",
    ),
    Ignored(
        "kube-api-content-type= kube-client-burst= kube-client-qps= user-agent=",
        "the Kubernetes client speaks JSON as nodeherd, and backs off when the server asks",
    ),
    Ignored(
        "max-failing-time= max-inactivity= max-startup-time=",
        "/health-check fails after 10m without progress",
    ),
    Ignored(
        "estimator= fastpath-binpacking-enabled max-binpacking-time= "
        "max-nodegroup-binpacking-duration= filter-out-schedulable-pods-uses-packing "
        "parallel-scale-up salvo-scale-up salvo-scale-up-budget= "
        "scaleup-simulation-for-skipped-node-groups-enabled",
        "one plan packs all pending pods over all groups, within a budget of work",
    ),
    Ignored(
        "scale-down-candidates-pool-min-count= scale-down-candidates-pool-ratio= "
        "scale-down-non-empty-candidates-count= scale-down-simulation-timeout= "
        "max-bulk-soft-taint-time=",
        "scale-down has a budget of work, and goes on in the next plan",
    ),
    Ignored(
        "cluster-snapshot-parallelism= predicate-parallelism= frequent-loops-enabled",
        "plans follow events, and check all nodes at once",
    ),
    Ignored(
        "parallel-drain node-deletion-batcher-interval=",
        "each node is retired by itself, as many at once as --max-drain-parallelism and "
        "--max-scale-down-parallelism allow",
    ),
    Ignored(
        "dynamic-node-delete-delay-after-taint-enabled",
        "a drain always waits for a plan that has seen the taint",
    ),
    Ignored("node-deletion-candidate-ttl=", "a taint is never taken as time spent unneeded"),
    Ignored("bypassed-scheduler-names=", "a pod buys a node once the scheduler has refused it"),
    Ignored("enable-csi-node-aware-scheduling", "volume attach limits are always checked"),
    Ignored(
        "enable-dynamic-resource-allocation",
        "resource claims are simulated wherever they can be read",
    ),
    Ignored("force-ds", "a new node is always planned with all its DaemonSets"),
    Ignored("scale-from-unschedulable", "a new node is never planned as cordoned"),
    Ignored("node-info-cache-expire-time=", "learned templates are kept in a ConfigMap"),
    Ignored("record-duplicated-events", "each Event is written once for each cause"),
    Ignored(
        "debugging-snapshot-enabled profiling max-node-skip-eval-time-tracker-enabled "
        "node-removal-latency-tracking-enabled",
        "there is no such endpoint or metric; see nodeherd why and nodeherd history",
    ),
    Ignored("emit-per-nodegroup-metrics", "the metrics of each group are always served"),
    Ignored("aws-use-static-instance-list", "instance types are always read from EC2"),
    Ignored(
        "bulk-mig-instances-listing-enabled gce-concurrent-refreshes= "
        "gce-mig-instances-min-refresh-wait-time=",
        "groups are read every --scan-interval",
    ),
    Ignored(
        "capacity-buffer-pod-dry-run-enabled check-capacity-batch-processing "
        "check-capacity-processor-instance= check-capacity-provisioning-request-batch-timebox= "
        "check-capacity-provisioning-request-max-batch-size= "
        "provisioning-request-initial-backoff-time= provisioning-request-max-backoff-cache-size= "
        "provisioning-request-max-backoff-time= pod-injection-limit= "
        "max-autoprovisioned-node-group-count= grpc-expander-cert= grpc-expander-url= "
        "gce-expander-ephemeral-storage-support clusterapi-cloud-config-authoritative "
        "cloud-provider-gce-l7lb-src-cidrs= cloud-provider-gce-lb-src-cidrs=",
        "it tunes a feature that nodeherd does not have",
    ),
)
