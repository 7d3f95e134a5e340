"""`nodeherd plan --add`. Every group here has nodes of 4 CPU."""

from collections import Counter

import pytest

from tests.support.manifests import (
    file_flags,
    group,
    manifest,
    node,
    plan_of,
    pod,
    run_plan,
    template,
    workload,
)

ZONE = "topology.kubernetes.io/zone"
JOB = {"spec": {"parallelism": 3, "template": template("web")}}
CLAIM = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
SCALER = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 4}


def added(plan):
    return {row["group"]: row["add"] for row in plan["scaleUp"]}


def default_class(**fields):
    marked = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    return manifest("StorageClass", "ssd", "storage.k8s.io/v1", marked, provisioner="ebs", **fields)


@pytest.mark.parametrize(
    ("manifests", "pods"),
    [
        ([workload("Deployment", "web", replicas=5)], 5),
        ([workload("Deployment", "web")], 1),
        ([workload("Deployment", "web", replicas=0)], 0),
        ([workload("ReplicaSet", "web", replicas=2), workload("Deployment", "web")], 3),
        ([workload("StatefulSet", "web", replicas=2), workload("Deployment", "web")], 3),
        ([workload("Job", "web", parallelism=5, completions=2)], 2),
        ([workload("Job", "web", suspend=True)], 0),
        ([manifest("CronJob", "web", "batch/v1", spec={"jobTemplate": JOB})], 3),
        ([pod("web", owner=""), manifest("Service", "web")], 1),
        ([pod("check", metadata={"annotations": {"helm.sh/hook": "test"}})], 0),
        (
            [
                workload("Deployment", "web"),
                manifest("HorizontalPodAutoscaler", "web", "autoscaling/v2", spec=SCALER),
            ],
            4,
        ),
    ],
)
def test_how_many_pods_a_manifest_makes(tmp_path, manifests, pods):
    plan = plan_of(*file_flags(tmp_path, [], add=manifests))
    assert [row["outcome"] for row in plan["pods"]] == ["new-node"] * pods


def test_added_pods_take_no_running_pods_place(tmp_path):
    cluster = [node("n1"), pod("web-1", "2", "n1"), pod("db-0", "2", "n1", "StatefulSet")]
    add = [workload("Deployment", "web"), workload("StatefulSet", "db", replicas=2)]
    plan = plan_of(*file_flags(tmp_path, cluster, add=add))
    assert sorted(row["pod"] for row in plan["pods"]) == ["default/db-1", "default/web-2"]
    assert added(plan) == {"general": 1}


def test_templates_get_the_clusters_and_the_charts_defaults(tmp_path):
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "3"}}]}
    add = [
        workload("Deployment", "web", template("web", containers=[{"name": "a"}]), replicas=2),
        workload("Deployment", "idle", template("idle", priorityClassName="spare")),
        manifest("PriorityClass", "spare", "scheduling.k8s.io/v1", value=-100),
    ]
    plan = plan_of(*file_flags(tmp_path, [manifest("LimitRange", "l", spec=limits)], add=add))
    assert added(plan) == {"general": 2}
    assert Counter(row["reason"] for row in plan["pods"]) == {"NeedsNewNode": 2, "Expendable": 1}


def test_a_daemon_set_takes_room_on_old_and_new_nodes(tmp_path):
    add = [workload("DaemonSet", "agent"), workload("Deployment", "web", replicas=7)]
    assert added(plan_of(*file_flags(tmp_path, [node("n1")], add=add))) == {"general": 2}


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
@pytest.mark.parametrize(
    "claiming",
    [
        workload("StatefulSet", "db", replicas=2, volumeClaimTemplates=[CLAIM]),
        workload(
            "Deployment",
            "db",
            template("db", volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": CLAIM}}]),
        ),
    ],
)
def test_claims_follow_the_default_storage_class(tmp_path, mode, claiming):
    only_b = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    groups = [
        group(zone, price=price, nodeSelector={ZONE: zone}) for zone, price in (("a", 1), ("b", 2))
    ]
    cluster = [default_class(volumeBindingMode=mode, allowedTopologies=only_b)]
    assert added(plan_of(*file_flags(tmp_path, cluster, groups, [claiming]))) == {"b": 1}


def test_claims_restrict_nothing_where_no_storage_is_known(tmp_path):
    flags = file_flags(
        tmp_path, [], add=[workload("StatefulSet", "db", volumeClaimTemplates=[CLAIM])]
    )
    assert added(plan_of(*flags)) == {"general": 1}
    assert "no StorageClasses" in run_plan(*flags).stderr


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (workload("Deployment", "web", replicas=10**9), "spec.replicas: --add is limited to"),
        (
            workload("Deployment", "web", replicas=5000, volumeClaimTemplates=[{}] * 2000),
            "spec: --add is limited to 200,000 claims",
        ),
        (workload("Deployment", "web", replicas=-1), "spec.replicas: expected"),
        (
            workload("Deployment", "web", template("web", "1 core")),
            "spec.template.spec.containers[0].resources.requests.cpu: '1 core'",
        ),
        (
            manifest("Deployment", "web", "apps/v1", spec={}),
            "spec: missing required field `template`",
        ),
    ],
)
def test_a_bad_manifest(tmp_path, bad, problem):
    result = run_plan(*file_flags(tmp_path, [], add=[bad]))
    assert result.exit_code == 2
    assert f"add.yaml: Deployment web: {problem}" in result.stderr


