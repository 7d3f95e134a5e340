"""The DRA objects of a `RandomCluster`."""

from nodeherd.model.keys import ZONE
from tests.support.devices import (
    claim_template,
    device_class,
    resource_claim,
    resource_slice,
    selectors,
)
from tests.support.manifests import manifest

GPUS, NICS = "gpu.example.com", "nic.example.com"
_OF = f"device.attributes['{GPUS}']"
_MEMORY = f"device.capacity['{GPUS}'].memory"
# None ends in an error on a GPU, since that would void the scheduler's answer for every node.
_SELECTORS = [
    f"{_OF}.model == 'a100'",
    f"{_OF}.model.upperAscii() in ['H100', 'L4']",
    f"{_OF}.model.matches('^[ah]1.0$') // The large ones.",
    f"{_OF}.index % 2 == 0",
    f"has({_OF}.ecc) && {_OF}.ecc",
    f"{_OF}.?ecc.orValue(true)",
    "'numa.example.com' in device.attributes && device.attributes['numa.example.com'].cell > 0",
    "!has(device.attributes['numa.example.com'].cell)",
    f"{_OF}.exists(name, name.startsWith('ec'))",
    f"{_MEMORY}.compareTo(quantity('40Gi')) >= 0",
    f"{_MEMORY} == quantity('24576Mi')",
    f"{_MEMORY}.sub(quantity('30Gi')).isLessThan(quantity('20G'))",
    f"{_MEMORY}.asInteger() > 30000000000",
    f"{_OF}.firmware.isGreaterThan(semver('1.10.0-rc.2'))",
    f"cel.bind(gpu, {_OF}, gpu.firmware.major() == 1 && gpu.index < 3)",
]


