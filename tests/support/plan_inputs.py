"""One small input of each sort for `nodeherd plan`, with about every field that is read."""

from tests.support.manifests import (
    LONG_AGO,
    NOW,
    container,
    group,
    listed,
    manifest,
    node,
    pod,
    template,
    workload,
)

ZONE, HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
_TAINT = {"key": "dedicated", "value": "shop", "effect": "NoSchedule"}
_WEB = {"matchLabels": {"app": "web"}}
_IN_ZONE = {
    "nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]
}
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}

_CHOOSY = {
    "containers": [container("3", ports=[{"containerPort": 80, "hostPort": 80}])],
    "initContainers": [container("100m", "proxy", restartPolicy="Always")],
    "priorityClassName": "high",
    "runtimeClassName": "sandbox",
    "nodeSelector": {"pool": "general"},
    "tolerations": [_TAINT | {"operator": "Equal"}],
    "affinity": {
        "nodeAffinity": {_REQUIRED: _IN_ZONE},
        "podAffinity": {_REQUIRED: [{"topologyKey": ZONE, "labelSelector": _WEB}]},
        "podAntiAffinity": {
            _REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": _WEB, "namespaceSelector": {}}]
        },
    },
    "topologySpreadConstraints": [
        {"topologyKey": ZONE, "maxSkew": 1, "minDomains": 1, "labelSelector": _WEB}
    ],
}
_MARKED = {
    "annotations": {f"{_AUTOSCALER}safe-to-evict": "true", "karpenter.sh/do-not-disrupt": "1h"}
}
_RESIZED = {"name": "app", "resources": {"requests": {"cpu": "1"}}}
_DISKS = [
    {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    {"name": "old", "awsElasticBlockStore": {"volumeID": "vol-2"}},
    {"name": "scratch", "emptyDir": {"medium": "Memory"}},
]
_LABELS = {"pool": "general", ZONE: "a"}
_PRIORITY = manifest("PriorityClass", "high", "scheduling.k8s.io/v1", value=9, globalDefault=False)

CLUSTER = listed(
    [
        node("n1", labels=_LABELS),
        node("n2", labels=_LABELS, providerID="aws:///a/i-2"),
        node("n3", labels=_LABELS, taints=[_TAINT], unschedulable=True),
        pod("web-1", "2100m", "n1"),
        pod(
            "web-2",
            on="n2",
            metadata=_MARKED,
            status={"startTime": LONG_AGO, "containerStatuses": [_RESIZED]},
            volumes=_DISKS,
        ),
        pod(
            "agent-1",
            "100m",
            "n3",
            "DaemonSet",
            {"deletionTimestamp": NOW},
            terminationGracePeriodSeconds=30,
        ),
        pod("shop-1", status={"nominatedNodeName": "n3"}, **_CHOOSY),
        pod("batch-1", "3500m", priority=0, overhead={"memory": "1Gi"}),
        workload("DaemonSet", "agent", template("agent", "100m")),
        manifest("ReplicaSet", "web", "apps/v1", spec={"replicas": 2}),
        manifest(
            "PodDisruptionBudget", "web", "policy/v1", spec={"selector": _WEB, "minAvailable": 1}
        ),
        manifest("PersistentVolumeClaim", "data", spec=_CLAIM | {"volumeName": "disk"}),
        manifest(
            "PersistentVolume",
            "disk",
            spec={
                "capacity": {"storage": "1Gi"},
                "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"},
                "nodeAffinity": {"required": _IN_ZONE},
                "claimRef": {"name": "data", "namespace": "default"},
            },
        ),
        manifest(
            "StorageClass",
            "fast",
            "storage.k8s.io/v1",
            {"creationTimestamp": LONG_AGO},
            provisioner="ebs.csi.aws.com",
            volumeBindingMode="WaitForFirstConsumer",
        ),
        manifest(
            "CSINode",
            "n1",
            "storage.k8s.io/v1",
            spec={"drivers": [{"name": "ebs.csi.aws.com", "allocatable": {"count": 25}}]},
        ),
        manifest(
            "LimitRange",
            "usual",
            spec={"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]},
        ),
        manifest("RuntimeClass", "sandbox", "node.k8s.io/v1", overhead={"podFixed": {"cpu": "1m"}}),
        manifest("Namespace", "default"),
        _PRIORITY,
    ]
)

GROUPS = {
    "groups": [
        group(targetSize=3),
        group(
            "large",
            price=0.3,
            template={
                "allocatable": {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": 1},
                "capacity": {"cpu": "8"},
                "labels": {ZONE: "a"},
                "taints": [_TAINT],
            },
        ),
    ]
}

_OWN_CLAIM = {"metadata": {"name": "data"}, "spec": _CLAIM | {"storageClassName": "fast"}}
_EPHEMERAL = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": _OWN_CLAIM}}
_SCALER = {"scaleTargetRef": {"kind": "Deployment", "name": "api"}, "minReplicas": 2}
_JOB = {"template": template("report", volumes=[_EPHEMERAL]), "parallelism": 2, "completions": 3}

ADDED = listed(
    [
        workload("Deployment", "api", template("api", **_CHOOSY), replicas=1),
        workload("StatefulSet", "db", ordinals={"start": 1}, volumeClaimTemplates=[_OWN_CLAIM]),
        workload("DaemonSet", "logs", template("logs", "10m", hostNetwork=True)),
        manifest("CronJob", "report", "batch/v1", spec={"jobTemplate": {"spec": _JOB}}),
        manifest("HorizontalPodAutoscaler", "api", "autoscaling/v2", spec=_SCALER),
        manifest("Pod", "test", metadata={"annotations": {"helm.sh/hook": "test"}}, spec={}),
        manifest(
            "Rollout",
            "canary",
            "argoproj.io/v1alpha1",
            spec={"replicas": 1, "template": template("canary")},
        ),
        manifest("PersistentVolumeClaim", "shared", spec=_CLAIM),
        _PRIORITY,
    ]
)

SETTINGS = {
    "scale-down-utilization-threshold": 0.6,
    "scale-down-unneeded-time": "10m",
    "max-nodes-total": 100,
    "cores-total": "0:1000",
    "memory-total": "0:4000",
    "gpu-total": ["nvidia-l4:0:8"],
    "expander": "least-waste",
    "replace-with-cheaper": True,
}
