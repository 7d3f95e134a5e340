"""`nodeherd plan` against a real API server, and on what the real kubectl prints of it."""

import subprocess

import pytest
import yaml

from nodeherd.model.groups import Group
from nodeherd.model.nodes import Node
from nodeherd_cli.snapshots.autoscaler import Bounds, read_bounds, with_bounds
from nodeherd_cli.snapshots.files import COLLECT_COMMAND
from nodeherd_lab.control_plane import ControlPlane
from nodeherd_lab.servers import find
from tests.support.manifests import container, listed, manifest, node, plan_of, pod, run_plan
from tests.support.published import run_nodeherd

POOL = {"eks.amazonaws.com/nodegroup": "web"}
SYSTEM = {"namespace": "kube-system"}
STATUS = {"nodeGroups": [{"name": "eks-web-1ec4", "health": {"minSize": 1, "maxSize": 3}}]}
RBAC = "rbac.authorization.k8s.io/v1"


def autoscaler():
    arguments = ["--v=4", "--expendable-pods-priority-cutoff", "5", "--max-nodes-total=$(MOST)"]
    program = container("0", command=["./cluster-autoscaler"], args=arguments)
    return pod("scaler-1", on="n1", metadata=SYSTEM, containers=[program])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two full nodes, and three pods that need one more node each."""
    with ControlPlane(tmp_path_factory.mktemp("plan"), controllers=False) as plane:
        api = plane.api
        for name in ("n1", "n2"):
            api.request(
                "POST", "/api/v1/nodes", node(name, labels=POOL, providerID=f"aws:///a/{name}")
            )
        bound = [autoscaler(), pod("web-1", "3", "n1"), pod("web-2", "3", "n2")]
        for each in [*bound, *(pod(f"web-{n}", "3") for n in (3, 4, 5))]:
            path = f"/api/v1/namespaces/{each['metadata']['namespace']}/pods"
            api.request("POST", path, each)
            if each in bound:
                api.patch(f"{path}/{each['metadata']['name']}/status", {"status": each["status"]})
        data = {"status": yaml.safe_dump(STATUS)}
        status = manifest("ConfigMap", "cluster-autoscaler-status", data=data)
        api.request("POST", "/api/v1/namespaces/kube-system/configmaps", status)
        yield plane


def kubectl(cluster, *arguments, stdin=None):
    command = [find("kubectl"), "--kubeconfig", cluster.kubeconfig, *arguments]
    command += ["--cache-dir", cluster.kubeconfig.parent / "kubectl-cache"]
    return subprocess.run(command, input=stdin, check=True, capture_output=True).stdout


def reader_of(cluster, *resources):
    """A kubeconfig that may list these, and do nothing else."""
    name = "-".join(resources)
    rule = {"apiGroups": [""], "resources": list(resources), "verbs": ["list"]}
    binding = {
        "roleRef": {"apiGroup": RBAC.partition("/")[0], "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    objects = [
        manifest("ServiceAccount", name),
        manifest("ClusterRole", name, RBAC, rules=[rule]),
        manifest("ClusterRoleBinding", name, RBAC, **binding),
    ]
    kubectl(cluster, "create", "-f", "-", stdin=yaml.safe_dump(listed(objects)).encode())
    return cluster.kubeconfig_for("default", name)


def test_policy_comes_from_the_running_autoscaler(cluster):
    flags = ["--kubeconfig", cluster.kubeconfig]
    assert {row["reason"] for row in plan_of(*flags)["pods"]} == {"Expendable"}
    said = run_plan(*flags).stderr
    assert "pod kube-system/scaler-1" in said
    assert "--expendable-pods-priority-cutoff=5" in said
    assert "Left out Cluster Autoscaler's --max-nodes-total" in said


def test_own_flags_win_and_bounds_come_from_its_status(cluster):
    flags = ["--kubeconfig", cluster.kubeconfig, "--expendable-pods-priority-cutoff=-10"]
    plan = plan_of(*flags)
    assert plan["scaleUp"] == [{"group": "web", "add": 1}]
    assert [(row["minSize"], row["maxSize"]) for row in plan["groups"]] == [(1, 3)]
    assert "status ConfigMap" in run_plan(*flags).stderr


@pytest.fixture
def beside(cluster, redis_url):
    return ["--kubeconfig", cluster.kubeconfig, "--redis-url", redis_url, "--cluster-name=lab"]


def test_groups_prices_and_policy_come_from_a_running_nodeherd(cluster, store, beside):
    listed_nodes = (one["metadata"] for one in cluster.api.get("/api/v1/nodes")["items"])
    run_nodeherd(store, {one["name"]: one["uid"] for one in listed_nodes})
    assert [row["outcome"] for row in plan_of(*beside)["pods"]] == ["unplaceable"] * 3

    plan = plan_of(*beside, "--max-nodes-total=0")
    assert plan["scaleUp"] == [{"group": "big", "add": 1}]
    assert (plan["cost"]["addedPerHour"], plan["cost"]["estimated"]) == (0.52, False)
    assert run_plan(*beside).stderr.splitlines() == [
        "Note: Groups and prices are those of the running nodeherd (cluster lab).",
        "Note: Policy is that of the running nodeherd (cluster lab), unless you set a flag "
        "yourself. It sets --max-nodes-total, --disruption-budget.",
    ]


def test_a_nodeherd_that_is_absent_foreign_or_out_of_reach_is_not_followed(store, beside):
    assert "nodeherd" not in run_plan(*beside).stderr
    run_nodeherd(store, {"n1": "of another cluster"})
    for flags, cause in (
        (beside, "has none of these nodes"),
        ([*beside, "--redis-url=redis://127.0.0.1:9"], "Redis is unavailable"),
    ):
        assert [row["group"] for row in plan_of(*flags)["groups"]] == ["web"]
        assert cause in run_plan(*flags).stderr


def test_kinds_that_may_not_be_listed(cluster):
    result = run_plan("--kubeconfig", reader_of(cluster, "nodes", "pods"))
    assert result.exit_code == 0
    assert "may not read" in result.stderr
    assert "poddisruptionbudgets" in result.stderr

    result = run_plan("--kubeconfig", reader_of(cluster, "nodes"))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "pods is forbidden" in result.stderr


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_what_kubectl_prints(cluster, tmp_path, form):
    collect = COLLECT_COMMAND.partition(" -o ")[0].split()[1:]
    plan = plan_of("-f", "-", stdin=kubectl(cluster, *collect, "-o", form))
    assert plan["scaleUp"] == [{"group": "web", "add": 3}]

    dump = ["cluster-info", "dump", "-A", "-o", form]
    assert plan_of("-f", "-", stdin=kubectl(cluster, *dump)) == plan
    kubectl(cluster, *dump, "--output-directory", tmp_path)
    assert plan_of("-f", tmp_path) == plan


def test_the_status_of_an_older_autoscaler():
    text = "Name:  web\n  Health:  Healthy (ready=1 cloudProviderTarget=1 (minSize=1, maxSize=7))"
    assert read_bounds(text) == {"web": Bounds(1, 7)}
    assert read_bounds("nodeGroups: 3") == {}


def test_the_clouds_names_are_matched_to_pools():
    nodes = {"web": "a", "web-spot": "b", "batch-long-name": "gke-c-batch-lo-1a2b-x9", "fixed": "c"}
    groups = [(Group(pool, 0, 5000), [Node(name)]) for pool, name in nodes.items()]
    bounds = {
        "eks-web-1111": Bounds(1, 2),
        "eks-web-2222": Bounds(1, 3),
        "eks-web-spot-3333": Bounds(0, 9),
        "zones/a/instanceGroups/gke-c-batch-lo-1a2b-grp": Bounds(3, 4),
        "eks-gpu-4444": Bounds(0, 1),
    }
    bounded, unmatched = with_bounds(groups, bounds)
    assert [(each.min_size, each.max_size) for each in bounded] == [(2, 5), (0, 9), (3, 4), (1, 1)]
    assert unmatched == ["eks-gpu-4444"]
