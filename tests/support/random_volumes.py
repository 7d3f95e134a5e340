"""The storage objects of a `RandomCluster`."""

from nodeherd.model.keys import HOSTNAME, REGION, ZONE
from tests.support.manifests import manifest

EBS, FILES = "ebs.csi.aws.com", "files.example.com"
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_MIGRATED = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
_PROVISIONERS = {
    "disks": EBS,
    "old-disks": "kubernetes.io/aws-ebs",
    "files": FILES,
    "local": "kubernetes.io/no-provisioner",
    "at-once": EBS,
}


class RandomVolumes:
    def __init__(self, cluster):
        self.dice = dice = cluster
        self.claims = {"shop": [], "blog": []}
        # The scheduler chooses at random between free volumes of one size, so all differ.
        self.sizes = dice.sample(range(1, 100), 99)
        for name, provisioner in _PROVISIONERS.items():
            self.add_class(name, provisioner)
        if "capacity" in dice.theme:
            self.add_capacities()
        for node in dice.nodes:
            if dice.chance(0.85):
                self.add_limits(node)
        for number in range(12):
            self.add_volume(f"free-{number}", dice.choice(["local", "local", "local", "disks"]))
        for number in range(30):
            namespace, name = dice.choice(list(self.claims)), f"claim-{number}"
            self.claims[namespace].append(name)
            self.add_claim(namespace, name)

    def for_pod(self, namespace, pod):
        dice, volumes = self.dice, []
        for name in dice.subset([*self.claims[namespace], "missing", "missing-too"]):
            volumes.append({"name": name, "persistentVolumeClaim": {"claimName": name}})
        if dice.chance(0.1):
            volumes.append({"name": "inline", "awsElasticBlockStore": {"volumeID": f"vol-{pod}"}})
        if dice.chance(0.1):
            template = {"spec": self.claim_spec("disks")}
            volumes.append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}})
            if dice.chance(0.7):
                claim = self.add(
                    "PersistentVolumeClaim", f"{pod}-scratch", namespace=namespace, **template
                )
                owner = {"apiVersion": "v1", "kind": "Pod", "name": pod, "controller": True}
                claim["metadata"]["ownerReferences"] = [owner]
        return volumes

    def add(self, *arguments, **fields):
        self.dice.objects.append(manifest(*arguments, **fields))
        return self.dice.objects[-1]

    def add_class(self, name, provisioner):
        mode = "Immediate" if name == "at-once" else "WaitForFirstConsumer"
        made = self.add("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode)
        if name != "old-disks" and self.dice.chance(0.5):
            zones = {"key": ZONE, "values": self.dice.subset(["a", "b", "c"])}
            made["allowedTopologies"] = [{"matchLabelExpressions": [zones]}]

    def add_capacities(self):
        dice = self.dice
        for driver in (EBS, FILES):
            self.add("CSIDriver", driver, spec={"storageCapacity": dice.chance(0.85)})
        sizes = ["0", "10Gi", "25Gi", "40G", "100Gi"]
        for number in range(3 * len(dice.nodes)):
            zones = {"key": ZONE, "operator": "In", "values": dice.subset(["a", "b", "c"])}
            topologies = [{"matchLabels": {HOSTNAME: node}} for node in dice.nodes * 2]
            topologies += [{"matchExpressions": [zones]}] * 2 + [{}, None]
            self.add(
                "CSIStorageCapacity",
                f"capacity-{number}",
                namespace=dice.choice(list(self.claims)),
                storageClassName=dice.choice(["disks", "disks", "files", "local"]),
                nodeTopology=dice.choice(topologies),
                **dice.labels({"capacity": sizes}) | dice.labels({"maximumVolumeSize": sizes}, 0.3),
            )

    def add_limits(self, node):
        drivers = [{"name": driver, "nodeID": node} for driver in (EBS, FILES)]
        for driver in drivers:
            if self.dice.chance(0.8):
                driver["allocatable"] = {"count": self.dice.randint(0, 4)}
        self.add("CSINode", node, annotations=_MIGRATED, spec={"drivers": drivers})

    def access(self):
        return {
            "accessModes": self.dice.choices(
                [["ReadWriteOnce"], ["ReadWriteOnce", "ReadOnlyMany"], ["ReadWriteOncePod"]],
                [6, 2, 1],
            )[0],
            "volumeMode": "Block" if self.dice.chance(0.1) else "Filesystem",
        }

    def claim_spec(self, storage_class):
        size = {"requests": {"storage": f"{self.dice.randint(1, 60)}Gi"}}
        spec = self.access() | {"storageClassName": storage_class, "resources": size}
        if self.dice.chance(0.15):
            spec["selector"] = {"matchLabels": {"speed": "fast"}}
        return spec

    def add_claim(self, namespace, name):
        dice = self.dice
        storage_class = dice.choices([*_PROVISIONERS, "unknown", ""], [8, 3, 4, 10, 1, 1, 1])[0]
        claim = self.add(
            "PersistentVolumeClaim",
            name,
            namespace=namespace,
            annotations={},
            spec=self.claim_spec(storage_class),
        )
        annotations, reference = (
            claim["metadata"]["annotations"],
            {"namespace": namespace, "name": name},
        )
        if dice.chance(0.45):
            claim["spec"]["volumeName"] = f"of-{name}"
            annotations["pv.kubernetes.io/bind-completed"] = "yes"
            claim["status"] = {"phase": "Lost" if dice.chance(0.05) else "Bound"}
            if dice.chance(0.95):
                self.add_volume(f"of-{name}", storage_class, reference)
        elif dice.chance(0.12):
            annotations["volume.kubernetes.io/selected-node"] = dice.choice(dice.nodes)
        elif dice.chance(0.15):
            self.add_volume(f"for-{name}", storage_class, reference)
        if dice.chance(0.03):
            claim["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z"
            claim["metadata"]["finalizers"] = ["example.com/keep"]

    def add_volume(self, name, storage_class, claim=None):
        dice = self.dice
        spec = self.access() | {"storageClassName": storage_class}
        spec["capacity"] = {"storage": f"{self.sizes.pop()}Gi"}
        labels = dice.labels({"speed": ["fast", "slow"]})
        if claim:
            spec["claimRef"] = claim
        phase = "Bound" if claim else dice.choice(["Available"] * 7 + ["Failed"])
        self.add("PersistentVolume", name, labels=labels, spec=spec, status={"phase": phase})
        if storage_class == "old-disks":
            spec["awsElasticBlockStore"] = {"volumeID": f"aws://a/vol-{len(self.sizes)}"}
            return
        driver = FILES if storage_class in ("files", "local") else EBS
        spec["csi"] = {"driver": driver, "volumeHandle": name}
        if dice.chance(0.7):
            terms = dice.some(self.reach)
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
        if dice.chance(0.3):
            places = {_OLD_ZONE: ["a", "b__c"], ZONE: ["a__b"], REGION: ["north"]}
            labels |= dice.labels(places, 0.5)
        if dice.chance(0.3):
            source = {"persistentVolumeName": name}
            attached = {"attacher": driver, "nodeName": dice.choice(dice.nodes), "source": source}
            self.add("VolumeAttachment", name, spec=attached)

    def reach(self):
        dice = self.dice
        if dice.chance(0.05):
            named = {"key": "metadata.name", "operator": "In", "values": dice.nodes[:1]}
            return {"matchFields": [named]}
        key, values = dice.choice([(ZONE, ["a", "b", "c"]), (HOSTNAME, dice.nodes)])
        return {"matchExpressions": [{"key": key, "operator": "In", "values": dice.subset(values)}]}
