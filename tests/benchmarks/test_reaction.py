"""From creating one pod to the cloud receiving the resize, on the lab and with default flags."""

import os
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from nodeherd_lab.workloads import PODS, pod_template
from tests.support.contenders import (
    DEFAULT_PEER,
    OURS,
    describe_memory,
    milliseconds,
    next_resize,
    processes_of,
    running,
    share_of_a_core,
    with_peers,
)
from tests.support.records import group
from tests.support.waiting import wait_for

pytestmark = pytest.mark.bench

LARGE = int(os.environ.get("LAB_NODES", "1000"))
PODS_A_NODE = 30
SAMPLES = 11


def full_lab(start_lab, nodes):
    """Three quarters of each node are taken. Pods are created bound, to spare the scheduler."""
    general = group(target_size=nodes, max_size=nodes + 100, instance_type="m5.xlarge")
    # New machines never arrive. The peer would count each twice until its next poll, a minute on.
    # So that none has room for the next pod, each lone pod asks for a group of its own.
    spare = [group(f"spare-{n}", instance_type="m5.xlarge") for n in range(SAMPLES + 1)]
    lab = start_lab([general, *spare], boot_time=3600)

    def fill(machine):
        for number in range(PODS_A_NODE):
            _create(lab, f"{machine.name}-{number}", "100m", nodeName=machine.name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, lab.cloud.machines()))
    machines = lab.cloud.machines()
    wait_for(lambda: all(len(one.pods) == PODS_A_NODE for one in machines), "pods", timeout=900)
    return lab


def _create(lab, name, cpu, **spec):
    pod = pod_template("app", cpu, **spec)
    pod["metadata"]["name"] = name
    return lab.api.request("POST", PODS, pod)


def ask_for_node(lab, name, cpu, group_name):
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
        _create(lab, name, cpu, nodeSelector={"pool": group_name})
        return verdict.result() - began, next_resize(lab.cloud, began) - began


@pytest.mark.parametrize(
    ("nodes", "target"),
    [
        pytest.param(3, "the fastest peer's; 4 times the scheduler's", id="small"),
        pytest.param(LARGE, "a fifth of the fastest peer's", id="large"),
    ],
)
@pytest.mark.parametrize(**with_peers(OURS))
def test_a_lone_pod(nodes, target, contender, start_lab, figure):
    lab, dice = full_lab(start_lab, nodes), random.Random(1)

    def ask(name, number, pool):
        time.sleep(dice.uniform(0.3, 10 if contender is DEFAULT_PEER else 1))
        # Each has a size of its own, so that no earlier verdict speaks for it.
        return ask_for_node(lab, f"{name}-{number}", f"{3000 + number}m", pool)

    with running(contender, lab) as child:
        alone = []
        for number in range(SAMPLES + 1):
            alone.append(ask("lone", number, f"spare-{number}"))
            lab.api.request("DELETE", f"{PODS}/lone-{number}")
        queued = [ask("queued", number, "general") for number in range(SAMPLES + 1)]
        memory = describe_memory(processes_of(child))
    # The first warms it up.
    verdicts, resizes = zip(*alone[1:], strict=True)
    figure(
        f"Pod to resize, {nodes:,} nodes and {nodes * PODS_A_NODE:,} pods: {contender.name}",
        milliseconds(resizes),
        target if contender is OURS else "",
        f"the scheduler: {statistics.median(verdicts) * 1e3:.0f} ms; "
        f"while earlier pods wait: {milliseconds([resize for _, resize in queued[1:]])}; "
        f"memory: {memory}",
    )


def test_idling(start_lab, figure):
    lab = full_lab(start_lab, 3)
    with running(OURS, lab) as child:
        time.sleep(10)
        shares = share_of_a_core(processes_of(child), 40)
    figure(
        "CPU of all services on an idle cluster",
        f"{sum(shares.values()):.1%} of a core",
        "2%",
        ", ".join(f"{name} {share:.2%}" for name, share in shares.items()),
    )
