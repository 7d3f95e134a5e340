"""A group of the groups file, as an instance template and a machine type."""

import json

from nodeherd.clouds.gce.templates import PREPAID_KEY, PRICE_KEY
from nodeherd.model.groups import Group
from nodeherd.model.quantities import CPU, MEMORY, exact_quantities
from nodeherd_lab.aws.tags import option_texts
from nodeherd_lab.faults import Document
from nodeherd_lab.hardware import Hardware

FIRST_IMAGE = "projects/lab/global/images/node-1"
_STANDARD: Document = {"provisioningModel": "STANDARD", "automaticRestart": True}
_SPOT: Document = {
    "provisioningModel": "SPOT",
    "automaticRestart": False,
    "onHostMaintenance": "TERMINATE",
    "instanceTerminationAction": "STOP",
}


def machine_type_of(hardware: Hardware) -> Document:
    cores, memory = hardware.node.capacity[CPU] // 1000, hardware.node.capacity[MEMORY] // 2**20
    return {"name": f"lab-{cores}-{memory}", "guestCpus": cores, "memoryMb": memory}


def properties_of(group: Group, hardware: Hardware) -> Document:
    node = hardware.node
    variables = {
        "node_labels": _joined(node.labels),
        "node_taints": ",".join(str(taint) for taint in node.taints),
        "extended_resources": _joined(exact_quantities(node.allocatable)),
        "autoscaling_options": _joined(option_texts(group)),
    }
    metadata = {"kube-env": f"AUTOSCALER_ENV_VARS: {json.dumps(_joined(variables, ';'))}\n"}
    if group.price:
        metadata[PRICE_KEY] = str(group.price.per_hour)
    if group.prepaid:
        metadata[PREPAID_KEY] = str(group.prepaid)
    return {
        "machineType": machine_type_of(hardware)["name"],
        "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
        "disks": [{"boot": True, "initializeParams": {"sourceImage": FIRST_IMAGE}}],
        "scheduling": dict(_SPOT if group.spot else _STANDARD),
    }


def image_of(properties: Document) -> str:
    for disk in properties.get("disks", ()):
        if disk.get("boot"):
            return str(disk.get("initializeParams", {}).get("sourceImage", ""))
    return ""


def _joined(pairs: dict[str, str], separator: str = ",") -> str:
    return separator.join(f"{key}={value}" for key, value in pairs.items())
