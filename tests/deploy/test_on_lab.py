"""The chart on a lab. Its pods are only simulated there, so their commands are started here."""

import json
import re
from contextlib import ExitStack

import pytest

from nodeherd.kube.api import KubeApi
from nodeherd.kube.own_objects import find_redis
from nodeherd.model.errors import Forbidden
from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import deploy, events, is_ready, ready_pods, scale
from tests.support.chart import (
    CHART,
    EXAMPLES,
    FLOWER,
    JANITOR,
    NAMESPACE,
    ToolFailed,
    helm,
    pod_templates,
    run_tool,
    secret_values,
)
from tests.support.clouds import release_image
from tests.support.cycling import create_node_group, requests_of
from tests.support.deployed import Pods, status_of
from tests.support.records import group
from tests.support.resque import add_worker, job, queued
from tests.support.services import QUICK

HOME = f"/api/v1/namespaces/{NAMESPACE}"
AWS_DENIALS = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
EVERY_OPTION = {
    "avoidSpot": "required",
    "image": {"pullSecrets": ["registry"]},
    "redis": {"tlsSecret": "ca"},
    "chatops": {
        "enabled": True,
        "existingSecret": "slack",
        "envFrom": [{"secretRef": {"name": "a"}}],
    },
    "janitor": JANITOR | {"podNamespace": "default"},
    "flower": FLOWER,
    "actuator": {
        "env": {"GOOGLE_APPLICATION_CREDENTIALS": "/keys/key.json"},
        "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
    },
    "expanderPriorities": "10:\n  - .*\n",
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
    "podLabels": {"team": "platform"},
    "podAnnotations": {"prometheus.io/port": "8085"},
    "networkPolicy": {"redisFrom": [{"podSelector": {}}], "flowerFrom": [{"podSelector": {}}]},
    "monitoring": {"dashboard": True},
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    groups = [group("general", min_size=1, max_size=2)]
    with Lab(tmp_path_factory.mktemp("lab"), groups, boot_time=1.0) as lab:
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        metadata = {"name": NAMESPACE, "labels": labels}
        lab.api.request("POST", "/api/v1/namespaces", {"metadata": metadata})
        yield lab


def try_to_apply(lab, example, values=None):
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"]
    manifests = helm("template --set crds.createMissing=false", example, values)
    return run_tool("kubectl", "create", *flags, kubeconfig=lab.kubeconfig, stdin=manifests)


def installed(lab):
    paths = {
        "Secret": f"{HOME}/secrets",
        "Deployment": f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments",
    }
    ours = {"labelSelector": "app.kubernetes.io/name=nodeherd"}
    return [
        each | {"kind": kind}
        for kind, path in paths.items()
        for each in lab.api.get(path, ours)["items"]
    ]


@pytest.fixture
def install(lab):
    def install(example, **values):
        helm("upgrade --install", example, values, lab.kubeconfig)
        return installed(lab)

    yield install
    run_tool("helm", "uninstall", "nodeherd", "-n", NAMESPACE, kubeconfig=lab.kubeconfig)


def denials(lab):
    """The API server's own count of the requests that RBAC did not allow."""
    metrics = lab.api.request("GET", "/metrics").decode()
    counts = re.findall(r'^authorization_attempts_total{result="(.*)"} (\d+)', metrics, re.M)
    return sum(int(count) for result, count in counts if result != "allowed")


@pytest.fixture
def start_pods(lab, install, tmp_path):
    """Installs an example for the lab's groups, and allows each service only its IAM actions."""
    actions = []
    # The actuator has the watcher's policy too.
    for service in ("watcher", "actuator"):
        policy = json.loads((CHART / "iam" / f"aws-{service}.json").read_text())
        actions += [action for each in policy["Statement"] for action in each["Action"]]
        lab.aws.faults.allow_only(actions, key=service)
    quick = QUICK | {"check_interval": "1s", "wait_interval": "500ms", "sweep_interval": "1s"}
    for_lab = {
        "autoDiscovery": [lab.env["NODEHERD_NODE_GROUP_AUTO_DISCOVERY"]],
        "extraArgs": {name.replace("_", "-"): value for name, value in quick.items()},
    }
    with ExitStack() as stack:
        yield lambda example, **values: Pods(
            lab, install(example, **for_lab, **values), stack, tmp_path
        )
    lab.api.request("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases")


@pytest.mark.parametrize(
    ("example", "values"), [*((name, {}) for name in EXAMPLES), ("aws", EVERY_OPTION)]
)
def test_a_restricted_namespace_accepts_it(lab, example, values):
    assert "deployment.apps/nodeherd-" in try_to_apply(lab, example, values)


def test_that_namespace_refuses_what_is_not_restricted(lab):
    host = {"volumes": [{"name": "host", "hostPath": {"path": "/tmp"}}]}
    with pytest.raises(ToolFailed, match="would violate PodSecurity"):
        try_to_apply(lab, "gce", {"planner": host})


def test_an_upgrade_keeps_the_passwords_and_restarts_nothing(lab, install):
    before, after = install("gce"), install("gce", watcher={"replicas": 3})
    passwords = secret_values(before)
    assert secret_values(after) == passwords
    assert pod_templates(after) == pod_templates(before)
    found = find_redis(lab.api, "")
    assert (found.cluster_name, found.password()) == (
        "prod",
        passwords["nodeherd-redis", "password"],
    )


def nodes(lab):
    return lab.api.get("/api/v1/nodes")["items"]


def sweep(lab, pods):
    add_worker(lab.redis.client, "gone", job(1), silent=400)
    pods.wait_until(lambda: queued(lab.redis.client) == [job(1)], "a sweep")
    lab.redis.wipe()


def test_a_dry_run_decides_with_no_right_to_act(lab, start_pods):
    denied = denials(lab)
    pods = start_pods("dry-run", flower={"enabled": False})
    deploy(lab.api, "trial", 2, cpu="3")
    pods.wait_until_ready()
    pods.wait_until(lambda: re.search("would .*general", pods.log_of("actuator")), "a decision")
    assert (denials(lab), lab.aws.desired("general")) == (denied, 1)
    scale(lab.api, "trial", 0)


@pytest.mark.soak
@pytest.mark.parametrize("example", ["janitor-only", "single-pod"])
def test_the_smaller_installations_work(lab, start_pods, example):
    denied = denials(lab)
    janitor = {"enabled": True, "resqueUrls": [lab.redis_url], "podSelector": ""}
    pods = start_pods(example, janitor=janitor, nodeGroups=[])
    pods.wait_until_ready()
    sweep(lab, pods)
    assert denials(lab) == denied


def test_the_whole_story_needs_no_more_than_each_services_own_rights(lab, start_pods):
    denied = denials(lab)
    janitor = JANITOR | {"resqueUrls": [lab.redis_url], "podSelector": "app=web"}
    one = {"replicas": 1}
    pods = start_pods("aws", janitor=janitor, flower=FLOWER, watcher=one, planner=one)
    pods.wait_until_ready()
    login = pods.secrets["nodeherd-flower", "login"]
    assert [status_of(pods.flower_port, "/", given) for given in (None, login)] == [401, 200]

    def own_pods_run():
        own = lab.api.get(f"{HOME}/pods")["items"]
        return len(own) == sum(map(is_ready, own)) == 7

    def cycles():
        return [request.get("status", {}).get("phase") for request in requests_of(lab.api)]

    pods.wait_until(own_pods_run, "the chart's pods")
    deploy(lab.api, "web", 2, cpu="3")
    pods.wait_until(lambda: len(ready_pods(lab.api, "web")) == len(nodes(lab)) == 2, "a scale-up")
    pods.wait_until(lambda: events(lab.api, "TriggeredScaleUp"), "its Event")
    sweep(lab, pods)

    # The group is at its maximum, so nodes are detached. They hold nodeherd's own pods.
    create_node_group(lab.api, concurrency=2, settings={"labelsToRemove": ["app"]})
    release_image(lab.cloud, "general", "ami-2")
    pods.wait_until(lambda: cycles() == ["Successful"], "a cycle")
    assert [machine.image for machine in lab.datacenter.machines()] == ["ami-2"] * 2
    assert lab.aws.calls_to("DetachInstances")

    scale(lab.api, "web", 0)
    pods.wait_until(lambda: len(nodes(lab)) == 1 and own_pods_run(), "a scale-down")
    assert lab.api.get(f"{HOME}/configmaps/cluster-autoscaler-status")["data"]["status"]
    assert [each.pods for each in lab.datacenter.terminations if each.pods] == []
    assert [call.operation for call in lab.aws.calls if call.error in AWS_DENIALS] == []
    assert denials(lab) == denied

    # The count is one that a denial moves.
    planner = KubeApi(str(lab.control_plane.kubeconfig_for(NAMESPACE, "nodeherd-planner")))
    with pytest.raises(Forbidden):
        planner.get("/api/v1/nodes")
    assert denials(lab) == denied + 1
