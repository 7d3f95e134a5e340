"""The controllers that make and drop pods, and the one that keeps disruption budgets current."""

import hashlib
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.kube.kinds import KINDS
from nodeherd.kube.pod_budgets import BudgetSpec, covers, with_status
from nodeherd.model.keys import DELETION_COST
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.records import Record
from nodeherd.model.workloads import Controller, DaemonSet, PodDisruptionBudget
from nodeherd_planner.decide.scheduling import runs_on
from nodeherd_simulator.objects import Objects


@dataclass(eq=False)
class Workload:
    """Pods that are all alike, and of which a controller keeps a number."""

    # Each pod is a copy of this one, with a number after its key.
    template: Pod
    shape: Shape
    # Change it through `Workloads.scale`.
    wanted: int = 0
    # By key, without those that are terminating.
    pods: dict[str, Pod] = field(default_factory=dict)


class Workloads:
    """Does for every kind of owner what the ReplicaSet controller does."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        # By the key of a pod that is not terminating.
        self.of_pod: dict[str, Workload] = {}
        self._unsettled: dict[Workload, None] = {}
        # By the key of a Controller. An owner has a workload for each shape of its pods.
        self._replicas: Counter[str] = Counter()
        objects.listeners.append(self._note)

    def scale(self, workload: Workload, replicas: int) -> None:
        template = workload.template
        if (owner := template.owner) and owner.kind in KINDS:
            key = f"{owner.kind}/{template.namespace}/{owner.name}"
            self._replicas[key] += replicas - workload.wanted
            if self._replicas[key]:
                self._objects.put(Controller(key, self._replicas[key]))
            else:
                self._objects.delete(Controller, key)
        workload.wanted = replicas
        self._unsettled[workload] = None

    def reconcile(self) -> None:
        now = self._objects.clock()
        for workload in list(self._unsettled):
            surplus = len(workload.pods) - workload.wanted
            if surplus > 0:
                for pod in deletion_order(list(workload.pods.values()), now)[:surplus]:
                    grace = pod.grace_period if pod.node else 0
                    self._objects.put(replace(pod, deleted_at=now + grace))
            for _ in range(-surplus):
                self.create(workload, workload.template)
        self._unsettled.clear()

    def create(self, workload: Workload, template: Pod) -> None:
        pod = _stamped(template, self._objects)
        self.of_pod[pod.key] = workload
        self._objects.put(workload.shape)
        self._objects.put(pod)

    def _note(self, old: Record | None, new: Record | None) -> None:
        pod = new or old
        if not isinstance(pod, Pod) or (workload := self.of_pod.get(pod.key)) is None:
            return
        if new and pod.deleted_at is None:
            workload.pods[pod.key] = pod
        else:
            del workload.pods[pod.key], self.of_pod[pod.key]
            self._unsettled[workload] = None


def deletion_order(pods: list[Pod], now: float) -> list[Pod]:
    """As `ActivePodsWithRanks` in Kubernetes sorts a ReplicaSet's pods: the first goes first.

    Pods are ranked once, so a large scale-down takes all that the most crowded node has.
    """
    on_node = Counter(pod.node for pod in pods)

    def order(pod: Pod) -> tuple[float | str, ...]:
        since = pod.started_at if pod.ready and pod.started_at is not None else pod.created_at
        # Ages count as equal within a power of two of nanoseconds, and the UID then decides.
        age = int(math.log2((now - since) * 1e9)) if now > since else -1
        cost = int(pod.annotations.get(DELETION_COST, 0))
        return bool(pod.node), pod.running, pod.ready, cost, -on_node[pod.node], age, pod.uid

    return sorted(pods, key=order)


class DaemonSets:
    """Looks at a node when it changes, so a pod that a drain evicts does not return at once."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._changed_nodes: dict[str, None] = {}
        objects.listeners.append(self._note)

    def reconcile(self) -> None:
        objects, snapshot = self._objects, self._objects.snapshot
        changed, self._changed_nodes = self._changed_nodes, {}
        if not (changed and objects.records[DaemonSet]):
            return
        pods = [pod for node in ("", *changed) for pod in snapshot.unsorted_pods_on(node)]
        existing = {(pod.node or pod.pinned_node, pod.namespace, pod.owner) for pod in pods}
        for key, daemon_set in objects.records[DaemonSet].items():
            namespace, _, name = key.partition("/")
            owner, shape = Owner("DaemonSet", name), daemon_set.shape.keyed()
            template = Pod(key, "", shape.key, owner=owner, grace_period=0, daemon=True)
            objects.put(shape)
            for node in filter(None, map(objects.records[Node].get, changed)):
                if (node.key, namespace, owner) not in existing and runs_on(shape, node):
                    objects.put(_stamped(replace(template, pinned_node=node.key), objects))

    def _note(self, old: Record | None, new: Record | None) -> None:
        if isinstance(new, Node):
            self._changed_nodes[new.key] = None
        elif isinstance(new, DaemonSet):
            self._changed_nodes |= dict.fromkeys(self._objects.records[Node])


class DisruptionBudgets:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._specs: dict[str, BudgetSpec] = {}
        # By budget, then by pod.
        self._covered: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._by_shape: dict[str, list[str]] = {}
        self._stale: dict[str, None] = {}
        objects.listeners.append(self._note)

    def put(self, budget: PodDisruptionBudget, spec: BudgetSpec) -> None:
        self._specs[budget.key] = spec
        self._stale[budget.key] = None
        self._by_shape.clear()
        self._objects.put(budget)
        for pod in self._objects.records[Pod].values():
            self._note(None, pod)

    def reconcile(self) -> None:
        records = self._objects.records
        for key in self._stale:
            budget, pods = records[PodDisruptionBudget][key], self._covered[key].values()
            self._objects.put(with_status(budget, self._specs[key], pods, records))
        self._stale.clear()

    def refusal(self, pod: Pod) -> str | None:
        """Why the API server would refuse to evict the pod."""
        self.reconcile()
        for key in self._covering(pod):
            budget = self._objects.records[PodDisruptionBudget][key]
            is_met = budget.current_healthy >= budget.desired_healthy > 0
            spares_unready = is_met or budget.unhealthy_policy == "AlwaysAllow"
            if not budget.disruptions_allowed and (pod.ready or not spares_unready):
                return f"the budget {key.partition('/')[2]} allows no disruption"
        return None

    def _covering(self, pod: Pod) -> list[str]:
        if pod.shape not in self._by_shape:
            shape, budgets = (
                self._objects.snapshot.shape_of(pod),
                self._objects.records[PodDisruptionBudget],
            )
            self._by_shape[pod.shape] = [key for key in self._specs if covers(budgets[key], shape)]
        return self._by_shape[pod.shape]

    def _note(self, old: Record | None, new: Record | None) -> None:
        if isinstance(old, Pod):
            for key in self._covering(old):
                del self._covered[key][old.key]
                self._stale[key] = None
        if isinstance(new, Pod):
            for key in self._covering(new):
                self._covered[key][new.key] = new
                self._stale[key] = None


def _stamped(template: Pod, objects: Objects) -> Pod:
    key = f"{template.key}-{next(objects.serials)}"
    # Real UIDs are random, and decide which of two equal pods a ReplicaSet drops.
    uid = hashlib.blake2b(key.encode(), digest_size=8).hexdigest()
    return replace(template, key=key, uid=uid, created_at=objects.clock())
