"""Seeded random clusters, as API objects, which reach every hard rule of the scheduler.

Names and values come from small sets, so that rules meet often.
"""

import random

import msgspec

from nodeherd.kube.convert import Converter
from nodeherd.model.keys import HOSTNAME, REGION, ZONE
from nodeherd.model.records import Records
from tests.support.devices import ALL_LISTED
from tests.support.manifests import manifest
from tests.support.random_devices import RandomDevices
from tests.support.random_volumes import RandomVolumes

NAMESPACES = ("shop", "blog", "held")
# They never preempt, so asking about a pod changes nothing.
PRIORITIES = {"low": -5, "normal": 0, "high": 100}
OVERHEAD = {"cpu": "250m", "memory": "120Mi"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CORDON = "node.kubernetes.io/unschedulable"

_NODE_LABELS = {
    ZONE: ["a", "b", "c"],
    REGION: ["north", "north", "south"],
    "rack": ["r1", "r2", ""],
    "generation": ["3", "5", "07", "new", "9223372036854775808"],
}
_POD_LABELS = {"app": ["web", "db", "cache"], "track": ["stable", "canary"]}
_NAMESPACE_LABELS = {"team": ["red", "blue"]}
_EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
_CPU = ["0", "1n", "100m", "250m", ".5", "1", "1500100u", "2"]
_MEMORY = ["0", "100m", "64Mi", "1e9", "1Gi", "1.5Gi", "3G"]
# Each cluster stresses some rules, since with all of them at once hardly a pod would fit.
THEMES = (
    {"requests", "ports", "nominees"},
    {"nodes", "taints"},
    {"affinity"},
    {"spread", "nodes", "taints"},
    {"volumes"},
    {"requests", "ports", "nodes", "taints", "affinity", "spread", "volumes"},
    {"devices"},
    {"volumes", "capacity"},
)


class RandomCluster(random.Random):
    """`objects` are in an order in which they can be created. Pods named `asked-*` are unbound."""

    def __init__(self, seed, asked=100, theme=None):
        super().__init__(seed)
        self.theme = theme or THEMES[seed % len(THEMES)]
        self.nodes = [f"n{number}" for number in range(self.randint(4, 9))]
        self.objects = [
            manifest("Namespace", name, labels=self.labels(_NAMESPACE_LABELS))
            for name in NAMESPACES
        ]
        self.objects += [self.node(name) for name in self.nodes]
        self.volumes = RandomVolumes(self) if "volumes" in self.theme else None
        self.devices = RandomDevices(self) if "devices" in self.theme else None
        for number in range(self.randint(1, 3) * len(self.nodes)):
            self.add_bound_pod(f"bound-{number}")
        for number in range(4 if "nominees" in self.theme else 0):
            self.add_nominee(f"nominee-{number}")
        for number in range(asked):
            self.add_pod(f"asked-{number}")

    def records(self):
        converter = Converter()
        converted = (converter.convert(o["kind"], msgspec.json.encode(o)) for o in self.objects)
        return Records([*ALL_LISTED, *(record for each in converted for record in each.records)])

    def chance(self, share):
        return self.random() < share

    def uses(self, rule, share):
        return rule in self.theme and self.chance(share / (1 if len(self.theme) < 4 else 2.5))

    def some(self, make, most=2):
        return [make() for _ in range(self.randint(1, most))]

    def subset(self, values):
        return self.sample(values, self.randint(1, 2))

    def labels(self, choices, share=0.85):
        return {key: self.choice(values) for key, values in choices.items() if self.chance(share)}

    def node(self, name):
        labels = self.labels(_NODE_LABELS) | ({HOSTNAME: name} if self.chance(0.95) else {})
        room = {"cpu": "64", "memory": "256Gi", "pods": "110"}
        if "requests" in self.theme:
            room = {
                "cpu": self.choice(["3770m", "6", "8"]),
                "memory": self.choice(["6Gi", "8G", "16Gi"]),
                "pods": self.choice(["3", "110", "110", "110"]),
            }
            extras = {"example.com/gpu": ["1", "4"], "hugepages-2Mi": ["8Mi"]}
            room |= self.labels(extras | {"ephemeral-storage": ["10Gi"]}, 0.6)
        taints = [
            {"key": key, "value": self.choice(["", "x"]), "effect": self.choice(_EFFECTS)}
            for key in ("dedicated", "spot")
            if self.uses("taints", 0.25)
        ]
        spec = {"taints": taints, "unschedulable": self.uses("taints", 0.12)}
        status = {"allocatable": room, "capacity": room}
        return manifest("Node", name, labels=labels, spec=spec, status=status)

    def add_pod(self, name, bound=False):
        namespace = self.choice(["shop", "shop", "blog"])
        labels = self.labels(_POD_LABELS)
        spec = self.containers() | self.placement(bound)
        spec["priorityClassName"] = self.choice(list(PRIORITIES))
        pod = manifest("Pod", name, namespace=namespace, labels=labels, spec=spec)
        self.objects.append(pod)
        if self.uses("volumes", 0.6 if bound else 0.95):
            spec["volumes"] = self.volumes.for_pod(namespace, name)
        if not bound and self.uses("devices", 0.95):
            self.devices.give_claims(pod)
        return pod

    def add_bound_pod(self, name):
        pod = self.add_pod(name, bound=True)
        pod["spec"]["nodeName"] = self.choice(self.nodes) if self.chance(0.95) else "gone"
        pod["status"] = {"phase": self.choices(["Running", "Succeeded", "Failed"], [18, 1, 1])[0]}
        if self.chance(0.2):
            pod["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z"
        if self.uses("requests", 0.4):
            pod["status"] |= self.resize(pod["spec"])

    def add_nominee(self, name):
        container = {"name": "main", "image": "x", "resources": {"requests": {"cpu": "2"}}}
        spec = {"containers": [container], "priorityClassName": self.choice(list(PRIORITIES))}
        status = {"nominatedNodeName": self.choice([*self.nodes, "gone"])}
        self.objects.append(manifest("Pod", name, namespace="held", spec=spec, status=status))

    # Requests and ports

    def requests(self):
        return self.labels({"cpu": _CPU, "memory": _MEMORY}, 0.7)

    def container(self, name):
        requests, limits = self.requests(), {}
        if self.uses("requests", 0.15):
            requests, limits = {}, requests
        if self.uses("requests", 0.15):
            extra = {"example.com/gpu": ["0", "1", "2"], "hugepages-2Mi": ["4Mi"]}
            limits = {"cpu": "2"} | limits | self.labels(extra, 0.5)
        if self.uses("requests", 0.1):
            requests["ephemeral-storage"] = "6Gi"
        return {"name": name, "image": "x", "resources": {"requests": requests, "limits": limits}}

    def containers(self):
        main = [self.container(f"main-{n}") for n in range(1 + self.uses("requests", 0.3))]
        first = [self.container(f"first-{n}") for n in range(3) if self.uses("requests", 0.25)]
        for container in first:
            if self.chance(0.5):
                container["restartPolicy"] = "Always"
        spec = {"containers": main, "initContainers": first}
        if self.uses("ports", 0.5):
            port = {"containerPort": self.choice([80, 443])}
            port |= self.labels({"protocol": ["TCP", "UDP"]}, 0.4)
            port |= self.labels({"hostIP": ["0.0.0.0", "127.0.0.1", "127.0.0.2", "::"]}, 0.6)
            spec["hostNetwork"] = self.chance(0.2)
            port["hostPort"] = port["containerPort"] if self.chance(0.8) else 0
            self.choice(main + first)["ports"] = [port]
        if self.uses("requests", 0.15):
            spec |= {"runtimeClassName": "sandbox", "overhead": OVERHEAD}
        if len(main + first) == 1 and self.uses("requests", 0.3):
            # They must not be below the container's.
            amounts = self.labels({"cpu": ["2", "3"], "memory": ["3Gi", "5Gi"]}, 0.7)
            spec["resources"] = {self.choice(["requests", "limits"]): amounts}
        return spec

    def resize(self, spec):
        def status(container):
            found = {"name": container["name"], "image": "x", "allocatedResources": self.requests()}
            return found | (
                {"resources": {"requests": self.requests()}} if self.chance(0.8) else {}
            )

        reason = self.choice(["Infeasible", "Deferred"])
        return {
            "containerStatuses": [status(each) for each in spec["containers"]],
            "initContainerStatuses": [status(each) for each in spec["initContainers"]],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        }

    # Where it may run

    def placement(self, bound):
        spec, affinity = {}, {}
        if self.uses("nodes", 0.2):
            spec["nodeSelector"] = self.labels(
                {key: _NODE_LABELS[key] for key in (ZONE, "rack")}, 0.5
            )
        if self.uses("nodes", 0.5):
            terms = self.some(self.node_term, 3)
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if self.uses("taints", 0.7):
            spec["tolerations"] = self.some(self.toleration, 3)
        if self.uses("affinity", 0.45):
            affinity["podAffinity"] = {REQUIRED: self.some(self.pod_term)}
        if self.uses("affinity", 0.2 if bound else 0.45):
            affinity["podAntiAffinity"] = {REQUIRED: self.some(self.pod_term)}
        if self.uses("spread", 0.9):
            keys = self.subset([ZONE, HOSTNAME, "rack"])
            spec["topologySpreadConstraints"] = [self.spread(key) for key in keys]
        return spec | {"affinity": affinity}

    def expression(self, choices):
        key = self.choice(list(choices))
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = self.subset(choices[key]) if operator.endswith("In") else []
        return {"key": key, "operator": operator, "values": values}

    def node_term(self):
        expressions, fields = [], []
        if self.chance(0.75):
            expressions = self.some(lambda: self.expression(_NODE_LABELS | {HOSTNAME: self.nodes}))
        if self.chance(0.25):
            operator, bound = self.choice(["Gt", "Lt"]), self.choice(["3", "5", "6", "many"])
            expressions.append({"key": "generation", "operator": operator, "values": [bound]})
        if self.chance(0.2):
            operator, name = self.choice(["In", "NotIn"]), self.choice(self.nodes)
            fields.append({"key": "metadata.name", "operator": operator, "values": [name]})
        return {"matchExpressions": expressions, "matchFields": fields}

    def toleration(self):
        toleration = self.labels({"effect": _EFFECTS}, 0.4)
        if toleration.get("effect") == "NoExecute":
            toleration["tolerationSeconds"] = 5
        if self.chance(0.1):
            return toleration | {"operator": "Exists"}
        toleration["key"] = self.choice(["dedicated", "spot", CORDON])
        return toleration | self.choice([{"operator": "Exists"}, {"value": "x"}, {}])

    def selection(self, *key_fields):
        """A label selector, or none, and perhaps label keys for the API server to merge in."""
        if self.chance(0.05):
            return {}
        if self.chance(0.1):
            return {"labelSelector": {}}
        if self.chance(0.4):
            return {"labelSelector": {"matchExpressions": [self.expression(_POD_LABELS)]}}
        selection = {"labelSelector": {"matchLabels": {"app": self.choice(_POD_LABELS["app"])}}}
        return selection | ({self.choice(key_fields): ["track"]} if self.chance(0.3) else {})

    def pod_term(self):
        term = self.selection("matchLabelKeys", "mismatchLabelKeys")
        term["topologyKey"] = self.choice([HOSTNAME, HOSTNAME, ZONE, "rack"])
        if self.chance(0.25):
            term["namespaces"] = self.subset(["shop", "blog"])
        if self.chance(0.25):
            by_name = {"kubernetes.io/metadata.name": ["shop", "blog"]}
            expressions = [self.expression(_NAMESPACE_LABELS | by_name)]
            term["namespaceSelector"] = self.choice([{}, {"matchExpressions": expressions}])
        return term

    def spread(self, key):
        constraint = self.selection("matchLabelKeys")
        constraint |= {"topologyKey": key, "maxSkew": self.choice([1, 1, 1, 2])}
        policies = ["Honor", "Ignore"]
        constraint |= self.labels(
            {"nodeAffinityPolicy": policies, "nodeTaintsPolicy": policies}, 0.6
        )
        if self.chance(0.1):
            return constraint | {"whenUnsatisfiable": "ScheduleAnyway"}
        constraint |= self.labels({"minDomains": [2, 3, 4, 8]}, 0.3)
        return constraint | {"whenUnsatisfiable": "DoNotSchedule"}
