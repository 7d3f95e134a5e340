"""Cycling on the lab, with every service a real process."""

import json
import os
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from nodeherd.kube.cycling.kinds import REQUESTS, STATUSES
from nodeherd.model.cycling import CYCLOPS, Phase
from nodeherd.model.cycling_actions import SCALE_DOWN_DISABLED
from nodeherd.model.keys import DELAY_DELETION, RETIRING_TAINT
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_lab.datacenter import Chooser
from nodeherd_lab.workloads import (
    create_workload,
    deploy,
    events,
    is_ready,
    pod_template,
    pods_of,
    ready_pods,
    scale,
)
from tests.support.clouds import release_image
from tests.support.cycling import (
    create_node_group,
    create_request,
    ended,
    requests_of,
    status_of,
)
from tests.support.endpoints import serve_endpoints
from tests.support.lab_clients import create_budget, nodes_of
from tests.support.records import group
from tests.support.waiting import wait_for

OBSERVING = {"check_interval": "1s", "wait_interval": "500ms"}


def taints_of(node):
    return [taint["key"] for taint in node["spec"].get("taints", ())]


def images(lab):
    return Counter(machine.image for machine in lab.datacenter.machines())


def launched(lab):
    return len(lab.datacenter.machines(terminated=True))


def assert_no_pod_was_killed(lab):
    endings = lab.datacenter.terminations
    assert [(one.chosen_by, list(one.pods)) for one in endings] == [(Chooser.CALLER, [])] * len(
        endings
    )


@contextmanager
def sampling(look):
    samples, stop = [], threading.Event()

    def sample():
        while not stop.wait(0.15):
            samples.append(look())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def test_a_new_image_replaces_six_nodes_while_the_group_scales_up_and_down(
    start_lab, start_services
):
    lab = start_lab([group("general", min_size=6)])
    api = lab.api
    deploy(api, "web", 12, cpu="1900m")
    create_budget(api, "web", maxUnavailable=2)
    create_node_group(api, concurrency=2)
    wait_for(lambda: len(ready_pods(api, "web")) == 12, "the pods to run")
    # The last node's machine waits for this annotation to go, and so the request stays open.
    last, hold = "/api/v1/nodes/general-6", DELAY_DELETION + "test"
    api.patch(last, {"metadata": {"annotations": {hold: "true", SCALE_DOWN_DISABLED: "true"}}})
    services = start_services(lab, node_deletion_delay_timeout="10m", **OBSERVING)

    def scaled_down():
        return [line for line in services.logged("removed general-") if name not in line["event"]]

    def look():
        nodes = nodes_of(api).values()
        serving = sum(is_ready(node) and RETIRING_TAINT not in taints_of(node) for node in nodes)
        cycled = sum(CYCLOPS + "terminate" in node["metadata"]["labels"] for node in nodes)
        web = [pod for pod in ready_pods(api, "web") if "deletionTimestamp" not in pod["metadata"]]
        return serving, cycled, len(web)

    with sampling(look) as samples:
        release_image(lab.cloud, "general", "ami-new")
        (request,) = wait_for(lambda: requests_of(api), "the observer's request")
        name = request["metadata"]["name"]
        wait_for(lambda: status_of(api, name).get("numNodesCycled"), "the first node to go")
        deploy(api, "burst", 2, cpu="4")
        wait_for(lambda: len(ready_pods(api, "burst")) == 2, "the burst to run")
        wait_for(lambda: events(api, "TriggeredScaleUp"), "a scale-up")
        scale(api, "burst", 0)
        wait_for(scaled_down, "a scale-down")
        assert not Phase(status_of(api, name)["phase"]).is_final
        api.patch(last, {"metadata": {"annotations": {hold: None}}})
        assert ended(api, name)["phase"] == "Successful"
        wait_for(lambda: len(nodes_of(api)) == lab.aws.desired("general") == 6, "the first size")

    serving, cycled, web = zip(*samples, strict=True)
    assert (min(serving), max(cycled)) == (6, 2)
    assert min(web) >= 10
    assert images(lab) == {"ami-new": 6}
    assert launched(lab) <= 6 + 6 + 2
    assert not lab.aws.calls_to("DetachInstances")
    assert_no_pod_was_killed(lab)
    assert len(requests_of(api)) == 1
    assert "general now launches" in request["metadata"]["annotations"]["reason"]


