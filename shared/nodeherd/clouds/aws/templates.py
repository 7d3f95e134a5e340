"""The node that a group would add, worked out without having seen one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nodeherd.clouds.aws.eks import Nodegroup
from nodeherd.clouds.aws.groups import Asg
from nodeherd.clouds.aws.hardware import Hardware, Image, allocatable_of
from nodeherd.clouds.aws.launches import Launch
from nodeherd.clouds.hints import GIB, KUBELET_MAX_PODS, HintReader, least, template_of
from nodeherd.model import keys
from nodeherd.model.groups import GroupOptions
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import PODS, Resources
from nodeherd.model.selectors import Labels

_TAG_PREFIX = "k8s.io/cluster-autoscaler/node-template/"
# A Local Zone, such as us-west-2-lax-1a, is more than its region and a letter.
_REGION = re.compile(r"[a-z-]+-[0-9]+")


@dataclass(frozen=True)
class Machine:
    """A launch, with what AWS says of its type and its image."""

    launch: Launch
    hardware: Hardware | None
    image: Image


def node_template(
    asg: Asg, machines: Sequence[Machine], eks: Nodegroup, max_pods: str | int, hints: HintReader
) -> NodeTemplate | None:
    """AWS chooses among a group's types, so plan with the least of each resource."""
    tags = asg.tags | eks.tags
    tagged = hints.resources(_under("resources", tags))
    pods_rule = tagged.get(PODS, max_pods)
    capacities = [_capacity(asg, machine, eks, pods_rule) for machine in machines]
    pods = {PODS: max_pods if isinstance(max_pods, int) else KUBELET_MAX_PODS}
    return template_of(
        pods | least([allocatable_of(each) if each else {} for each in capacities]) | tagged,
        least(capacities),
        _labels(asg, machines, eks) | _under("label", tags) | eks.node_labels,
        (*hints.taints(_under("taint", tags)), *eks.node_taints),
    )


def group_options(asg: Asg, eks: Nodegroup, hints: HintReader) -> GroupOptions:
    return hints.options(_under("autoscaling-options", asg.tags | eks.tags))


def region_of(asg: Asg) -> str:
    match = _REGION.match(min(asg.availability_zones, default=""))
    return match[0] if match else ""


def _under(kind: str, tags: Mapping[str, str]) -> dict[str, str]:
    prefix = f"{_TAG_PREFIX}{kind}/"
    return {
        key.removeprefix(prefix): value
        for key, value in tags.items()
        if key.startswith(prefix) and key != prefix
    }


def _capacity(asg: Asg, machine: Machine, eks: Nodegroup, rule: str | int) -> Resources:
    if machine.hardware is None:
        return {}
    managed = "eks:nodegroup-name" in asg.tags
    pods = _max_pods(machine.launch, machine.hardware, rule, managed=managed)
    return machine.hardware.capacity(pods, (eks.disk_size or _disk_size(machine)) * GIB)


def _max_pods(launch: Launch, hardware: Hardware, rule: str | int, *, managed: bool) -> int:
    if isinstance(rule, int):
        return rule
    if rule == "auto" and launch.max_pods:
        return launch.max_pods
    if not (hardware.eni_pods and (rule == "eni" or managed or launch.eni_limited)):
        return KUBELET_MAX_PODS
    if managed:
        return min(hardware.eni_pods, KUBELET_MAX_PODS if hardware.cores < 30 else 250)
    return hardware.eni_pods


def _disk_size(machine: Machine) -> int:
    """In GiB, of the volume that holds the kubelet's files. Nothing if unknown."""
    own = {disk.device_name: disk.ebs.volume_size for disk in machine.image.block_device_mappings}
    sizes = own | {d.device_name: size for d in machine.launch.disks if (size := d.ebs.volume_size)}
    # Bottlerocket's image brings a second volume for them, beside a small root.
    if own.get("/dev/xvdb"):
        return sizes["/dev/xvdb"]
    roots = (machine.image.root_device_name, "/dev/xvda", "/dev/sda1")
    return next((sizes[root] for root in roots if root in sizes), 0)


def _labels(asg: Asg, machines: Sequence[Machine], eks: Nodegroup) -> Labels:
    """A label is given only if it holds whichever type AWS picks."""
    zone = min(asg.availability_zones, default="")
    windows = eks.ami_type.startswith("WINDOWS") or any(
        machine.image.platform.lower() == "windows" for machine in machines
    )
    labels = {
        keys.OS: "windows" if windows else "linux",
        keys.ARCH: _shared({_architecture(machine) for machine in machines} or {"amd64"}),
        keys.INSTANCE_TYPE: _shared({machine.launch.instance_type for machine in machines}),
        keys.REGION: region_of(asg),
        keys.ZONE: zone,
        "topology.ebs.csi.aws.com/zone": zone,
        "eks.amazonaws.com/nodegroup": asg.tags.get("eks:nodegroup-name", ""),
    }
    return {key: value for key, value in labels.items() if value}


def _architecture(machine: Machine) -> str:
    if machine.hardware and machine.hardware.architecture:
        return machine.hardware.architecture
    return "arm64" if machine.image.architecture == "arm64" else "amd64"


def _shared(values: set[str]) -> str:
    return values.pop() if len(values) == 1 else ""
