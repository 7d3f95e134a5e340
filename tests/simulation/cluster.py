"""Kubernetes in memory: the `Cluster` protocol, and the controllers, scheduler and kubelets.

Every pod asks for one CPU, so that a test can tell how many nodes are enough.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from nodeherd.kube.cluster import LiveNode
from nodeherd.kube.kinds import KINDS
from nodeherd.model.errors import Conflict
from nodeherd.model.keys import AUTOSCALER, READ_CONFIGS, RETIRING_TAINT
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.quantities import CPU
from nodeherd.model.records import Config, Listed
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.model.selectors import Requirement, Taint
from nodeherd.model.workloads import Controller, PodBudget

NOT_READY = Taint("node.kubernetes.io/not-ready", "NoSchedule")
PINNED = {AUTOSCALER + "safe-to-evict": "false"}
GRACE = 4


@dataclass
class App:
    name: str
    replicas: int = 0
    pinned: bool = False
    most_unavailable: int | None = None

    def __post_init__(self):
        self.shape = Shape(labels={"app": self.name}, requests={CPU: 1000}).keyed()


class ModelCluster:
    def __init__(self, datacenter):
        self.datacenter = datacenter
        self.apps = {
            "web": App("web"),
            "db": App("db", most_unavailable=1),
            "batch": App("batch", pinned=True),
        }
        self.nodes = {}
        self.pods = {}
        self.configs = {}
        self.events = {}
        # Each pod, with its node as that then was.
        self.evicted = []
        self.late_bindings = 0
        self.most_pods = 0
        self.untainted = 0
        self.holds_lease = False
        self._versions = {}
        self._serial = count(1)

    @property
    def now(self):
        return self.datacenter.clock()

    def records(self):
        yield from map(Listed, KINDS)
        if self.holds_lease:
            yield ScalingLease()
        yield from self.nodes.values()
        yield from (
            Config(name, self.config(name)) for name in self.configs if name in READ_CONFIGS
        )
        for app in self.apps.values():
            yield app.shape
            yield Controller(f"ReplicaSet/default/{app.name}", app.replicas)
            if app.most_unavailable is not None:
                yield self._budget(app)
        yield from self.pods.values()

    def advance(self):
        self._register_machines()
        for pod in list(self.pods.values()):
            ended = pod.deleted_at is not None and pod.deleted_at <= self.now
            if ended or (pod.node and pod.node not in self.nodes):
                del self.pods[pod.key]
        for app in self.apps.values():
            self._replicate(app)
        self.most_pods = max(self.most_pods, len(self.pods))
        self._schedule()
        running = defaultdict(set)
        for pod in self.pods.values():
            running[pod.node].add(pod.key)
        for machine in self.datacenter.machines():
            machine.pods = running[machine.name]

    def put_node(self, node):
        if self.nodes.get(node.key) != node:
            self.nodes[node.key] = node
            self._versions[node.key] = str(next(self._serial))

    def node(self, name):
        return LiveNode(self.nodes[name], self._versions[name]) if name in self.nodes else None

    def edit_node(self, live, edit):
        name = live.node.key
        if self.node(name) != live:
            raise Conflict(name)
        node = live.node
        self.untainted += edit.untaint == RETIRING_TAINT
        taints = [taint for taint in node.taints if taint.key != edit.untaint]
        self.put_node(
            replace(
                node,
                taints=(*taints, edit.taint) if edit.taint else tuple(taints),
                cordoned=node.cordoned if edit.cordoned is None else edit.cordoned,
                annotations=_merged(node.annotations, edit.annotations),
                labels=_merged(node.labels, edit.labels),
            )
        )
        return self.node(name)

    def edit_nodes(self, nodes, edit):
        for live in nodes:
            self.edit_node(live, edit)

    def delete_node(self, node):
        self.nodes.pop(node.key, None)

    def has_node_for(self, provider_id):
        return any(node.provider_id == provider_id for node in self.nodes.values())

    def pods_on(self, node):
        return [pod for pod in self.pods.values() if pod.node == node]

    def evict(self, pod, grace_period):
        pod = self.pods.get(pod.key)
        if pod is None or pod.deleted_at is not None:
            return None
        app = self.apps[pod.owner.name]
        if app.most_unavailable is not None and not self._budget(app).disruptions_allowed:
            return f"the budget {app.name} allows no disruption"
        self.evicted.append((pod, self.nodes[pod.node]))
        self.pods[pod.key] = replace(pod, deleted_at=self.now + grace_period, ready=False)
        if self.late_bindings:
            self.late_bindings -= 1
            self.land_pinned_pod(pod.node)
        return None

    def land_pinned_pod(self, node):
        self.apps["batch"].replicas += 1
        self._create(self.apps["batch"], node=node, running=True, ready=True)

    def nominate(self, nominations):
        for nomination in nominations:
            pod = self.pods.get(nomination.pod)
            if pod and not (pod.node or pod.nominated_node):
                self.pods[pod.key] = replace(pod, nominated_node=nomination.node)

    def record(self, notice, event_id, now):
        self.events[event_id] = notice

    def config(self, name):
        return dict(self.configs.get(name, {}))

    def set_config(self, name, entries, _annotations=None):
        self.configs[name] = _merged(self.config(name), entries)

    def _register_machines(self):
        now = self.now
        for machine in self.datacenter.machines(terminated=True):
            if not machine.has_node(now):
                self.nodes.pop(machine.name, None)
                continue
            node = self.nodes.get(machine.name) or Node(
                machine.name,
                uid=f"uid-{machine.name}",
                provider_id=machine.provider_id,
                labels=machine.labels,
                allocatable=machine.hardware.node.allocatable,
                capacity=machine.hardware.node.capacity,
                taints=(NOT_READY,),
                created_at=machine.running_at,
                ready_changed_at=machine.running_at,
            )
            if node.ready != (ready := machine.is_ready(now)):
                taints = tuple(taint for taint in node.taints if taint != NOT_READY)
                taints += () if ready else (NOT_READY,)
                node = replace(node, ready=ready, ready_changed_at=self.now, taints=taints)
            self.put_node(node)

    def _members(self, app):
        pods = self.pods.values()
        return [pod for pod in pods if pod.owner.name == app.name and pod.deleted_at is None]

    def _budget(self, app):
        healthy = sum(pod.ready for pod in self._members(app))
        needed = max(app.replicas - app.most_unavailable, 0)
        selector = (Requirement("app", "In", (app.name,)),)
        return PodBudget(f"default/{app.name}", selector, max(healthy - needed, 0), healthy, needed)

    def _replicate(self, app):
        members = self._members(app)
        while len(members) > app.replicas:
            # As a ReplicaSet does: pending pods first, then from the most crowded node.
            crowd = Counter(pod.node for pod in members)
            pod = max(members, key=lambda pod, crowd=crowd: (not pod.node, crowd[pod.node]))
            members.remove(pod)
            self.pods[pod.key] = replace(pod, deleted_at=self.now + GRACE * bool(pod.node))
        for _ in range(app.replicas - len(members)):
            self._create(app)

    def _create(self, app, **state):
        key = f"default/{app.name}-{next(self._serial)}"
        self.pods[key] = Pod(
            key,
            f"uid-{key}",
            app.shape.key,
            owner=Owner("ReplicaSet", app.name),
            created_at=self.now,
            grace_period=GRACE,
            annotations=PINNED if app.pinned else {},
            **state,
        )

    def _schedule(self):
        """Like the real scheduler, this spreads pods, and avoids soft taints where it can."""
        used = Counter(pod.node for pod in self.pods.values())
        for pod in self.pods_on(""):
            if pod.deleted_at is not None:
                continue
            open_nodes = [
                node
                for node in self.nodes.values()
                if not (node.cordoned or any(taint.repels for taint in node.taints))
                and used[node.key] < node.allocatable[CPU] // 1000
            ]
            if not open_nodes:
                self.pods[pod.key] = replace(pod, unschedulable="no node has room")
                continue
            best = min(
                open_nodes, key=lambda n: (n.key != pod.nominated_node, len(n.taints), used[n.key])
            )
            used[best.key] += 1
            bound = {"node": best.key, "unschedulable": None, "nominated_node": ""}
            self.pods[pod.key] = replace(
                pod, running=True, ready=True, started_at=self.now, **bound
            )


def _merged(entries, patch):
    return {key: text for key, text in (entries | patch).items() if text is not None}
