"""Faults on real processes, each made to hit a scale-up or a scale-down under way.

The promises are checked from the cloud's and the API server's side.
`FAULT_ROUNDS` repeats each fault.
"""

import os
import signal
import threading
import time

import pytest

from nodeherd.model.keys import RETIREMENT_MARK
from nodeherd.store.claims import LOCK_SECONDS
from nodeherd_lab.workloads import deploy, pods_of, ready_pods, scale
from tests.support.herd import ONE_OF_EACH
from tests.support.lab_clients import create_budget, nodes_of
from tests.support.records import group
from tests.support.waiting import wait_for

PEAK, QUIET = 16, 4
NODES_AT_PEAK = 4
LEASE_SECONDS = 15


def kill(service):
    def fault(herd):
        herd.running(service).kill()
        herd.start(service)

    fault.__name__ = f"kill {service}"
    return fault


def freeze(service, seconds):
    def fault(herd):
        frozen = [child for child in herd.children if child.name == service]
        for child in frozen:
            child.process.send_signal(signal.SIGSTOP)
        herd.start(service)
        # The length of the freeze is the fault itself.
        time.sleep(seconds)
        for child in frozen:
            child.process.send_signal(signal.SIGCONT)

    fault.__name__ = f"freeze {service}"
    return fault


def restart_redis(herd):
    herd.lab.redis.restart()


def wipe_redis(herd):
    herd.lab.redis.wipe()


def fill_redis(herd):
    herd.lab.redis.client.config_set("maxmemory", 1)
    time.sleep(5)
    herd.lab.redis.client.config_set("maxmemory", 0)


def restart_api_server(herd):
    herd.lab.control_plane.restart_api_server()


def throttle_the_cloud(herd):
    herd.lab.aws.faults.throttle(times=12)


def fail_the_cloud(herd):
    herd.lab.aws.faults.fail("*", times=8)


def lose_the_clouds_replies(herd):
    herd.lab.aws.faults.lose_reply("SetDesiredCapacity")
    herd.lab.aws.faults.lose_reply("TerminateInstance*", times=2)


FAULTS = [
    *map(kill, ONE_OF_EACH),
    freeze("watcher", LEASE_SECONDS + 5),
    freeze("actuator", LOCK_SECONDS + 5),
    restart_redis,
    wipe_redis,
    fill_redis,
    restart_api_server,
    throttle_the_cloud,
    fail_the_cloud,
    lose_the_clouds_replies,
]


def is_at_rest(lab, pods, most_nodes):
    nodes = nodes_of(lab.api).values()
    return (
        len(ready_pods(lab.api, "web")) == len(pods_of(lab.api, "web")) == pods
        and len(nodes) == len(lab.aws.machines()) == lab.aws.desired("general") <= most_nodes
        and not any(
            node["spec"].get("taints") or node["spec"].get("unschedulable") for node in nodes
        )
        and not any(map(is_marked, nodes))
    )


def is_marked(node):
    return RETIREMENT_MARK in node["metadata"].get("annotations", {})


@pytest.mark.soak
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_no_fault_breaks_a_promise(start_lab, start_herd, fault):
    lab = start_lab([group("general", target_size=1)], boot_time=3)
    create_budget(lab.api, "web", maxUnavailable=1)
    deploy(lab.api, "web", QUIET, cpu="1")
    herd = start_herd(lab, scale_down_utilization_threshold=0.8, max_drain_parallelism=2)

    for _ in range(int(os.environ.get("FAULT_ROUNDS", "1"))):
        launched = len(lab.datacenter.machines(terminated=True))
        resizing = threading.Event()
        lab.aws.faults.before("SetDesiredCapacity", lambda _call, seen=resizing: seen.set())
        scale(lab.api, "web", PEAK)
        wait_for(resizing.is_set, "a scale-up to be under way")
        fault(herd)
        wait_for(lambda: is_at_rest(lab, PEAK, NODES_AT_PEAK), "every pod to run", timeout=300)
        assert len(lab.datacenter.machines(terminated=True)) - launched == NODES_AT_PEAK - 1

        scale(lab.api, "web", QUIET)
        wait_for(lambda: any(map(is_marked, nodes_of(lab.api).values())), "a drain to be under way")
        fault(herd)
        wait_for(lambda: is_at_rest(lab, QUIET, 1), "one node to be left", timeout=300)
        assert len(lab.datacenter.machines(terminated=True)) - launched == NODES_AT_PEAK - 1
        assert {(end.chosen_by, end.pods) for end in lab.aws.terminations} == {("caller", ())}
    assert not [line for line in herd.logs() if "exception" in line]
