"""What the lab itself costs. docs/lab.md holds the figures."""

import os
import time

import psutil
import pytest

from nodeherd_lab.workloads import deploy, is_ready
from tests.support.records import group
from tests.support.waiting import wait_for

NODES = 300
PODS = 900


def idle_cpu(seconds=10):
    """Per cent of one core, for this process and for the servers."""
    own = psutil.Process()
    kinds = {"simulation": [own], "servers": own.children(recursive=True)}

    def used():
        return {name: sum(sum(p.cpu_times()[:2]) for p in each) for name, each in kinds.items()}

    before = used()
    time.sleep(seconds)
    return {name: round(100 * (cpu - before[name]) / seconds, 1) for name, cpu in used().items()}


def timed(what, work):
    started = time.monotonic()
    result = work()
    print(f"{what}: {time.monotonic() - started:.1f} s at load {os.getloadavg()[0]:.1f}")
    return result


@pytest.mark.bench
def test_hundreds_of_nodes(start_lab):
    lab = timed("start-up", lambda: start_lab([group(max_size=NODES)], boot_time=2))
    time.sleep(5)
    print("idle, no nodes:", idle_cpu())

    def all_nodes_ready():
        time.sleep(0.5)
        return sum(map(is_ready, lab.api.get("/api/v1/nodes")["items"])) == NODES

    def all_pods_ready():
        deployment = lab.api.get("/apis/apps/v1/namespaces/default/deployments/web")
        return deployment["status"].get("readyReplicas") == PODS

    resize = {"AutoScalingGroupName": "general", "DesiredCapacity": NODES}
    lab.aws.call("autoscaling", "SetDesiredCapacity", resize)
    timed(f"{NODES} nodes Ready", lambda: wait_for(all_nodes_ready, "the nodes"))
    deploy(lab.api, "web", PODS, cpu="1")
    timed(f"{PODS} pods Ready", lambda: wait_for(all_pods_ready, "the pods"))
    time.sleep(5)
    print(f"idle, {NODES} nodes:", idle_cpu())
    assert sum(len(machine.pods) for machine in lab.aws.machines()) == PODS
