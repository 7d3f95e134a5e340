"""nodeherd in Cluster Autoscaler's place: its arguments, its IAM policy, its Lease, its status."""

import yaml

from nodeherd.kube.scaling_lease import OUR_PREFIX
from nodeherd.model.keys import AUTOSCALER
from nodeherd_lab.workloads import deploy, events, ready_pods, scale
from tests.support.clouds import AUTOSCALER_ACTIONS
from tests.support.lab_clients import find, nodes_of
from tests.support.records import group
from tests.support.rivals import hold_lease, lease_holder
from tests.support.waiting import wait_for

# What its Helm chart renders for `autoDiscovery.clusterName=lab`.
CHART_ARGUMENTS = (
    "--cloud-provider=aws --namespace=kube-system --node-group-auto-discovery="
    "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/lab "
    "--logtostderr=true --stderrthreshold=info --v=4"
)
STATUS = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"


def test_it_waits_for_the_lease_then_scales_with_its_arguments_and_policy(
    start_lab, start_services
):
    lab = start_lab([group("general", cpu=4, price=None, max_size=9)])
    lab.aws.faults.allow_only(AUTOSCALER_ACTIONS)
    hold_lease(lab.api, "kube-system", "cluster-autoscaler-7d9f", seconds=3600)
    hold_lease(lab.api, "default", "scales-nothing", seconds=3600)
    deploy(lab.api, "web", 4, cpu="1500m")
    services = start_services(lab, [])
    ignored = "default/cluster-autoscaler"
    no_discovery = {"NODEHERD_NODE_GROUP_AUTO_DISCOVERY": ""}
    for service in ("watcher", "planner", "actuator"):
        services.start(f"{service} {CHART_ARGUMENTS}", env=no_discovery, ignore_lease=ignored)

    refusals = wait_for(lambda: events(lab.api, "NotTriggerScaleUp"), "the pods to be told")
    assert "cluster-autoscaler-7d9f holds the Lease" in refusals[0]["message"]
    assert (lab.aws.desired("general"), find(lab.api, STATUS)) == (0, None)

    hold_lease(lab.api, "kube-system", "")
    wait_for(lambda: len(ready_pods(lab.api, "web")) == 4, "the pods to run")
    assert lab.aws.desired("general") == 2
    assert lease_holder(lab.api).startswith(OUR_PREFIX)

    scale(lab.api, "web", 0)
    wait_for(lambda: not nodes_of(lab.api), "the nodes to go")
    assert lab.aws.desired("general") == 0
    assert [(each.chosen_by, each.pods) for each in lab.aws.terminations] == [("caller", ())] * 2

    wait_for(lambda: len(events(lab.api, "ScaleDownEmpty")) == 2, "the Events")
    status = lab.api.get(STATUS)
    (grown,) = events(lab.api, "ScaledUpGroup")
    assert grown["involvedObject"]["uid"] == status["metadata"]["uid"]
    document = yaml.safe_load(status["data"]["status"])
    assert status["metadata"]["annotations"][AUTOSCALER + "last-updated"] == document["time"]
    assert [(g["name"], g["health"]["maxSize"]) for g in document["nodeGroups"]] == [("general", 9)]

    assert len(services.logged("not scaling")) == 1
    assert len(services.logged("--v has no effect")) == 3
    assert not [line for line in services.logs() if line["level"] == "error"]
