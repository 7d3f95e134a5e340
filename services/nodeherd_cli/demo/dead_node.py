"""The chapter on repair."""

import time
from datetime import UTC, datetime

from nodeherd_cli.demo.stage import Stage
from nodeherd_cli.render.text import counted
from nodeherd_lab.kubelet.script import HEALTHY
from nodeherd_lab.workloads import PODS, all_run, ready_pods


def dead_node(stage: Stage) -> None:
    """A node dies"""
    lab = stage.lab
    dead = ready_pods(lab.api, "web")[0]["spec"]["nodeName"]
    ended = len(lab.datacenter.terminations)
    pods = lab.api.items(PODS, {"fieldSelector": f"spec.nodeName={dead}"})
    stage.say(f"{dead} stops answering, with {counted(len(pods), 'pod')} on it.")
    stage.say("Kubernetes would wait five minutes to move them. --repair-after is on.")
    began = time.monotonic()
    _fall_silent(stage, dead)
    subject = f"node/{dead}"
    stage.until(lambda: all_run(lab.api, but_not_on=dead), "its pods to run elsewhere", subject)
    took = time.monotonic() - began
    stage.until(lambda: dead not in _machines(stage), "its machine to end", subject)
    stage.expect(
        any(ending.machine.name == dead for ending in lab.datacenter.terminations[ended:]),
        f"Its pods run on a healthy node after {took:.0f}s, and its machine is terminated.",
    )


def _fall_silent(stage: Stage, node: str) -> None:
    """Marks the node as the controller manager would, but without its 50 s of patience."""
    now = datetime.now(UTC).isoformat(timespec="seconds")
    unknown = {"type": "Ready", "status": "Unknown", "lastTransitionTime": now}
    change = {"metadata": {"annotations": {HEALTHY: "false"}}, "status": {"conditions": [unknown]}}
    stage.lab.api.patch(f"/api/v1/nodes/{node}/status", change)


def _machines(stage: Stage) -> list[str]:
    return [machine.name for machine in stage.lab.datacenter.machines()]