def custom(kind, group="example.com", **spec):
    return manifest(kind, "big", f"{group}/v1", spec=spec)


def test_a_rollout_counts_beside_a_deployment(tmp_path):
    rollout = custom("Rollout", "argoproj.io", replicas=40, template=template("big", "2"))
    flags = file_flags(tmp_path, [], add=[rollout, workload("Deployment", "web")])
    assert added(plan_of(*flags)) == {"general": 21}
    assert run_plan(*flags).stderr == ""


PODS = {"template": template("big")}
OF_ROLLOUT = SCALER | {"scaleTargetRef": {"kind": "Rollout", "name": "big"}}
UNCOUNTED = "may make pods that are not counted"


@pytest.mark.parametrize(
    ("manifests", "pods", "warning"),
    [
        ([custom("Rollout", replicas=0, **PODS)], 0, "would create no pods"),
        (
            [
                custom("Rollout", **PODS),
                manifest("HorizontalPodAutoscaler", "big", "autoscaling/v2", spec=OF_ROLLOUT),
            ],
            4,
            "",
        ),
        ([custom("StatefulSet", "apps.kruise.io", replicas=3, **PODS)], 3, ""),
        ([custom("DaemonSet", "apps.kruise.io", **PODS)], 2, ""),
        ([custom("Job", tasks=[PODS | {"replicas": 2}, PODS | {"replicas": 3}])], 5, ""),
        (
            [custom("Service", "serving.knative.dev", **PODS)],
            1,
            "one pod each: Service default/big",
        ),
        ([custom("RayCluster", head=PODS, workers=[PODS | {"replicas": 2}])], 2, UNCOUNTED),
        ([custom("Kafka", kafka={"replicas": 3})], 0, "can be: Kafka default/big."),
        ([custom("ClusterPolicy", rules=[{"pattern": {"spec": PODS}}])], 0, UNCOUNTED),
        (
            [
                pod("web"),
                custom("Ingress", "networking.k8s.io"),
                custom("ServiceMonitor", "monitoring.coreos.com"),
                manifest("Secret", "key"),
            ],
            1,
            "",
        ),
        ([pod("web"), node("n3")], 1, "Nodes in --add are left out"),
    ],
)
def test_other_kinds_are_counted_or_named(tmp_path, manifests, pods, warning):
    cluster = [node("n1"), node("n2"), pod("old", "1m")]
    flags = file_flags(tmp_path, cluster, add=manifests)
    assert len(plan_of(*flags)["pods"]) == 1 + pods
    said = run_plan(*flags).stderr
    assert warning in said if warning else said == ""


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        (PODS | {"replicas": "many"}, "spec.replicas: expected a whole number"),
        (PODS | {"replicas": 10**9}, "spec.replicas: --add is limited to"),
        (
            {"tasks": [{"replicas": 1, "template": template("big", "1 core")}]},
            "spec.tasks[0].template.spec.containers[0].resources.requests.cpu: '1 core'",
        ),
    ],
)
def test_a_bad_custom_resource(tmp_path, spec, problem):
    result = run_plan(*file_flags(tmp_path, [], add=[custom("Rollout", **spec)]))
    assert result.exit_code == 2
    assert f"add.yaml: Rollout big: {problem}" in result.stderr
