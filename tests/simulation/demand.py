"""The story's apps with special needs, and the most nodes that its pods can justify."""

import math
from collections import Counter

from nodeherd.model.keys import HOSTNAME, ZONE
from nodeherd.model.pods import Disk, PodTerm, Shape
from nodeherd.model.quantities import CPU
from nodeherd.model.selectors import NodeTerm, Requirement, Toleration
from nodeherd.model.storage import Claim, Volume
from nodeherd.model.workloads import DaemonSet
from tests.simulation.cluster import GRACE, App

ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
NODE_CPU = 4000
AGENT = DaemonSet(
    "default/agent",
    Shape(requests={CPU: 1000}, tolerations=(Toleration(operator="Exists"),)).keyed(),
)


def _beside(app, topology):
    return (PodTerm(topology, (Requirement("app", "In", (app,)),), ("default",)),)


def _needs(zone):
    return {
        "small": {"requests": {CPU: 500}},
        "large": {"requests": {CPU: 2000}},
        "apart": {"anti_affinity": _beside("apart", HOSTNAME)},
        "together": {"affinity": _beside("together", ZONE)},
        "zonal": {"node_selector": {ZONE: zone}},
        "stateful": {"claims": ("data",)},
    }


SPECIAL_APPS = tuple(_needs(""))
_IN_ONE_ZONE = ("together", "zonal", "stateful")


def add_special_app(cluster, name, zone):
    cluster.apps[name] = App(name, needs=_needs(zone)[name])
    if name == "stateful":
        there = (NodeTerm((Requirement(ZONE, "In", (zone,)),)),)
        cluster.put(Volume("data", Disk("ebs.csi.aws.com", "vol-1"), there, claim="default/data"))
        cluster.put(Claim("default/data", volume="data"))


def zones_for(world, pod):
    """Where a new node would serve the pod."""
    app, cluster, zones = pod.owner.name, world.cluster, world.setting.zones
    if app == "together":
        hosts = {one.node for one in cluster.pods.values() if one.owner == pod.owner and one.node}
        return {cluster.nodes[name].labels[ZONE] for name in hosts & cluster.nodes.keys()} or zones
    return zones[-1:] if app in _IN_ONE_ZONE else zones


class Demand:
    """Follows the replicas that the story asks for, and never looks at a pod or a node."""

    def __init__(self, apps, zones):
        self._apps = apps
        self._zones = zones
        self._replicas = {}
        # The pods that each fall in replicas ended, and the time at which they are gone.
        self._ending = []
        self.nodes = self.most_nodes = 0
        # What DaemonSets leave of a node.
        self.node_cpu = self._last_node_cpu = NODE_CPU
        # By name: room for pods of one CPU that are no app's.
        self.other_pods = {}

    def follow(self, now):
        replicas = {name: app.replicas for name, app in self._apps.items()} | self.other_pods
        if (replicas, self.node_cpu) == (self._replicas, self._last_node_cpu):
            return
        self._last_node_cpu = self.node_cpu
        self._ending = [one for one in self._ending if one[0] >= now]
        self._ending.append((now + GRACE + 1, Counter(self._replicas) - Counter(replicas)))
        self._replicas = replicas
        self.nodes = self._enough_for(replicas)
        with_terminating = {
            name: count + sum(ended[name] for _, ended in self._ending)
            for name, count in replicas.items()
        }
        self.most_nodes = max(self.most_nodes, self._enough_for(with_terminating))

    def _enough_for(self, replicas):
        """On this many nodes every pod has a place, however the scheduler has spread the rest."""
        sizes = {
            name: self._apps[name].workload.shape.requests[CPU] if name in self._apps else 1000
            for name, count in replicas.items()
            if count
        }
        if not sizes:
            return 0
        # A node that refuses the largest pod holds at least this much.
        filled = self.node_cpu - max(sizes.values()) + math.gcd(NODE_CPU, 1000, *sizes.values())
        nodes = math.ceil(sum(size * replicas[name] for name, size in sizes.items()) / filled)
        nodes += max(replicas.get("apart", 0) - 1, 0)
        if len(self._zones) > 1:
            # AWS fills the emptiest zone, so one node in a chosen zone can take one in each.
            confined = sum(replicas.get(name, 0) for name in _IN_ONE_ZONE)
            nodes += math.ceil(confined * 1000 / filled) * len(self._zones)
        return nodes
