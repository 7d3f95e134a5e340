"""Surge, repair, spare room and room for a DaemonSet on the lab, with the real controllers."""

import time

import pytest

from nodeherd.kube.kinds import KINDS
from nodeherd.model.keys import AUTOSCALER, RESTART_MARKER
from nodeherd_lab.kubelet.script import HEALTHY
from nodeherd_lab.workloads import (
    create_workload,
    deploy,
    events,
    is_ready,
    pod_template,
    pods_of,
    ready_pods,
)
from tests.e2e.test_cycle import OBSERVING, images, launched, sampling
from tests.support.clouds import release_image
from tests.support.lab_clients import create_budget, create_pod, nodes_of
from tests.support.records import group
from tests.support.waiting import wait_for

pytestmark = pytest.mark.soak

LONE = ("guarded", "plain")
DEPLOYMENTS = KINDS["Deployment"].path_in("default")
BUFFERS = KINDS["CapacityBuffer"].path_in("default")


def serving(api, app):
    return [pod for pod in ready_pods(api, app) if "deletionTimestamp" not in pod["metadata"]]


def start_lone_replicas(api, **spec):
    """An old pod outlasts its successor's start by some seconds, so a fault can land between."""
    for app in LONE:
        deploy(api, app, 1, cpu="1")
        api.patch(f"{DEPLOYMENTS}/{app}", {"spec": {"minReadySeconds": 3, **spec}})
    create_budget(api, "guarded", minAvailable=1)
    wait_for(lambda: all(serving(api, app) for app in LONE), "the pods")


def wipe_in_mid_surge(api, services):
    wait_for(lambda: any(len(serving(api, app)) == 2 for app in LONE), "a successor", timeout=90)
    services.store.redis.flushall()


def fewest_serving(api):
    return sampling(lambda: min(len(serving(api, app)) for app in LONE))


def test_lone_replicas_serve_through_an_image_roll(start_lab, start_services):
    lab = start_lab([group("general", min_size=2)])
    start_lone_replicas(lab.api)
    services = start_services(lab, surge_lone_replicas=True, cycle_groups="all", **OBSERVING)
    with fewest_serving(lab.api) as samples:
        release_image(lab.cloud, "general", "ami-new")
        wipe_in_mid_surge(lab.api, services)
        wait_for(lambda: images(lab) == {"ami-new": 2}, "the roll", timeout=180)
    assert min(samples) == 1
    assert launched(lab) == 4
    metadata = lab.api.get(f"{DEPLOYMENTS}/guarded")["metadata"]
    (owner,) = (one for one in metadata["managedFields"] if RESTART_MARKER in str(one))
    assert owner["manager"] == "flux-client-side-apply"


def with_a_node_that_stays(start_lab, **spec):
    lab = start_lab([group("general", target_size=3)])
    last = f"/api/v1/nodes/{max(nodes_of(lab.api))}"
    protected = {"annotations": {AUTOSCALER + "scale-down-disabled": "true"}}
    lab.api.patch(last, {"metadata": protected, "spec": {"unschedulable": True}})
    start_lone_replicas(lab.api, **spec)
    lab.api.patch(last, {"spec": {"unschedulable": False}})
    return lab


def test_lone_replicas_serve_through_a_scale_down(start_lab, start_services):
    lab = with_a_node_that_stays(start_lab)
    with fewest_serving(lab.api) as samples:
        wipe_in_mid_surge(lab.api, start_services(lab, surge_lone_replicas=True))
        wait_for(lambda: len(nodes_of(lab.api)) == 1, "one node", timeout=120)
    assert min(samples) == 1
    assert launched(lab) == 3


def test_a_successor_that_never_serves_leaves_the_old_pod_and_its_template(
    start_lab, start_services
):
    lab = with_a_node_that_stays(start_lab, progressDeadlineSeconds=5)
    api = lab.api
    # It lets the pods run that exist, and no other be made.
    quota = {
        "metadata": {"name": "full"},
        "spec": {"limits": [{"type": "Pod", "max": {"cpu": "1m"}}]},
    }
    api.request("POST", "/api/v1/namespaces/default/limitranges", quota)
    before = {app: [pod["metadata"]["uid"] for pod in serving(api, app)] for app in LONE}
    start_services(lab, surge_lone_replicas=True)

    def given_up():
        return [one for one in events(api, "ScaleDownFailed") if "deadline" in one["message"]]

    wait_for(lambda: len(given_up()) == 2, "both drains to be undone", timeout=90)
    assert {app: [pod["metadata"]["uid"] for pod in serving(api, app)] for app in LONE} == before
    assert RESTART_MARKER not in str([one["spec"] for one in api.get(DEPLOYMENTS)["items"]])
    assert len(nodes_of(api)) == 3


