"""What the lab itself costs."""

import time

import psutil
import pytest

from nodeherd_lab.workloads import deploy, is_ready
from tests.support.contenders import share_of_a_core
from tests.support.records import group
from tests.support.waiting import wait_for

NODES = 300
PODS = 900


def idle_cpu():
    own = psutil.Process()
    time.sleep(5)
    shares = share_of_a_core({"simulation": [own], "servers": own.children(recursive=True)}, 10)
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())


def seconds_until(condition):
    started = time.monotonic()
    wait_for(condition, condition.__name__)
    return f"{time.monotonic() - started:.1f} s"


@pytest.mark.bench
def test_hundreds_of_nodes(start_lab, figure):
    started = time.monotonic()
    lab = start_lab([group(max_size=NODES)], boot_time=2)
    figure("The lab: start-up", f"{time.monotonic() - started:.1f} s", beside=f"idle: {idle_cpu()}")

    def all_nodes_ready():
        time.sleep(0.5)
        return sum(map(is_ready, lab.api.get("/api/v1/nodes")["items"])) == NODES

    def all_pods_ready():
        deployment = lab.api.get("/apis/apps/v1/namespaces/default/deployments/web")
        return deployment["status"].get("readyReplicas") == PODS

    resize = {"AutoScalingGroupName": "general", "DesiredCapacity": NODES}
    lab.aws.call("autoscaling", "SetDesiredCapacity", resize)
    nodes = seconds_until(all_nodes_ready)
    deploy(lab.api, "web", PODS, cpu="1")
    pods = seconds_until(all_pods_ready)
    work = f"The lab: {NODES} nodes Ready, then {PODS} pods"
    figure(work, f"{nodes}, then {pods}", beside=f"idle: {idle_cpu()}")
    assert sum(len(machine.pods) for machine in lab.aws.machines()) == PODS
