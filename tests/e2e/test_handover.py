import json

import msgspec
import pytest
from click.testing import CliRunner

from nodeherd.kube.cluster import KubeCluster, NodeEdit
from nodeherd.kube.cycling.kinds import STATUSES
from nodeherd.kube.scaling_lease import OUR_PREFIX
from nodeherd.model.cycling import CYCLOPS, TERMINATE_LABEL
from nodeherd.model.cycling_actions import SCALE_DOWN_DISABLED_MARKER
from nodeherd.model.keys import (
    PAUSES_CONFIG,
    PROTECTED_INSTANCES_CONFIG,
    RETIREMENT_MARK,
    RETIRING_TAINT,
)
from nodeherd.model.pauses import HANDED_OVER, HANDING_OVER
from nodeherd.model.retirement import Cause, Retire, RetirementMark
from nodeherd.model.selectors import Taint
from nodeherd.runtime.processes import stop_all
from nodeherd_cli.main import main
from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import create_workload, pod_template, pods_of, ready_pods
from tests.support.cycling import create_request, requests_of, status_of
from tests.support.lab_clients import nodes_of
from tests.support.records import group
from tests.support.rivals import lease_holder
from tests.support.waiting import wait_for

GROUPS = [
    group("drained", min_size=1, target_size=2),
    group("cycled", min_size=1),
    group("detached", min_size=1),
    group("ending"),
]
SERVICES = ("watcher", "planner --scope=disrupt", "actuator")
OURS = ("nodeherd", "cyclops", "ClusterAutoscaler", "scale-down-disabled")


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), GROUPS, boot_time=0.5) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    resumed = dict.fromkeys((HANDED_OVER, HANDING_OVER))
    KubeCluster(shared_lab.api, "kube-system").set_config(PAUSES_CONFIG, resumed)
    return shared_lab


def handover(lab, *flags, status=0):
    done = CliRunner().invoke(main, ["handover", *flags], env=lab.env, catch_exceptions=False)
    print(done.output)
    assert done.exit_code == status
    return json.loads(done.stdout) if "json" in flags else done.output


def marks(lab):
    found = []
    for each in (*nodes_of(lab.api).values(), *requests_of(lab.api)):
        meta, spec = each["metadata"], each["spec"]
        keys = [*meta.get("labels", ()), *meta.get("annotations", ()), *meta.get("finalizers", ())]
        keys += [taint["key"] for taint in spec.get("taints", ())]
        found += [key for key in keys if any(word in key for word in OURS)]
        found += ["cordon"] * spec.get("unschedulable", False)
    found += [each["kind"] for each in lab.api.get(STATUSES.path)["items"]]
    return found + ["protection" for each in instances(lab) if each["ProtectedFromScaleIn"]]


def instances(lab, *names):
    reply = lab.aws.call(
        "autoscaling", "DescribeAutoScalingGroups", {"AutoScalingGroupNames": names}
    )
    return [each for found in reply["AutoScalingGroups"] for each in found["Instances"]]


def run_pod(lab, name, annotations, **spec):
    create_workload(
        lab.api, "deployments", name, 1, pod_template(name, "1", "0", annotations, **spec)
    )
    wait_for(lambda: ready_pods(lab.api, name), f"pod {name}")


def begin_a_cycle_that_waits(lab, name):
    run_pod(lab, name, {CYCLOPS + "do-not-disrupt": "true"}, nodeSelector={"pool": name})
    create_request(lab.api, name, name, settings={"method": "Wait"})


