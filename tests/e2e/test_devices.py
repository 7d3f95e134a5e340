"""DRA devices and gangs with the real scheduler, and an upgrade without the rights to read DRA."""

from contextlib import suppress

import pytest

from nodeherd.kube.kinds import KINDS
from nodeherd.kube.permissions import NEEDS
from nodeherd.model.errors import Conflict
from nodeherd.model.keys import HOSTNAME, TEMPLATES_CONFIG
from nodeherd_lab.workloads import (
    create_workload,
    deploy,
    events,
    is_ready,
    pod_template,
    ready_pods,
    scale,
)
from tests.support.accounts import NAMESPACE, create_account
from tests.support.commands import Commands
from tests.support.devices import (
    DRIVER,
    claim_template,
    device_class,
    from_template,
    resource_slice,
)
from tests.support.lab_clients import find, nodes_of
from tests.support.random_cluster import REQUIRED
from tests.support.records import group
from tests.support.services import ONE_OF_EACH
from tests.support.waiting import wait_for

pytestmark = pytest.mark.soak

TEMPLATES = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{TEMPLATES_CONFIG}"


def create(api, made):
    kind = KINDS[made["kind"]]
    api.request("POST", kind.path_in("default") if kind.namespaced else kind.path, made)


def publish_two_devices(api, node):
    """As a driver would. The slice goes with its Node."""
    about = node["metadata"]
    made = resource_slice(about["name"], 2, about["name"])
    owner = {"apiVersion": "v1", "kind": "Node", "name": about["name"], "uid": about["uid"]}
    made["metadata"]["ownerReferences"] = [owner]
    with suppress(Conflict):
        create(api, made)


def ready_nodes(lab, count):
    def found():
        ready = [node for node in nodes_of(lab.api).values() if is_ready(node)]
        return ready if len(ready) == count else None

    return wait_for(found, f"{count} Ready nodes")


def deploy_trainers(api, replicas):
    create(api, device_class())
    create(api, claim_template())
    create_workload(api, "deployments", "train", replicas, pod_template("train", **from_template()))


def test_dra_pods_grow_a_group_from_zero_and_it_shrinks_again(start_lab, start_services):
    lab = start_lab([group("gpu", target_size=1), group("plain", price=0.05)])
    publish_two_devices(lab.api, *ready_nodes(lab, 1))
    services = start_services(lab, scale_down_unneeded_time="3s", max_node_startup_time="2m")
    wait_for(lambda: DRIVER in str(find(lab.api, TEMPLATES)), "the devices to be learned")
    wait_for(lambda: not nodes_of(lab.api), "the first node to go")

    deploy_trainers(lab.api, 5)
    nodes = ready_nodes(lab, 3)
    # The nodes are Ready and have no devices yet, which must neither buy nor remove any.
    services.plan_for("grow", 2)
    services.plan_for("disrupt", 4)
    assert (lab.aws.desired("gpu"), lab.aws.desired("plain")) == (3, 0)
    for node in nodes:
        publish_two_devices(lab.api, node)
    wait_for(lambda: len(ready_pods(lab.api, "train")) == 5, "five pods to run")

    scale(lab.api, "train", 1)
    wait_for(lambda: len(nodes_of(lab.api)) == 1, "two nodes to go")
    wait_for(lambda: len(ready_pods(lab.api, "train")) == 1, "the last pod to run")
    scale(lab.api, "train", 0)
    wait_for(lambda: not nodes_of(lab.api), "the last node to go")
    assert len(lab.datacenter.machines(terminated=True)) == 4


def test_four_trios_run_on_four_nodes(start_lab, start_services):
    lab, apps = start_lab([group("general")], boot_time=4), [f"trio{n}" for n in range(4)]
    start_services(lab, scale_down_enabled=False)
    for app in apps:
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
        template = pod_template(app, "1200m", affinity={"podAffinity": {REQUIRED: [term]}})
        create_workload(lab.api, "deployments", app, 3, template)
    wait_for(lambda: all(len(ready_pods(lab.api, app)) == 3 for app in apps), "every pod to run")
    assert len(lab.datacenter.machines(terminated=True)) == 4


def test_with_the_rights_of_the_last_release_it_scales_and_doctor_names_the_rest(
    start_lab, start_services
):
    lab = start_lab([group("general")])
    create_account(lab.api, "old", [need for need in NEEDS["watcher"] if not need.without_it])
    as_before = {"KUBECONFIG": str(lab.control_plane.kubeconfig_for(NAMESPACE, "old"))}
    start_services(lab, ONE_OF_EACH[1:]).start("watcher", as_before)
    deploy_trainers(lab.api, 1)
    deploy(lab.api, "web", 5, cpu="1")
    wait_for(lambda: len(ready_pods(lab.api, "web")) == 5, "five pods to run")
    (refusal,) = wait_for(lambda: events(lab.api, "NotTriggerScaleUp"), "the DRA pod's Event")
    assert "ResourceClaimTemplate objects could be read" in refusal["message"]
    scale(lab.api, "web", 0)
    wait_for(lambda: not nodes_of(lab.api), "the nodes to go")

    # Where no service runs in a pod, doctor asks about the caller's own rights.
    findings = Commands(lab.env | as_before).json("doctor", status=1)["findings"]
    lacking = [one for one in findings if one["message"].startswith("the watcher may not")]
    assert {one["level"] for one in lacking} == {"warning"}
    for kind in (kind for kind in KINDS.values() if kind.without_it and not kind.only_with):
        loss = f"list, watch {kind.plural}.{kind.group}, so {kind.without_it}"
        assert any(one["message"].endswith(loss) for one in lacking)