class RandomDevices:
    def __init__(self, cluster):
        self.dice = dice = cluster
        # By node: the devices that no claim holds yet.
        self.free = {}
        # Beside a pool that is incomplete, a request for all devices ends in an error.
        self.pools_are_complete = dice.chance(0.7)
        self.shared = {"shop": [], "blog": []}
        dice.objects += [device_class("gpu", GPUS), device_class("nic", NICS)]
        dice.objects.append(manifest("DeviceClass", "any", spec={}))
        for node in dice.nodes:
            if dice.chance(0.85):
                self.add_slices(node)
        self.add_network_pool()
        for number in range(8):
            self.add_holder(f"held-{number}")
        for number in range(6):
            namespace, name = dice.choice(list(self.shared)), f"shared-{number}"
            self.shared[namespace].append(name)
            requests, more = self.devices()
            dice.objects.append(resource_claim(name, *requests, namespace=namespace, **more))

    def give_claims(self, pod):
        """As the controller would, with a claim for each template."""
        dice, name, namespace = self.dice, pod["metadata"]["name"], pod["metadata"]["namespace"]
        entries, statuses, requests = [], [], []
        # None is missing, since the scheduler would not even queue the pod.
        if self.shared[namespace] and dice.chance(0.3):
            named = dice.choice(self.shared[namespace])
            entries.append({"name": "shared", "resourceClaimName": named})
        for entry in ("first", "second")[
            : dice.choice([0, 1, 1, 1, 2] if entries else [1, 1, 1, 2])
        ]:
            (requests, more), own = self.devices(), f"{name}-{entry}"
            dice.objects.append(claim_template(own, *requests, namespace=namespace, **more))
            dice.objects.append(resource_claim(own, *requests, namespace=namespace, **more))
            owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "controller": True}
            dice.objects[-1]["metadata"]["ownerReferences"] = [owner]
            entries.append({"name": entry, "resourceClaimTemplateName": own})
            statuses.append({"name": entry, "resourceClaimName": own})
        if len(entries) == len(statuses) == len(requests) == 1 and dice.chance(0.15):
            # The template and the claim have this one request between them.
            requests[0].get("exactly", {})["adminAccess"] = True
        pod["spec"]["resourceClaims"] = entries
        pod["status"] = {"resourceClaimStatuses": statuses}

    def gpu(self, index):
        dice = self.dice
        attributes = {
            "model": {"string": dice.choice(["a100", "a100", "h100", "l4"])},
            f"{GPUS}/index": {"int": index},
            "firmware": {"version": dice.choice(["1.9.0", "1.10.0-rc.10", "1.10.0-beta", "2.0.0"])},
        }
        attributes |= dice.labels({"ecc": [{"bool": True}, {"bool": False}]}, 0.6)
        attributes |= dice.labels({"numa.example.com/cell": [{"int": 0}, {"int": 1}]}, 0.8)
        memory = {"value": dice.choice(["24Gi", "40Gi", "80G"])}
        return {"name": f"d{index}", "attributes": attributes, "capacity": {"memory": memory}}

    def add_slices(self, node):
        dice = self.dice
        gpus = [self.gpu(index) for index in range(dice.randint(1, 6))]
        self.free[node] = [gpu["name"] for gpu in gpus]
        parts = [gpus[:1], gpus[1:]] if dice.chance(0.3) else [gpus]
        pool = {"generation": 2, "resourceSliceCount": len(parts)}
        pool["resourceSliceCount"] += not self.pools_are_complete and dice.chance(0.4)
        for number, part in enumerate(parts):
            dice.objects.append(resource_slice(node, part, f"{node}-{number}", pool=pool))
        if dice.chance(0.3):
            outdated = [self.gpu(index) for index in range(10, 14)]
            dice.objects.append(resource_slice(node, outdated, f"{node}-outdated"))
        if dice.chance(0.4):
            cell = {"numa.example.com/cell": {"int": dice.randint(0, 1)}}
            dice.objects.append(
                resource_slice(node, [{"name": "eth", "attributes": cell}], driver=NICS)
            )

    def add_network_pool(self):
        zone = {"key": ZONE, "operator": "In", "values": self.dice.subset(["a", "b", "c"])}
        reach = {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}
        spec = {"nodeSelector": reach} if self.dice.chance(0.7) else {}
        self.dice.objects.append(resource_slice("", [{"name": "vpn"}], "network", NICS, **spec))

    def add_holder(self, name):
        """An allocated claim. Something else has it reserved, or the scheduler would free it."""
        dice = self.dice
        if nodes := [node for node, free in self.free.items() if free]:
            node, namespace = dice.choice(nodes), dice.choice(list(self.shared))
            held = self.free[node].pop(dice.randrange(len(self.free[node])))
            claim = resource_claim(name, on=node, holds=[held], namespace=namespace)
            claim["status"]["reservedFor"] = [{"resource": "gadgets", "name": name, "uid": name}]
            dice.objects.append(claim)
            self.shared[namespace].append(name)

    def devices(self):
        dice = self.dice
        requests = [self.request(name) for name in ("a", "b")[: dice.choice([1, 1, 2])]]
        takes_all = any(one.get("exactly", {}).get("allocationMode") for one in requests)
        if takes_all or dice.chance(0.7):
            return requests, {}
        attribute = dice.choice([f"{GPUS}/model", f"{GPUS}/firmware", "numa.example.com/cell"])
        names = [requests[0]["name"]] if dice.chance(0.3) else []
        return requests, {"constraints": [{"matchAttribute": attribute, "requests": names}]}

    def request(self, name):
        dice = self.dice
        if dice.chance(0.2):
            return {"name": name, "firstAvailable": [{"name": n} | self.wanted() for n in "xy"]}
        exactly = self.wanted()
        if self.pools_are_complete and dice.chance(0.15):
            del exactly["count"]
            exactly["allocationMode"] = "All"
        return {"name": name, "exactly": exactly}

    def wanted(self):
        dice = self.dice
        of_class = dice.choices(["gpu", "nic", "any", "missing"], [30, 5, 5, 1])[0]
        expressions = dice.sample(_SELECTORS, dice.choice([0, 1, 1, 2]) * (of_class == "gpu"))
        count = dice.choice([1, 1, 1, 2, 3])
        return {"deviceClassName": of_class, "selectors": selectors(*expressions), "count": count}