def test_a_request_succeeds_though_each_phase_loses_its_actuator_and_redis(
    start_lab, start_services
):
    lab = start_lab([group("general", min_size=2)])
    deploy(lab.api, "web", 4, cpu="1900m")
    services = start_services(lab, scale_down_enabled=False)
    release_image(lab.cloud, "general", "ami-new")
    create_request(lab.api, "both", concurrency=2)

    seen = []
    # A phase may pass in milliseconds, so it is watched for and not polled.
    for phase in phases_of(lab.api):
        if phase not in seen and not phase.is_final:
            seen.append(phase)
            services.running("actuator").kill()
            lab.redis.wipe()
            services.start("actuator")

    assert status_of(lab.api, "both")["phase"] == "Successful"
    assert seen == list(Phase)[:6]
    assert (launched(lab), images(lab), lab.aws.desired("general")) == (4, {"ami-new": 2}, 2)
    assert_no_pod_was_killed(lab)


def phases_of(api):
    query = {"watch": "true", "resourceVersion": "0", "timeoutSeconds": 240}
    for line in api.lines(REQUESTS.path, query, read_timeout=120):
        yield (phase := Phase(json.loads(line)["object"].get("status", {}).get("phase", "")))
        if phase.is_final:
            return


def test_cyclops_style_manifests_run_their_checks_wait_and_remove_labels(start_lab, start_services):
    lab = start_lab([group("general", target_size=1, max_size=1)])
    api = lab.api
    template = pod_template("job", annotations={CYCLOPS + "do-not-disrupt": "true"})
    template["metadata"]["labels"]["app.kubernetes.io/serving"] = "yes"
    template["metadata"]["annotations"]["lab.nodeherd/stop-after"] = "2s"
    create_workload(api, "deployments", "job", 1, template)
    (pod,) = wait_for(lambda: ready_pods(api, "job"), "the pod to run")
    pod_path = f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}"
    (old,) = lab.datacenter.machines()
    start_services(lab)

    with serve_endpoints(
        {"/ready": (200, "Ready"), "/drain": (202, ""), "/idle": (200, "")}
    ) as web:
        at = f"http://{{{{ .NodeIP }}}}:{web.port}"
        create_request(api, "wrong", selector={"matchLabels": {"pool": "none"}})
        wrong = ended(api, "wrong")
        assert (wrong["phase"], wrong["message"][:14]) == ("Failed", "spec.selector:")
        create_request(
            api,
            "careful",
            concurrency=0,
            settings={"method": "Wait", "labelsToRemove": ["app.kubernetes.io/serving"]},
            healthChecks=[{"endpoint": f"{at}/ready", "regexMatch": "^Re", "waitPeriod": "1m"}],
            preTerminationChecks=[
                {
                    "triggerEndpoint": f"{at}/drain",
                    "validStatusCodes": [202],
                    "healthCheck": {"endpoint": f"{at}/idle", "waitPeriod": "1m"},
                }
            ],
        )
        waiting = f"waiting for pod default/{pod['metadata']['name']}"
        wait_for(lambda: waiting in status_of(api, "careful").get("message", ""), "the Wait")
        (child,) = api.get(STATUSES.path)["items"]
        assert child["metadata"]["name"] == f"careful-{old.name}"
        assert child["status"]["phase"] == "WaitingPods"
        assert "app.kubernetes.io/serving" in api.get(pod_path)["metadata"]["labels"]

        api.patch(pod_path, {"metadata": {"annotations": {CYCLOPS + "do-not-disrupt": None}}})
        wait_for(lambda: "deletionTimestamp" in api.get(pod_path)["metadata"], "the eviction")
        assert "app.kubernetes.io/serving" not in api.get(pod_path)["metadata"]["labels"]
        assert ended(api, "careful")["phase"] == "Successful"

    assert web.calls == ["GET /ready", "GET /ready", "POST /drain", "GET /idle"]
    assert len(lab.aws.calls_to("DetachInstances")) == 1
    assert [ending.machine for ending in lab.datacenter.terminations] == [old]
    assert (launched(lab), lab.aws.desired("general")) == (2, 1)
    assert api.get(STATUSES.path)["items"] == []
    careful = next(one for one in requests_of(api) if one["metadata"]["name"] == "careful")
    assert careful["spec"]["cycleSettings"]["concurrency"] == 1
    assert not careful["metadata"].get("finalizers")


