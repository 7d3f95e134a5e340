"""Both simulated clouds behind one face, so that a test can run on either."""

from copy import deepcopy

from nodeherd.clouds.settings import CloudSettings
from nodeherd.runtime.flags import load_settings
from nodeherd_lab.aws import SimulatedAws
from nodeherd_lab.gce.project import PROJECT

AUTOSCALER_ACTIONS = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeAutoScalingInstances",
    "autoscaling:DescribeLaunchConfigurations",
    "autoscaling:DescribeScalingActivities",
    "autoscaling:SetDesiredCapacity",
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:GetInstanceTypesFromInstanceRequirements",
    "eks:DescribeNodegroup",
]


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


def cloud_settings(**flags):
    """As typed: each value is a flag's text, or a list of them."""
    given = {name: [text] if isinstance(text, str) else text for name, text in flags.items()}
    return load_settings(CloudSettings, given, {})


def by_key(groups):
    return {group.key: group for group in groups}


def out_of_date(group):
    return [
        instance.provider_id
        for instance in group.instances
        if group.launch_spec and instance.launch_spec not in ("", group.launch_spec)
    ]


def release_image(simulated, group, image):
    """Have the group launch `image` from now on."""
    if isinstance(simulated, SimulatedAws):
        version = {"SourceVersion": "$Latest", "LaunchTemplateData": {"ImageId": image}}
        simulated.call(
            "ec2", "CreateLaunchTemplateVersion", {"LaunchTemplateName": group} | version
        )
        return
    manager = simulated.project.managers[group]
    properties = deepcopy(simulated.project.templates[manager.template])
    properties["disks"][0]["initializeParams"]["sourceImage"] = image
    name = f"{group}-{len(simulated.project.templates) + 1}"
    templates = f"projects/{PROJECT}/global/instanceTemplates"
    simulated.request("POST", templates, {}, {"name": name, "properties": properties})
    path = f"projects/{PROJECT}/zones/{manager.zone}/instanceGroupManagers/{group}"
    body = {"instanceTemplate": f"{templates}/{name}"}
    simulated.request("POST", f"{path}/setInstanceTemplate", {}, body)
