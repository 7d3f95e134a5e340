"""API objects for DRA devices and for the storage inside nodes, and their records."""

import msgspec

from nodeherd.kube.convert import Converter
from nodeherd.model.devices import DEVICE_KINDS
from nodeherd.model.keys import HOSTNAME
from nodeherd.model.records import Listed
from tests.support.manifests import manifest, pod

DRIVER = "gpu.example.com"
LVM_DRIVER = "lvm.example.com"
ALL_LISTED = [Listed(kind) for kind in (*DEVICE_KINDS, "CSIStorageCapacity")]


def converted(*objects):
    converter = Converter()
    encoded = ((one["kind"], msgspec.json.encode(one)) for one in objects)
    return [record for each in encoded for record in converter.convert(*each).records]


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", driver=DRIVER):
    return manifest(
        "DeviceClass", name, spec={"selectors": selectors(f"device.driver == '{driver}'")}
    )


def device(name, model="a100", memory="40Gi", **fields):
    attributes = {"model": {"string": model}, "uuid": {"string": f"GPU-{name}"}}
    attributes |= fields.pop("attributes", {})
    return {
        "name": name,
        "attributes": attributes,
        "capacity": {"memory": {"value": memory}},
    } | fields


def resource_slice(node, devices=1, name="", driver=DRIVER, **spec):
    """`devices` is a list, or a number of usual ones. Without a node, all nodes reach them."""
    if isinstance(devices, int):
        devices = [device(f"d{number}") for number in range(devices)]
    pool = {"name": node or name, "generation": 1, "resourceSliceCount": 1} | spec.pop("pool", {})
    reach = {"nodeName": node} if node else {} if "nodeSelector" in spec else {"allNodes": True}
    spec = {"driver": driver, "pool": pool, "devices": devices} | reach | spec
    return manifest("ResourceSlice", name or f"{node}-{driver}", spec=spec)


def request(*expressions, name="gpu", of_class="gpu", **exactly):
    wanted = {"deviceClassName": of_class, "selectors": selectors(*expressions)} | exactly
    return {"name": name, "exactly": wanted}


def claim_template(name="gpu", *requests, namespace="default", **devices):
    spec = {"devices": {"requests": list(requests or [request()])} | devices}
    return manifest("ResourceClaimTemplate", name, namespace=namespace, spec={"spec": spec})


def resource_claim(name, *requests, on="", holds=(), namespace="default", **devices):
    """With `on`, it is allocated the devices of that node which `holds` names."""
    spec = {"devices": {"requests": list(requests or [request()])} | devices}
    claim = manifest("ResourceClaim", name, namespace=namespace, spec=spec)
    if on:
        results = [{"request": "gpu", "driver": DRIVER, "pool": on, "device": one} for one in holds]
        named = {"key": "metadata.name", "operator": "In", "values": [on]}
        reach = {"nodeSelectorTerms": [{"matchFields": [named]}]}
        claim["status"] = {"allocation": {"devices": {"results": results}, "nodeSelector": reach}}
    return claim


def from_template(template="gpu"):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}


def sharing(claim):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}


def running_with_device(name, on, holds="d0", cpu="100m", template="gpu"):
    """A pod, and the claim that was made for it."""
    status = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]}
    made = pod(name, cpu, on, status=status, **from_template(template))
    return [made, resource_claim(f"{name}-gpu", on=on, holds=[holds])]


def storage_class(name, provisioner=LVM_DRIVER, mode="WaitForFirstConsumer"):
    return manifest("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode)


def lvm():
    """A class whose driver reports its capacity."""
    return [storage_class("lvm"), manifest("CSIDriver", LVM_DRIVER, spec={"storageCapacity": True})]


def capacity(place, free, key=HOSTNAME, **fields):
    return manifest(
        "CSIStorageCapacity",
        f"lvm-{place}",
        namespace="default",
        storageClassName="lvm",
        nodeTopology={"matchLabels": {key: place}},
        capacity=free,
        **fields,
    )


def volume_claim(name, size, of_class, volume=""):
    spec = {"storageClassName": of_class, "accessModes": ["ReadWriteOnce"], "volumeName": volume}
    spec["resources"] = {"requests": {"storage": size}}
    return manifest("PersistentVolumeClaim", name, namespace="default", spec=spec)


def local_volume(name, place, size, of_class, claim="", key=HOSTNAME):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [place]}]}
    spec = {"storageClassName": of_class, "accessModes": ["ReadWriteOnce"]}
    spec |= {
        "capacity": {"storage": size},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    spec |= {"claimRef": {"namespace": "default", "name": claim}} if claim else {}
    return manifest("PersistentVolume", name, spec=spec)


def with_volume(name, size, of_class, on="", key=HOSTNAME):
    """A pod and its claim. On a node, the claim is bound to a volume there."""
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    made = [pod(name, "100m", on, volumes=volumes), volume_claim(name, size, of_class, on and name)]
    return [*made, local_volume(name, on, size, of_class, name, key)] if on else made