def fall_silent(api, *names):
    for name in names:
        api.patch(f"/api/v1/nodes/{name}", {"metadata": {"annotations": {HEALTHY: "false"}}})
    wait_for(
        lambda: not any(is_ready(nodes_of(api)[name]) for name in names), "NotReady", timeout=90
    )


def test_a_dead_nodes_stateful_pod_runs_again(start_lab, start_services):
    lab = start_lab([group("general", target_size=3)], boot_time=5)
    api = lab.api
    create_workload(api, "statefulsets", "db", 3, pod_template("db", cpu="3"))
    create_budget(api, "db", minAvailable=3)
    wait_for(lambda: len(serving(api, "db")) == 3, "the pods")
    start_services(lab, repair_after="10s", node_delete_delay_after_taint="5s")
    dead = pods_of(api, "db")[0]["spec"]["nodeName"]
    fall_silent(api, dead)
    since = time.monotonic()

    def runs_again():
        return sum(pod["spec"]["nodeName"] != dead for pod in serving(api, "db")) == 3

    wait_for(runs_again, "its pod to run elsewhere", timeout=120)
    print(f"\nit ran again after {time.monotonic() - since:.1f} s: 10 s of wait, and 5 s of boot")
    assert [one.machine.name for one in lab.aws.terminations] == [dead]
    assert launched(lab) == 4


def test_with_half_the_nodes_dead_none_is_terminated(start_lab, start_services):
    lab = start_lab([group("general", target_size=4)])
    deploy(lab.api, "web", 4, cpu="3")
    wait_for(lambda: len(serving(lab.api, "web")) == 4, "the pods")
    fall_silent(lab.api, *sorted(nodes_of(lab.api))[:2])
    services = start_services(lab, repair_after="1s")
    wait_for(lambda: len(events(lab.api, "NotRepaired")) == 2, "an Event for each")
    services.plan_for("disrupt", seconds=3)
    assert "over a fifth" in events(lab.api, "NotRepaired")[0]["message"]
    assert lab.aws.terminations == []


def test_a_burst_that_fits_a_buffer_waits_for_no_machine(start_lab, start_services):
    lab = start_lab([group("general", target_size=0)], boot_time=8)
    api = lab.api
    template = {"metadata": {"name": "burst"}, "template": pod_template("burst", cpu="2")}
    api.request("POST", KINDS["PodTemplate"].path_in("default"), template)
    for name in ("burst", "missing"):
        spec = {"podTemplateRef": {"name": name}, "replicas": 4}
        kind = {"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer"}
        api.request("POST", BUFFERS, kind | {"metadata": {"name": name}, "spec": spec})
    flags = {
        "capacity_buffer_controller_enabled": True,
        "capacity_buffer_pod_injection_enabled": True,
    }
    services = start_services(lab, **flags)
    wait_for(lambda: sum(map(is_ready, nodes_of(api).values())) == 2, "the spare nodes")
    services.plan_for("disrupt", seconds=3)
    spare = set(nodes_of(api))
    assert api.get("/api/v1/pods")["items"] == []

    deploy(api, "burst", 4, cpu="2")
    wait_for(lambda: len(serving(api, "burst")) == 4, "the burst")
    assert {pod["spec"]["nodeName"] for pod in pods_of(api, "burst")} == spare
    wait_for(lambda: sum(map(is_ready, nodes_of(api).values())) == 4, "the room to be refilled")
    assert (launched(lab), lab.aws.terminations) == (4, [])
    good, bad = (one["status"] for one in api.get(BUFFERS)["items"])
    assert (good["replicas"], {one["status"] for one in good["conditions"]}) == (4, {"True"})
    assert {one["status"] for one in bad["conditions"]} == {"False"}
    (event,) = events(api, "NotReadyForProvisioning")
    assert event["involvedObject"]["name"] == "missing"


def test_a_new_daemon_set_gets_room_on_full_nodes(start_lab, start_services):
    lab = start_lab([group("general", target_size=2)])
    api = lab.api
    deploy(api, "web", 7, cpu="1")
    create_pod(api, "bare", cpu="1")
    wait_for(lambda: len(serving(api, "web") + serving(api, "bare")) == 8, "the pods")
    start_services(lab, make_room_for_daemonsets=True, scale_down_enabled=False)
    create_workload(api, "daemonsets", "agent", None, pod_template("agent", cpu="500m"))

    def all_run():
        return (len(serving(api, "agent")), len(serving(api, "web"))) == (3, 7)

    wait_for(all_run, "every pod to run", timeout=90)
    assert len(events(api, "MakingRoom")) == 2
    assert (launched(lab), len(serving(api, "bare"))) == (3, 1)
