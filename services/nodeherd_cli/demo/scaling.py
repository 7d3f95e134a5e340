"""The chapters on adding and removing nodes."""

import time

from nodeherd_cli.demo.stage import Stage
from nodeherd_cli.render.text import monthly
from nodeherd_lab.datacenter import Chooser
from nodeherd_lab.workloads import PODS, deploy, events, pods_of, ready_pods, scale

# Replicas at the peak and after it, CPU and memory.
_SHOP = {
    "web": (20, 4, "900m", "1Gi"),
    "api": (8, 2, "1500m", "4Gi"),
    "cache": (4, 1, "500m", "12Gi"),
}


def burst(stage: Stage) -> None:
    """A burst of pods arrives at a cluster with no nodes"""
    api = stage.lab.api
    for app, (replicas, _, cpu, memory) in _SHOP.items():
        stage.say(f"{app}: {replicas} pods of {cpu} CPU and {memory}")
        deploy(api, app, replicas, cpu, memory)
    began = time.monotonic()
    stage.until(
        lambda: all(len(ready_pods(api, app)) == sizes[0] for app, sizes in _SHOP.items()),
        "every pod to run",
    )
    took = time.monotonic() - began
    stage.show()
    machines = stage.lab.datacenter.machines()
    stage.expect(machines, f"Every pod runs after {took:.0f}s, on {len(machines)} new machines.")
    told = stage.until(lambda: events(api, "TriggeredScaleUp"), "an Event")
    stage.say(f"Each pod's Event says what was bought for it: {told[0]['message']}")


def too_big(stage: Stage) -> None:
    """A pod fits no group"""
    api, before = stage.lab.api, _launched(stage)
    stage.say("giant: 1 pod of 64 CPUs")
    deploy(api, "giant", 1, "64")
    told = stage.until(lambda: events(api, "NotTriggerScaleUp"), "its Event")
    stage.say(f"Its Event says why: {told[0]['message']}")
    stage.expect(_launched(stage) == before, "Nothing was bought for it.")
    scale(api, "giant", 0)
    stage.until(lambda: not pods_of(api, "giant"), "the pod to go")


def savings(stage: Stage) -> None:
    """The peak passes"""
    api, before = stage.lab.api, stage.board.cost_per_hour()
    for app, (replicas, quiet, _, _) in _SHOP.items():
        stage.say(f"{app}: from {replicas} pods to {quiet}")
        scale(api, app, quiet)
    stage.until(
        lambda: stage.board.cost_per_hour() <= before * 2 / 3 and _at_rest(stage),
        "nodes to be drained and removed",
    )
    stage.show()
    endings = stage.lab.datacenter.terminations
    stage.expect(
        all(ending.chosen_by is Chooser.CALLER and not ending.pods for ending in endings),
        f"{len(endings)} machines were terminated by id, and none had a pod left on it.",
    )
    after = stage.board.cost_per_hour()
    saved = monthly(before - after)
    stage.expect(
        after < before,
        f"The bill fell from ${before:.2f} to ${after:.2f} an hour: {saved} a month.",
    )


def _launched(stage: Stage) -> int:
    return len(stage.lab.datacenter.machines(terminated=True))


def _at_rest(stage: Stage) -> bool:
    api = stage.lab.api
    nodes = api.get("/api/v1/nodes")["items"]
    return (
        not any(node["spec"].get("taints") for node in nodes)
        and all(len(ready_pods(api, app)) == sizes[1] for app, sizes in _SHOP.items())
        and len(api.get(PODS)["items"]) == sum(sizes[1] for sizes in _SHOP.values())
    )
