"""Groups as eksctl and Terraform make them: several zones, a moving image, and few tags."""

from nodeherd.model.keys import INSTANCE_TYPE, ZONE
from nodeherd.model.selectors import Taint
from nodeherd_lab.workloads import create_workload, events, pod_template, ready_pods, scale
from tests.support.records import group, resources
from tests.support.waiting import wait_for

ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}}
        ]
    }
}


def run(lab, app, replicas, pool, **template):
    template = pod_template(app, **{"nodeSelector": {"pool": pool}} | template)
    create_workload(lab.api, "deployments", app, replicas, template)


def wait_until_running(lab, app, replicas):
    wait_for(lambda: len(ready_pods(lab.api, app)) == replicas, f"{replicas} pods of {app}")


def told(lab, app, words):
    return any(
        event["involvedObject"]["name"].startswith(f"{app}-") and words in event["message"]
        for event in events(lab.api, "NotTriggerScaleUp")
    )


def test_a_group_over_three_zones(start_lab, start_services):
    lab = start_lab([group("wide", zones=ZONES), group("short", zones=ZONES)])
    start_services(lab, scale_down_enabled=False)

    run(lab, "db", 3, "wide", affinity=APART)
    wait_until_running(lab, "db", 3)
    assert sorted(machine.zone for machine in lab.aws.machines("wide")) == list(ZONES)
    assert lab.aws.desired("wide") == 3

    lab.datacenter.run_out_of_capacity("short", zone=ZONES[0])
    run(lab, "web", 2, "short", cpu="3")
    wait_until_running(lab, "web", 2)
    run(lab, "tied", 1, "short", nodeSelector={"pool": "short", ZONE: ZONES[0]})
    wait_for(lambda: told(lab, "tied", f"instead of {ZONES[0]}"), "the zone to be given up")
    # Two zones had a node each, so only a third machine showed that the first zone is skipped.
    assert lab.aws.desired("short") == 3


def test_groups_that_no_tag_describes(start_lab, start_services):
    lab = start_lab([group("web"), group("small", instance_type="t3.medium")])
    aws, dedicated = lab.aws, Taint("dedicated", "NoSchedule")
    aws.new_version("web", ImageId=aws.publish_image("/ami", "ami-1"))
    aws.configure_kubelet("web", taints=[dedicated])
    aws.configure_kubelet("small", allocatable=resources(cpu=2, memory="3700Mi"))
    for name in ("web", "small"):
        aws.drop_node_tags(name)
    aws.call(
        "autoscaling", "SetDesiredCapacity", {"AutoScalingGroupName": "web", "DesiredCapacity": 3}
    )
    run(lab, "web", 3, "web", cpu="3", tolerations=[{"key": "dedicated", "operator": "Exists"}])
    wait_until_running(lab, "web", 3)
    aws.publish_image("/ami", "ami-2")
    start_services(lab, scale_down_enabled=False, max_node_startup_time="10s")

    run(lab, "intolerant", 1, "web")
    wait_for(lambda: told(lab, "intolerant", "dedicated"), "the untagged taint to be named")
    scale(lab.api, "web", 4)
    wait_until_running(lab, "web", 4)
    assert [machine.image for machine in aws.machines("web")] == ["ami-1"] * 3 + ["ami-2"]

    run(lab, "large", 1, "small", memory="2560Mi", nodeSelector={INSTANCE_TYPE: "t3.medium"})
    wait_until_running(lab, "large", 1)
    assert (aws.desired("web"), aws.desired("small")) == (4, 1)
