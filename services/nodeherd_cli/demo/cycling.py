"""The chapter on replacing out-of-date nodes."""

from collections import Counter

from nodeherd.kube.cycling.kinds import API_VERSION, NODE_GROUPS, REQUESTS
from nodeherd.model.cycling import Phase
from nodeherd_cli.demo.stage import Stage
from nodeherd_lab.faults import Document
from nodeherd_lab.workloads import PODS, is_ready

_IMAGE = "ami-patched"


def new_image(stage: Stage) -> None:
    """A new machine image is released"""
    lab = stage.lab
    ((group, size),) = Counter(one.group for one in lab.datacenter.machines()).most_common(1)
    pods, ended = _running_pods(stage), len(lab.datacenter.terminations)
    spec = {
        "nodeGroupName": group,
        "nodeSelector": {"matchLabels": {"pool": group}},
        "cycleSettings": {"method": "Drain", "concurrency": 2},
    }
    manifest = {"apiVersion": API_VERSION, "kind": NODE_GROUPS.name, "metadata": {"name": group}}
    lab.api.request("POST", NODE_GROUPS.path, {**manifest, "spec": spec})
    stage.say(f"A NodeGroup lets the nodes of {group} be cycled, two at a time.")
    version = {"SourceVersion": "$Latest", "LaunchTemplateData": {"ImageId": _IMAGE}}
    lab.aws.call("ec2", "CreateLaunchTemplateVersion", {"LaunchTemplateName": group, **version})
    stage.say(f"Its launch template gets a version with {_IMAGE}. No one runs a command.")

    request = stage.until(lambda: _request(stage), "the observer's request")
    stage.say(f"The observer asks, because {request['metadata']['annotations']['reason']}")
    phase = stage.until(lambda: _final_phase(stage), "the nodes to be replaced")
    stage.until(lambda: _running_pods(stage) >= pods, "every pod to run again")
    stage.show()
    images = [machine.image for machine in lab.datacenter.machines(group)]
    stage.expect(
        phase is Phase.SUCCESSFUL and set(images) == {_IMAGE} and len(images) <= size,
        f"Every machine of {group} has the new image, and the group is no larger than before.",
    )
    stage.expect(
        not any(ending.pods for ending in lab.datacenter.terminations[ended:]),
        "Each old node was drained before it was terminated.",
    )


def _request(stage: Stage) -> Document | None:
    return next(iter(stage.lab.api.get(REQUESTS.path)["items"]), None)


def _final_phase(stage: Stage) -> Phase | None:
    phase = Phase((_request(stage) or {}).get("status", {}).get("phase", ""))
    return phase if phase.is_final else None


def _running_pods(stage: Stage) -> int:
    return sum(map(is_ready, stage.lab.api.get(PODS)["items"]))
