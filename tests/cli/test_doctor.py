import time
from datetime import UTC, datetime

import pytest

from nodeherd.kube.permissions import NEEDS
from nodeherd.model.plans import Scope
from nodeherd.model.records import Records
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.store.events import EventWriter
from nodeherd.store.verdicts import Overview, Verdicts, publish_verdicts
from nodeherd_lab import cloud_server
from nodeherd_lab.aws.endpoint import AwsEndpoint
from nodeherd_lab.workloads import pod_template
from tests.support.accounts import NAMESPACE, create_account
from tests.support.commands import Commands
from tests.support.records import group

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


@pytest.fixture
def create(control_plane):
    made = []

    def create(path, name, spec, **metadata):
        document = {"metadata": {"name": name, **metadata}, "spec": spec}
        control_plane.api.request("POST", path, document)
        made.append(f"{path}/{name}")

    yield create
    for path in made:
        control_plane.api.request("DELETE", path, {"gracePeriodSeconds": 0})


@pytest.fixture
def doctor(control_plane, redis_url):
    def doctor(check, *flags, status):
        env = {"KUBECONFIG": str(control_plane.kubeconfig), "NODEHERD_REDIS_URL": redis_url}
        env["NODEHERD_NAMESPACE"] = "kube-system"
        findings = Commands(env | doctor.env).json("doctor", *flags, status=status)["findings"]
        assert all(finding["fix"] for finding in findings if finding["level"] != "ok")
        return [(f["level"], f["message"], f["fix"]) for f in findings if f["check"] == check]

    doctor.env = {}
    return doctor


@pytest.fixture
def aws(doctor):
    groups = [group("zonal"), group("wide", zones=("eu-west-1a", "eu-west-1b"))]
    endpoint = AwsEndpoint(groups, time.time, 0)
    with cloud_server.serve(endpoint) as url:
        doctor.env = {"AWS_ENDPOINT_URL": url}
        yield endpoint.model


def test_a_missing_permission_is_named_with_its_account(doctor, control_plane, create):
    needs = [need for need in NEEDS["actuator"] if need.resource != "pods/eviction"]
    create_account(control_plane.api, "half", needs)
    labels = {"app.kubernetes.io/name": "nodeherd", "app.kubernetes.io/component": "actuator"}
    create(PODS, "actuator", pod_template("x", serviceAccountName="half")["spec"], labels=labels)
    assert doctor("rbac", status=1) == [
        (
            "problem",
            "the actuator may not create pods/eviction",
            "Grant that to ServiceAccount kube-system/half in a ClusterRole.",
        )
    ]
    assert [level for level, *_ in doctor("rbac", "--dry-run", status=0)] == ["ok"]


def test_a_right_that_only_a_setting_needs_is_asked_for_once_that_is_on(
    doctor, control_plane, create, store
):
    create_account(
        control_plane.api, "plain", [one for one in NEEDS["actuator"] if not one.only_with]
    )
    labels = {"app.kubernetes.io/name": "nodeherd", "app.kubernetes.io/component": "actuator"}
    create(PODS, "actuator", pod_template("x", serviceAccountName="plain")["spec"], labels=labels)
    assert [level for level, *_ in doctor("rbac", "--cluster-name=lab", status=0)] == ["ok"]
    overview = Overview(time.time(), flags=("surge-lone-replicas",))
    publish_verdicts(store, Scope.DISRUPT, overview, Verdicts(time.time()))
    assert [found[:2] for found in doctor("rbac", "--cluster-name=lab", status=0)] == [
        (
            "warning",
            "the actuator may not get, patch deployments.apps, so no successor starts first",
        )
    ]


