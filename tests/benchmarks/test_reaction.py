"""From creating one pod to the cloud receiving the resize, on the lab and with default flags."""

import os
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import PODS, pod_template
from tests.support.contenders import (
    AUTOSCALER,
    FASTEST_AUTOSCALER,
    KARPENTER,
    OURS,
    RECOMMENDED,
    for_each,
    milliseconds,
    running,
    share_of_a_core,
    total_megabytes,
)
from tests.support.lab_clients import aws_client
from tests.support.records import group
from tests.support.waiting import wait_for

pytestmark = pytest.mark.bench

SMALL, LARGE = 3, int(os.environ.get("LAB_NODES", "1000"))
TARGETS = {
    SMALL: "the fastest peer's; 4 times the scheduler's",
    LARGE: "a fifth of the fastest peer's",
}
PODS_A_NODE = 30
SAMPLES = 11
# New machines never arrive: the peer would count each twice until its next poll, a minute on. So
# that none has room for the next pod, each pod asks for a group of its own.
SPARE_GROUPS = [f"spare-{number}" for number in range(SAMPLES + 1)]


def start_full_lab(directory, nodes):
    groups = [group(target_size=nodes, max_size=nodes, instance_type="m5.xlarge")]
    groups += [group(name, instance_type="m5.xlarge") for name in SPARE_GROUPS]
    return Lab(directory, groups, boot_time=3600)


def fill(lab):
    """Three quarters of each node are taken. Pods are created bound, to spare the scheduler."""

    def fill_machine(machine):
        for number in range(PODS_A_NODE):
            create(lab, f"{machine.name}-{number}", "100m", nodeName=machine.name)

    machines = lab.cloud.machines()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill_machine, machines))
    query = {"fieldSelector": "status.phase=Pending", "limit": 1, "resourceVersion": "0"}
    wait_for(lambda: all(len(one.pods) == PODS_A_NODE for one in machines), "pods", timeout=900)
    wait_for(lambda: not lab.api.get(PODS, query)["items"], "their status", timeout=900)


@pytest.fixture(scope="module", params=[SMALL, LARGE], ids=["small", "large"])
def full_lab(request, tmp_path_factory):
    """The contenders share it, since a large one takes minutes to fill."""
    with start_full_lab(tmp_path_factory.mktemp("lab"), request.param) as lab:
        fill(lab)
        # The cloud and the kubelets are threads of this process, and a call must not wait its turn.
        usual = sys.getswitchinterval()
        sys.setswitchinterval(0.0002)
        yield lab
        sys.setswitchinterval(usual)


@pytest.fixture
def lab(full_lab):
    yield full_lab
    full_lab.redis.wipe()
    api = full_lab.api
    api.request("DELETE", PODS, query={"fieldSelector": "spec.nodeName="})
    status = {"fieldSelector": "metadata.name=cluster-autoscaler-status"}
    api.request("DELETE", "/api/v1/namespaces/kube-system/configmaps", query=status)
    scaling = aws_client(full_lab.env["AWS_ENDPOINT_URL"], "autoscaling")
    for name in SPARE_GROUPS:
        scaling.set_desired_capacity(AutoScalingGroupName=name, DesiredCapacity=0)


def create(lab, name, cpu, **spec):
    pod = pod_template("app", cpu, **spec)
    pod["metadata"]["name"] = name
    return lab.api.request("POST", PODS, pod)


def ask_for_node(contender, lab, name, cpu, group_name):
    """Seconds to the scheduler's verdict and to the resize."""
    query = {"fieldSelector": f"metadata.name={name}"}
    query |= {"resourceVersion": lab.api.get(PODS, query)["metadata"]["resourceVersion"]}

    def refused_at():
        with closing(lab.api.lines(PODS, query | {"watch": "true"}, 300)) as events:
            return next(time.time() for event in events if b'"Unschedulable"' in event)

    with ThreadPoolExecutor(1) as pool:
        verdict = pool.submit(refused_at)
        time.sleep(0.3)
        began = time.time()
        create(lab, name, cpu, nodeSelector={"pool": group_name})
        return verdict.result() - began, contender.next_purchase(lab, began) - began


# Karpenter comes last, since its NodeClaims stay behind on the shared lab.
@for_each(OURS, RECOMMENDED, AUTOSCALER, FASTEST_AUTOSCALER, KARPENTER)
def test_a_lone_pod(contender, lab, figure):
    nodes, dice = lab.cloud.desired("general"), random.Random(1)

    def ask(name, number, group_name):
        time.sleep(dice.uniform(1, 10 if contender is AUTOSCALER else 2))
        # Each has a size of its own, so that no earlier verdict speaks for it.
        return ask_for_node(contender, lab, f"{name}-{number}", f"{3000 + number}m", group_name)

    size = f"{nodes:,} nodes and {nodes * PODS_A_NODE:,} pods"
    with running(contender, lab) as child:
        alone = []
        for number, name in enumerate(SPARE_GROUPS):
            alone.append(ask("lone", number, name))
            lab.api.request("DELETE", f"{PODS}/lone-{number}")
        services = contender.processes(lab, child)
        figure(
            f"Memory (PSS) of all processes, {size}: {contender.name}",
            f"{total_megabytes(services):.0f} MB",
            beside=", ".join(
                f"{name} {total_megabytes({name: one}):.0f}" for name, one in services.items()
            ),
        )
        # The first warms it up.
        verdicts, resizes = zip(*alone[1:], strict=True)
        beside = f"the scheduler: {statistics.median(verdicts) * 1e3:.0f} ms"
        if contender is not AUTOSCALER:
            create(lab, "first", "3", nodeSelector={"pool": SPARE_GROUPS[0]})
            queued = [ask("queued", 100 + n, SPARE_GROUPS[0])[1] for n in range(SAMPLES)]
            beside += f"; while earlier pods still wait: {milliseconds(queued)}"
    figure(
        f"Pod to resize, {size}: {contender.name}",
        milliseconds(resizes),
        TARGETS[nodes] if contender is OURS else "",
        beside,
    )


def test_idling(tmp_path, figure):
    with start_full_lab(tmp_path, SMALL) as lab:
        fill(lab)
        with running(OURS, lab) as child:
            time.sleep(10)
            shares = share_of_a_core(OURS.processes(lab, child), 60)
    figure(
        "CPU of all services and Redis on an idle cluster",
        f"{sum(shares.values()):.1%} of a core",
        "2%",
        ", ".join(f"{name} {share:.2%}" for name, share in shares.items()),
    )
