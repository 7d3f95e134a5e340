"""Kubernetes in memory: the `Cluster` protocol, with controllers, a scheduler and kubelets."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from nodeherd.kube.cluster import LiveDeployment, LiveNode, NodeEdit
from nodeherd.kube.kinds import KINDS
from nodeherd.model.actions import KubeEvent, Nomination
from nodeherd.model.buffers import CapacityBuffer, WriteBufferStatus
from nodeherd.model.cycling_actions import DeletionCost
from nodeherd.model.deployments import Deployment
from nodeherd.model.errors import Conflict
from nodeherd.model.keys import DELETION_COSTS
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, has_foreign_deletion_cost
from nodeherd.model.records import Config, Listed, Record
from nodeherd_simulator.controllers import DaemonSets, DisruptionBudgets, Workloads
from nodeherd_simulator.cycling import ModelCycling
from nodeherd_simulator.kubelets import Kubelets
from nodeherd_simulator.objects import Table
from nodeherd_simulator.scheduler import Scheduler


class ModelCluster(ModelCycling):
    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self.nodes = Table(self, Node)
        # Each pod, with its node as that then was.
        self.evicted: list[tuple[Pod, Node]] = []
        self.kubelets = Kubelets(self)
        self.workloads = Workloads(self)
        self.budgets = DisruptionBudgets(self)
        self._daemon_sets = DaemonSets(self)
        self._scheduler = Scheduler(self)
        self._versions: dict[str, str] = {}
        self.listeners.append(self._note_version)
        for kind in KINDS:
            self.put(Listed(kind))

    def advance(self) -> None:
        """Has each part of the control plane act on what has changed. None of it takes time."""
        self.kubelets.end_pods()
        self.workloads.reconcile()
        self._daemon_sets.reconcile()
        self._scheduler.schedule()
        self.budgets.reconcile()

    def node(self, name: str) -> LiveNode | None:
        return LiveNode(self.nodes[name], self._versions[name]) if name in self.nodes else None

    def edit_node(self, live: LiveNode, edit: NodeEdit) -> LiveNode:
        node = live.node
        if self.node(node.key) != live:
            raise Conflict(node.key)
        taints = [taint for taint in node.taints if taint.key != edit.untaint]
        edited = replace(
            node,
            taints=(*taints, edit.taint) if edit.taint else tuple(taints),
            cordoned=node.cordoned if edit.cordoned is None else edit.cordoned,
            annotations=_merged(node.annotations, edit.annotations),
            labels=_merged(node.labels, edit.labels),
        )
        self.put(edited)
        return LiveNode(edited, self._versions[node.key])

    def edit_nodes(self, nodes: Sequence[LiveNode], edit: NodeEdit) -> None:
        for live in nodes:
            self.edit_node(live, edit)

    def delete_node(self, node: Node) -> None:
        self.delete(Node, node.key)

    def has_node_for(self, provider_id: str) -> bool:
        return any(node.could_be(provider_id) for node in self.nodes.values())

    def pods_on(self, node: str) -> list[Pod]:
        return self.snapshot.pods_on(node)

    def evict(self, pod: Pod, grace_period: int) -> str | None:
        live = self.pods.get(pod.key)
        if live is None or live.deleted_at is not None:
            return None
        if refusal := self.budgets.refusal(live):
            return refusal
        self.evicted.append((live, self.nodes[live.node]))
        self.put(replace(live, deleted_at=self.clock() + grace_period, ready=False))
        return None

    def force_delete(self, pod: Pod) -> None:
        self.delete(Pod, pod.key)

    def deployment(self, key: str) -> LiveDeployment | None:
        found = self.records[Deployment].get(key)
        return LiveDeployment(found, "") if found else None

    def set_restarted_for(self, live: LiveDeployment, token: str) -> None:
        if self.deployment(live.deployment.key) != live:
            raise Conflict(live.deployment.key)
        self.put(replace(live.deployment, restarted_for=token, rolling=True, stalled=False))

    def nominate(self, nominations: Sequence[Nomination]) -> None:
        for nomination in nominations:
            pod = self.pods.get(nomination.pod)
            if pod and not (pod.node or pod.nominated_node):
                self.put(replace(pod, nominated_node=nomination.node))

    def set_deletion_cost(self, wanted: DeletionCost) -> None:
        if (pod := self.pods.get(wanted.pod)) and not has_foreign_deletion_cost(pod.annotations):
            costs = dict.fromkeys(DELETION_COSTS, wanted.cost)
            self.put(replace(pod, annotations=_merged(pod.annotations, costs)))

    def write_buffer_status(self, wanted: WriteBufferStatus, now: float) -> None:
        if buffer := self.records[CapacityBuffer].get(wanted.buffer):
            self.put(replace(buffer, status=wanted.status))

    def record(self, event: KubeEvent, event_id: str, now: float) -> None:
        """Events are for people, and nothing in the model reads them."""

    def config(self, name: str) -> dict[str, str]:
        return dict(self.records.config(name))

    def set_config(
        self, name: str, entries: Mapping[str, str | None], annotations: Mapping[str, str] = {}
    ) -> None:
        self.put(Config(name, _merged(self.config(name), entries)))

    def _note_version(self, old: Record | None, new: Record | None) -> None:
        if isinstance(new, Node):
            self._versions[new.key] = str(next(self.serials))


def _merged(entries: Mapping[str, str], patch: Mapping[str, str | None]) -> dict[str, str]:
    return {key: text for key, text in {**entries, **patch}.items() if text is not None}