def test_spot_groups_need_a_handler_that_taints(doctor, create):
    with cloud_server.serve(AwsEndpoint([group("spot", spot=True)], time.time, 0)) as url:
        doctor.env = {"AWS_ENDPOINT_URL": url}
        assert "is not installed" in doctor("spot", "--nodes=0:3:spot", status=0)[0][1]
        for name, level in (("false", "warning"), ("true", "ok")):
            template = pod_template("aws-node-termination-handler")
            template["spec"]["containers"][0]["env"] = [{"name": "TAINT_NODE", "value": name}]
            selector = {"matchLabels": template["metadata"]["labels"]}
            create(DEPLOYMENTS, name, {"selector": selector, "template": template})
            assert doctor("spot", "--nodes=0:3:spot", status=0)[0][0] == level


def test_a_held_lease_is_no_problem_once_the_flag_or_the_watcher_ignores_it(doctor, create, store):
    create(LEASES, "cluster-autoscaler", {"holderIdentity": "gke-1", "leaseDurationSeconds": 600})
    lease = "default/cluster-autoscaler"
    ((_, _, fix),) = doctor("rivals", status=1)
    assert f"--ignore-lease={lease}" in fix
    ignored = [("ok", f"gke-1 holds the Lease {lease}, which --ignore-lease names", "")]
    assert doctor("rivals", f"--ignore-lease={lease}", status=0) == ignored

    EventWriter(store).start_epoch(Records([ScalingLease(ignored=(lease,))]), time.time())
    assert doctor("rivals", "--cluster-name=lab", status=0) == ignored


@pytest.mark.parametrize("lease", ["kube-system", "kube-system/other", "/cluster-autoscaler"])
def test_a_lease_that_could_never_match_is_refused(lease):
    said = Commands({}).text("doctor", f"--ignore-lease={lease}", status=2)
    assert "such as kube-system/cluster-autoscaler" in said


def test_rivals_are_found_unless_a_dry_run_expects_them(doctor, create):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    held = {"holderIdentity": "ca-0", "leaseDurationSeconds": 600, "renewTime": now}
    create(LEASES, "cluster-autoscaler", held)
    for name, replicas in (("cyclops", 1), ("karpenter", 0)):
        selector = {"matchLabels": {"app": name}}
        spec = {"replicas": replicas, "selector": selector, "template": pod_template(name)}
        create(DEPLOYMENTS, name, spec)
    assert [found[:2] for found in doctor("rivals", status=1)] == [
        ("problem", "ca-0 holds the Lease default/cluster-autoscaler"),
        ("warning", "Cyclops runs as Deployment default/cyclops"),
    ]
    assert {level for level, *_ in doctor("rivals", "--dry-run", status=0)} == {"ok"}


def test_group_settings_and_a_mistyped_name(doctor, aws):
    missing, rebalancing = doctor("groups", "--nodes=0:3:zonal,0:3:wide,0:3:wied", status=1)
    assert missing[:2] == ("problem", "wied: --nodes names a group that does not exist")
    assert rebalancing[2].endswith("-name wide --scaling-processes AZRebalance")


def test_a_cloud_that_denies_reads(doctor, aws):
    aws.faults.allow_only(["ec2:*"])
    (problem,) = (f for f in doctor("cloud", "--nodes=0:3:zonal", status=1) if f[0] == "problem")
    assert "DescribeAutoScalingGroups" in problem[1]


def test_a_redis_that_evicts_or_is_down_hides_no_other_check(doctor, start_redis):
    server = start_redis("--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
    doctor.env = {"NODEHERD_REDIS_URL": server.url}
    assert doctor("redis", status=1)[0][2] == "Set maxmemory-policy to noeviction."
    server.kill()
    assert "Redis is unavailable" in doctor("redis", status=1)[0][1]
    assert [level for level, *_ in doctor("rbac", status=1)] == ["ok"] * 3


def test_redis_is_not_blamed_for_a_missing_kubeconfig(doctor, tmp_path):
    doctor.env = {"KUBECONFIG": str(tmp_path / "absent"), "NODEHERD_REDIS_URL": ""}
    assert "--kubeconfig" in doctor("redis", status=1)[0][2]