def test_in_the_middle_of_a_drain_and_of_a_cycle(lab, start_services):
    slow = {"lab.nodeherd/stop-after": "never"}
    for name in ("slow-1", "slow-2"):
        spec = {"nodeSelector": {"pool": "drained"}, "terminationGracePeriodSeconds": 600}
        run_pod(lab, name, slow, **spec)
    begin_a_cycle_that_waits(lab, "cycled")
    before = sorted(nodes_of(lab.api))
    start_services(lab, SERVICES)

    def is_being_evicted():
        pods = [*pods_of(lab.api, "slow-1"), *pods_of(lab.api, "slow-2")]
        return any("deletionTimestamp" in pod["metadata"] for pod in pods)

    wait_for(lambda: is_being_evicted() and TERMINATE_LABEL in marks(lab), "both to be half-way")
    assert marks(lab).count("cordon") == 2
    assert lease_holder(lab.api).startswith(OUR_PREFIX)

    assert "running in kube-system" in handover(lab, "--namespace=default", status=2)
    result = handover(lab, "-o", "json")
    assert (result["complete"], result["leaseReleased"], result["left"]) == (True, True, [])
    assert "request kube-system/cycled" in [item["object"] for item in result["done"]]
    assert (marks(lab), sorted(nodes_of(lab.api))) == ([], before)
    assert status_of(lab.api, "cycled")["phase"] == "Failed"
    assert [each.pods for each in lab.aws.terminations if each.machine.group == "cycled"] == [()]
    wait_for(lambda: lease_holder(lab.api) == "", "the Lease to be free")

    assert handover(lab, "-o", "json")["done"] == []
    assert (marks(lab), lease_holder(lab.api)) == ([], "")


def test_from_the_marks_alone_once_the_services_and_redis_are_gone(lab, start_services):
    size = {"AutoScalingGroupName": "ending", "DesiredCapacity": 1}
    lab.aws.call("autoscaling", "SetDesiredCapacity", size)
    begin_a_cycle_that_waits(lab, "detached")
    (old,) = lab.aws.machines("detached")
    services = start_services(lab, SERVICES, scaling="false")
    wait_for(
        lambda: {TERMINATE_LABEL, SCALE_DOWN_DISABLED_MARKER} <= set(marks(lab)),
        "the cycle's drain",
    )
    stop_all(services.children, grace=5)
    lab.redis.kill()
    leave_past_undoing(lab, *lab.aws.machines("ending"))
    shield(lab, lab.aws.machines("cycled")[0])

    try:
        unaided = handover(
            lab, "--node-group-auto-discovery=asg:tag=none", "--timeout=3s", status=1
        )
        assert "LEFT" in unaided
        assert old.name in unaided.partition("LEFT")[2]
        result = handover(lab, "-o", "json")
    finally:
        lab.redis.start()
    assert result["complete"]
    assert "Redis" in result["notes"][0]
    assert marks(lab) == []
    assert old.id in [each["InstanceId"] for each in instances(lab, "detached")]
    assert status_of(lab.api, "detached")["phase"] == "Failed"
    assert (lab.aws.desired("ending"), lab.aws.machines("ending")) == (0, [])


def leave_past_undoing(lab, machine):
    """As an actuator does that dies just before it terminates the machine."""
    cluster = KubeCluster(lab.api, "kube-system")
    live = cluster.node(machine.name)
    retire = Retire(
        machine.name, live.node.uid, machine.provider_id, machine.group, Cause.EMPTY, ""
    )
    mark = msgspec.json.encode(RetirementMark(1, "lost", retire, 0, True, terminating=True))
    taint = Taint(RETIRING_TAINT, "NoSchedule")
    cluster.edit_node(live, NodeEdit(taint, annotations={RETIREMENT_MARK: mark.decode()}))


def shield(lab, machine):
    """As one does that dies while it cancels failed launches."""
    noted = {machine.group: json.dumps([machine.provider_id])}
    KubeCluster(lab.api, "kube-system").set_config(PROTECTED_INSTANCES_CONFIG, noted)
    protection = {"InstanceIds": [machine.id], "ProtectedFromScaleIn": True}
    lab.aws.call(
        "autoscaling",
        "SetInstanceProtection",
        {"AutoScalingGroupName": machine.group, **protection},
    )
