"""Where no mechanism keeps a promise: the harm is done, and then the cluster recovers."""

import signal

import pytest

from nodeherd_lab.datacenter import Chooser
from nodeherd_lab.workloads import PODS, create_workload, pod_template, pods_of, ready_pods
from tests.faults import promises
from tests.faults.activities import CALLS, PEAK, Activity, Moment, call_held
from tests.faults.rig import GROUP, PATIENCE
from tests.support.lab_clients import nodes_of
from tests.support.waiting import wait_for, wait_until_none

pytestmark = pytest.mark.soak


@pytest.fixture
def cluster(rig):
    rig.arrange()
    return Activity(rig)


def wait_for_harm(aws, earlier):
    """The first termination under a pod, after so many `earlier` ones."""
    return wait_for(
        lambda: next((ending for ending in aws.terminations[earlier:] if ending.pods), None),
        "a machine to end under a pod",
        PATIENCE,
    )


def test_an_actuator_frozen_between_its_last_check_and_a_resize(rig, cluster):
    cluster.rest_at(big=1, small=0)
    earlier = len(rig.aws.terminations)
    (frozen,) = rig.serving("actuator")
    # To the cloud, a call that waits at its door is one that has not been sent yet.
    with call_held(rig.aws, CALLS[Moment.RESIZE], lambda: cluster.scale(big=2)):
        frozen.process.send_signal(signal.SIGSTOP)
        stand_in = rig.start("actuator")
        cluster.scale(big=PEAK)
        wait_until_none(cluster.unsettled, PATIENCE)
    frozen.process.send_signal(signal.SIGCONT)

    assert wait_for_harm(rig.aws, earlier).chosen_by is Chooser.CLOUD
    wait_until_none(cluster.unsettled, PATIENCE)
    assert len(rig.aws.terminations) == earlier + 1
    rig.retire(stand_in)


def test_a_person_raises_a_group_just_before_our_own_resize(rig, cluster):
    cluster.rest_at(big=1, small=0)
    earlier = len(rig.aws.terminations)
    with call_held(rig.aws, CALLS[Moment.RESIZE], lambda: cluster.scale(big=2)):
        size = {"AutoScalingGroupName": GROUP, "DesiredCapacity": PEAK}
        rig.aws.call("autoscaling", "UpdateAutoScalingGroup", size)
        cluster.scale(big=PEAK)
        wait_for(lambda: len(ready_pods(rig.api, "big")) == PEAK, "the pods to run", PATIENCE)

    assert wait_for_harm(rig.aws, earlier).chosen_by is Chooser.CLOUD
    wait_until_none(cluster.unsettled, PATIENCE)
    assert len(rig.aws.terminations) == earlier + 1


def test_a_slow_binding_that_lands_after_the_last_list_of_pods(rig, cluster):
    api, path = rig.api, "/apis/apps/v1/namespaces/default/replicasets/slow"
    cluster.rest_at(big=2, small=0)
    earlier = len(rig.aws.terminations)
    # We play the scheduler of its first pod.
    create_workload(api, "replicasets", "slow", 1, pod_template("slow", schedulerName="slow"))
    (pod,) = wait_for(lambda: pods_of(api, "slow"), "the pod")
    api.patch(path, {"spec": {"template": {"spec": {"schedulerName": None}}}})
    name = pod["metadata"]["name"]

    with call_held(rig.aws, CALLS[Moment.TERMINATE], lambda: cluster.scale(big=1)):
        (node,) = (name for name, node in nodes_of(api).items() if "unschedulable" in node["spec"])
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        api.request("POST", f"{PODS}/{name}/binding", binding)
        wait_for(lambda: ready_pods(api, "slow"), "the pod to run")

    assert wait_for_harm(rig.aws, earlier).pods == (f"default/{name}",)
    cluster.replicas["slow"] = 1
    wait_until_none(cluster.unsettled, PATIENCE)
    api.request("DELETE", path)


def test_aws_rebalances_a_groups_zones(rig, cluster):
    cluster.rest_at(big=PEAK, small=0)
    earlier = len(rig.aws.terminations)
    with rig.aws.rebalancing(GROUP) as newcomer:
        wait_for(lambda: newcomer.name in nodes_of(rig.api), "the new machine to join")

    assert wait_for_harm(rig.aws, earlier).chosen_by is Chooser.CLOUD
    wait_until_none(cluster.unsettled, PATIENCE)
    assert len(list(promises.pods_killed(rig.aws.terminations[earlier:]))) == 1


def test_no_node_is_left_for_nodeherd_itself(rig, cluster):
    def update(group, **sizes):
        rig.aws.call(
            "autoscaling", "UpdateAutoScalingGroup", {"AutoScalingGroupName": group} | sizes
        )

    cluster.rest_at(big=PEAK, small=0)
    # The services and their Redis end with the nodes that they ran on.
    rig.stop_services()
    rig.lab.redis.restart()
    for group in (GROUP, "huge"):
        update(group, MinSize=0, DesiredCapacity=0)
    wait_for(lambda: not nodes_of(rig.api), "every node to go")
    wait_until_none(lambda: promises.unfinished(rig.api, {"big": 0, "huge": 0}), PATIENCE)

    # One node is all the help that it takes.
    update(GROUP, MinSize=1)
    wait_for(lambda: ready_pods(rig.api, "big"), "a node to take pods", PATIENCE)
    rig.arrange()
    wait_until_none(cluster.unsettled, PATIENCE)
