"""What there is to launch: the instance types of the lab's groups, and any image."""

import math

from nodeherd.clouds.aws.api import AwsError
from nodeherd.model import keys
from nodeherd.model.quantities import CPU, GPU, MEMORY, PODS
from nodeherd_lab.aws.account import Account
from nodeherd_lab.aws.listing import Filters, Paging
from nodeherd_lab.faults import Document
from nodeherd_lab.hardware import Hardware

_PAGES = Paging("MaxResults", default=100, largest=100, smallest=5)
_REQUIREMENT_PAGES = Paging("MaxResults", default=1000, largest=1000)
_FILTERS = Filters(("instance-type",), ec2=True)
_INTERFACES = 4


def describe_instance_types(account: Account, params: Document) -> Document:
    known, names = _types(account), params.get("InstanceTypes", ())
    if len(names) > 100:
        raise AwsError("InvalidParameterValue", "At most 100 instance types may be named.")
    if missing := [name for name in names if name not in known]:
        message = f"The following supplied instance types do not exist: [{', '.join(missing)}]"
        raise AwsError("InvalidInstanceType", message)
    types = _FILTERS.select(
        params,
        (known[name] for name in names or known),
        lambda hardware: {"instance-type": [hardware.instance_type]},
    )
    return _PAGES.page(params, "InstanceTypes", types, _instance_type)


def get_instance_types_from_instance_requirements(account: Account, params: Document) -> Document:
    """Of the requirements, only architecture, vCPUs and memory count."""

    def within(requirement: str, amount: int) -> bool:
        bounds = params["InstanceRequirements"][requirement]
        return bool(bounds["Min"] <= amount <= bounds.get("Max", math.inf))

    names = [
        name
        for name, hardware in _types(account).items()
        if _architecture(hardware) in params["ArchitectureTypes"]
        and within("VCpuCount", hardware.node.capacity[CPU] // 1000)
        and within("MemoryMiB", hardware.node.capacity[MEMORY] // 2**20)
    ]
    return _REQUIREMENT_PAGES.page(
        params, "InstanceTypes", names, lambda name: {"InstanceType": name}
    )


def describe_images(account: Account, params: Document) -> Document:
    """An image exists once a launch template names it."""
    known = {
        version.data["ImageId"]: _architecture(group.hardware)
        for group in account.groups.values()
        for version in group.template.versions
        if "ImageId" in version.data
    }
    ids = params.get("ImageIds") or list(known)
    if missing := [image for image in ids if image not in known]:
        message = f"The image id '[{', '.join(missing)}]' does not exist"
        raise AwsError("InvalidAMIID.NotFound", message)
    images = [{"ImageId": id_, "Architecture": known[id_], "State": "available"} for id_ in ids]
    return {"Images": images}


def _types(account: Account) -> dict[str, Hardware]:
    return {group.hardware.instance_type: group.hardware for group in account.groups.values()}


def _architecture(hardware: Hardware) -> str:
    architecture = hardware.node.labels[keys.ARCH]
    return "x86_64" if architecture == "amd64" else architecture


def _instance_type(hardware: Hardware) -> Document:
    capacity = hardware.node.capacity
    # Enough for the pod limit by the VPC CNI's rule: interfaces x (addresses - 1) + 2.
    addresses = math.ceil(max(capacity[PODS] - 2, 1) / _INTERFACES) + 1
    shown: Document = {
        "InstanceType": hardware.instance_type,
        "VCpuInfo": {"DefaultVCpus": capacity[CPU] // 1000},
        "MemoryInfo": {"SizeInMiB": capacity[MEMORY] // 2**20},
        "ProcessorInfo": {"SupportedArchitectures": [_architecture(hardware)]},
        "NetworkInfo": {
            "MaximumNetworkInterfaces": _INTERFACES,
            "DefaultNetworkCardIndex": 0,
            "NetworkCards": [{"NetworkCardIndex": 0, "MaximumNetworkInterfaces": _INTERFACES}],
            "Ipv4AddressesPerInterface": addresses,
        },
    }
    if gpus := capacity.get(GPU):
        shown["GpuInfo"] = {"Gpus": [{"Name": "T4", "Manufacturer": "NVIDIA", "Count": gpus}]}
    return shown


OPERATIONS = (
    describe_images,
    describe_instance_types,
    get_instance_types_from_instance_requirements,
)
