"""The chapter on replacing out-of-date nodes."""

from nodeherd.kube.cycling.kinds import API_VERSION, NODE_GROUPS, REQUESTS
from nodeherd.model.cycling import Phase
from nodeherd.model.cycling_actions import SCALE_DOWN_DISABLED
from nodeherd_cli.demo.stage import Stage
from nodeherd_cli.demo.uptime import Uptime
from nodeherd_lab.faults import Document
from nodeherd_lab.workloads import all_run, ready_pods

_IMAGE = "ami-patched"


def new_image(stage: Stage) -> None:
    """A new machine image is released"""
    lab = stage.lab
    node = ready_pods(lab.api, "cache")[0]["spec"]["nodeName"]
    # Or a late scale-down could empty the group before there is anything to roll.
    kept = {"annotations": {SCALE_DOWN_DISABLED: "true"}}
    lab.api.patch(f"/api/v1/nodes/{node}", {"metadata": kept})
    group = lab.datacenter.machine(node).group
    size, cache = len(lab.datacenter.machines(group)), Uptime(lab.api, "cache")
    ended = len(lab.datacenter.terminations)
    spec = {
        "nodeGroupName": group,
        "nodeSelector": {"matchLabels": {"pool": group}},
        "cycleSettings": {"method": "Drain", "concurrency": 2},
    }
    manifest = {"apiVersion": API_VERSION, "kind": NODE_GROUPS.name, "metadata": {"name": group}}
    lab.api.request("POST", NODE_GROUPS.path, {**manifest, "spec": spec})
    stage.say(f'cache has one replica, in the group "{group}". --surge-lone-replicas is on.')
    version = {"SourceVersion": "$Latest", "LaunchTemplateData": {"ImageId": _IMAGE}}
    lab.aws.call("ec2", "CreateLaunchTemplateVersion", {"LaunchTemplateName": group, **version})
    stage.say(f"The group's launch template gets the image {_IMAGE}. No one runs a command.")

    request = stage.until(lambda: _request(stage), "nodeherd to notice")
    reason = request["metadata"]["annotations"]["reason"]
    stage.say(f"nodeherd starts a roll, because {reason}")
    phase = stage.until(lambda: _final_phase(stage), "the nodes to be replaced")
    stage.until(lambda: all_run(lab.api), "every pod to run again")
    stage.show()
    images = [machine.image for machine in lab.datacenter.machines(group)]
    stage.expect(
        phase is Phase.SUCCESSFUL and set(images) == {_IMAGE} and len(images) <= size,
        "Every machine of the group has the new image, and the group has not grown.",
    )
    stage.expect(
        not any(ending.pods for ending in lab.datacenter.terminations[ended:]),
        "Each old node was drained before it was terminated.",
    )
    stage.expect(
        cache.moved_without_a_gap(),
        "cache was never down: its new pod was Ready before the old one stopped.",
    )


def _request(stage: Stage) -> Document | None:
    return next(iter(stage.lab.api.get(REQUESTS.path)["items"]), None)


def _final_phase(stage: Stage) -> Phase | None:
    phase = Phase((_request(stage) or {}).get("status", {}).get("phase", ""))
    return phase if phase.is_final else None
