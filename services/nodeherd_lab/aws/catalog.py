"""EC2's calls on what there is to launch: instance types and images."""

from nodeherd.clouds.aws.api import AwsError
from nodeherd_lab.aws.account import Account
from nodeherd_lab.aws.images import ALIAS_PREFIX, ROOT_DEVICE
from nodeherd_lab.aws.instance_types import CORES_PER_NEURON, InstanceType
from nodeherd_lab.aws.listing import Filters, Paging
from nodeherd_lab.faults import Document

_PAGES = Paging("MaxResults", default=100, largest=100, smallest=5)
_REQUIREMENT_PAGES = Paging("MaxResults", default=1000, largest=1000)
_FILTERS = Filters(("instance-type",), ec2=True)


def describe_instance_types(account: Account, params: Document) -> Document:
    known, names = account.instance_types, params.get("InstanceTypes", ())
    if len(names) > 100:
        raise AwsError("InvalidParameterValue", "At most 100 instance types may be named.")
    if missing := [name for name in names if name not in known]:
        message = f"The following supplied instance types do not exist: [{', '.join(missing)}]"
        raise AwsError("InvalidInstanceType", message)
    types = _FILTERS.select(
        params,
        (known[name] for name in names or known),
        lambda each: {"instance-type": [each.name]},
    )
    return _PAGES.page(params, "InstanceTypes", types, _instance_type)


def get_instance_types_from_instance_requirements(account: Account, params: Document) -> Document:
    names = [
        each.name
        for each in account.types_meeting(params["InstanceRequirements"])
        if _architecture(each) in params["ArchitectureTypes"]
    ]
    return _REQUIREMENT_PAGES.page(
        params, "InstanceTypes", names, lambda name: {"InstanceType": name}
    )


def describe_images(account: Account, params: Document) -> Document:
    """An image exists once a launch template or a parameter names it."""
    known = dict.fromkeys(account.images, "x86_64")
    known |= {id_: "x86_64" for values in account.parameters.values.values() for id_ in values}
    for group in account.groups.values():
        for version in group.template.versions:
            kind = account.instance_types.get(version.data.get("InstanceType", ""), group.own_type)
            image = version.data.get("ImageId", "")
            if image.startswith(ALIAS_PREFIX):
                ids = account.parameters.values.get(image.removeprefix(ALIAS_PREFIX), [])
                known |= dict.fromkeys(ids, _architecture(kind))
            elif image:
                known[image] = _architecture(kind)
    ids = params.get("ImageIds") or list(known)
    if aliases := [image for image in ids if image.startswith(ALIAS_PREFIX)]:
        raise AwsError(
            "InvalidAMIID.Malformed", f'Invalid id: "{aliases[0]}" (expecting "ami-...")'
        )
    if missing := [image for image in ids if image not in known]:
        message = f"The image id '[{', '.join(missing)}]' does not exist"
        raise AwsError("InvalidAMIID.NotFound", message)
    return {"Images": [_image(account, image, known[image]) for image in ids]}


def _image(account: Account, image_id: str, architecture: str) -> Document:
    shown: Document = {"ImageId": image_id, "Architecture": architecture, "State": "available"}
    if image := account.images.get(image_id):
        shown |= {
            "Name": image.name,
            "PlatformDetails": "Linux/UNIX",
            "RootDeviceName": ROOT_DEVICE,
            "BlockDeviceMappings": [
                {"DeviceName": device, "Ebs": {"VolumeSize": size}}
                for device, size in image.disks.items()
            ],
        }
    return shown


def _architecture(kind: InstanceType) -> str:
    return "x86_64" if kind.architecture == "amd64" else kind.architecture


def _instance_type(kind: InstanceType) -> Document:
    shown: Document = {
        "InstanceType": kind.name,
        "BareMetal": kind.name.endswith(".metal"),
        "BurstablePerformanceSupported": kind.name.startswith("t3."),
        "VCpuInfo": {"DefaultVCpus": kind.vcpus},
        "MemoryInfo": {"SizeInMiB": kind.mebibytes},
        "ProcessorInfo": {"SupportedArchitectures": [_architecture(kind)]},
        "NetworkInfo": {
            "MaximumNetworkInterfaces": kind.interfaces * kind.cards,
            "MaximumNetworkCards": kind.cards,
            "DefaultNetworkCardIndex": 0,
            "NetworkCards": [
                {"NetworkCardIndex": index, "MaximumNetworkInterfaces": kind.interfaces}
                for index in range(kind.cards)
            ],
            "Ipv4AddressesPerInterface": kind.addresses,
            "EfaSupported": bool(kind.efas),
        },
    }
    if not shown["BareMetal"]:
        shown["Hypervisor"] = "nitro"
    if kind.efas:
        shown["NetworkInfo"]["EfaInfo"] = {"MaximumEfaInterfaces": kind.efas}
    if kind.gpus:
        gpus = {"Name": kind.gpu_name, "Manufacturer": "NVIDIA", "Count": kind.gpus}
        shown["GpuInfo"] = {"Gpus": [gpus]}
    if kind.neurons:
        devices = {"Name": kind.neuron_name, "Count": kind.neurons}
        cores = {"Count": CORES_PER_NEURON, "Version": 2}
        shown["NeuronInfo"] = {"NeuronDevices": [devices | {"CoreInfo": cores}]}
        # EC2 lists Inferentia here as well, but not Trainium.
        if kind.neuron_name.startswith("Inferentia"):
            accelerators = [devices | {"Manufacturer": "AWS"}]
            shown["InferenceAcceleratorInfo"] = {"Accelerators": accelerators}
    return shown


OPERATIONS = (
    describe_images,
    describe_instance_types,
    get_instance_types_from_instance_requirements,
)