@pytest.mark.soak
def test_the_command_names_the_budget_that_blocks_and_cancels_and_retries(
    start_lab, start_services
):
    lab = start_lab([group("general", min_size=1)])
    deploy(lab.api, "db", 1, cpu="1")
    create_budget(lab.api, "db", maxUnavailable=0)
    create_node_group(lab.api)
    start_services(lab, scale_down_enabled=False)

    def cycle(*words):
        env = os.environ | lab.env
        return subprocess.Popen([*NODEHERD, "cycle", *words], env=env, stdout=PIPE, text=True)

    with cycle("general", "--name", "fix", "--wait") as waiting:
        assert any("PodDisruptionBudget default/db to let pod" in line for line in waiting.stdout)
        with cycle("cancel", "fix-general", "--wait") as cancelling:
            assert "cancelled by" in cancelling.stdout.read()
        assert (cancelling.returncode, waiting.wait()) == (0, 1)
    (node,) = wait_for(
        lambda: [n for n in nodes_of(lab.api).values() if not taints_of(n)], "the marks to go"
    )
    assert (node["metadata"]["name"], lab.aws.desired("general")) == ("general-1", 1)

    lab.api.request("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets/db")
    with cycle("retry", "fix-general", "--wait") as retrying:
        assert "1/1  Successful" in retrying.stdout.read()
    assert retrying.returncode == 0
    wait_for(lambda: len(requests_of(lab.api)) == 1, "the failed request to be deleted")


@pytest.mark.soak
def test_a_new_daemon_set_revision_cycles_a_group_on_compute_engine(start_lab, start_services):
    lab = start_lab([group("general", min_size=2)], cloud="gce")
    path = "/apis/apps/v1/namespaces/default/daemonsets/agent"
    create_workload(lab.api, "daemonsets", "agent", None, pod_template("agent"))
    lab.api.patch(path, {"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}})
    wait_for(lambda: len(ready_pods(lab.api, "agent")) == 2, "the agents to run")
    create_node_group(lab.api)
    create_node_group(lab.api, "typo")
    start_services(lab, namespaces="default", **OBSERVING)
    (event,) = wait_for(lambda: events(lab.api, "NotCycled"), "the first round")
    assert event["involvedObject"]["name"] == "typo"
    assert not requests_of(lab.api)

    lab.api.patch(path, {"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}})
    (request,) = wait_for(lambda: requests_of(lab.api), "the observer's request")
    assert "DaemonSet default/agent" in request["metadata"]["annotations"]["reason"]
    assert ended(lab.api, request["metadata"]["name"])["phase"] == "Successful"
    assert (launched(lab), lab.cloud.desired("general")) == (4, 2)
    running = [pod for pod in pods_of(lab.api, "agent") if is_ready(pod)]
    assert {pod["metadata"]["annotations"]["version"] for pod in running} == {"2"}


@pytest.mark.soak
def test_scaling_works_quietly_with_no_crds(start_lab, start_services):
    lab = start_lab([group("general")])
    lab.api.request("DELETE", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    services = start_services(lab)
    deploy(lab.api, "web", 1, cpu="1")
    wait_for(lambda: ready_pods(lab.api, "web"), "the pod to run")
    assert [line for line in services.logs() if line["level"] != "info"] == []
