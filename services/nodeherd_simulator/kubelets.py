"""What kubelets and the node controllers do: keep Nodes in step with machines, and end pods."""

from msgspec.structs import replace

from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.records import Record
from nodeherd.model.selectors import Taint
from nodeherd_lab.datacenter import Machine
from nodeherd_simulator.objects import Objects

NOT_READY = Taint("node.kubernetes.io/not-ready", "NoSchedule")


class Kubelets:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        # By pod key: when a pod that is terminating, or whose Node is gone, disappears.
        self._ends_at: dict[str, float] = {}
        objects.listeners.append(self._note)

    def report(self, machine: Machine) -> None:
        now = self._objects.clock()
        if not machine.has_node(now):
            self._objects.delete(Node, machine.name)
            return
        node = self._objects.records[Node].get(machine.name) or Node(
            machine.name,
            uid=f"uid-{machine.name}",
            provider_id=machine.provider_id,
            labels=machine.labels,
            allocatable=machine.hardware.node.allocatable,
            capacity=machine.hardware.node.capacity,
            taints=(*machine.hardware.node.taints, NOT_READY),
            created_at=machine.running_at,
            ready_changed_at=machine.running_at,
        )
        if node.ready != (ready := machine.is_ready(now)):
            taints = tuple(taint for taint in node.taints if taint != NOT_READY)
            taints += () if ready else (NOT_READY,)
            silent = {} if ready else {"Ready=Unknown": now}
            node = replace(
                node, ready=ready, ready_changed_at=now, taints=taints, conditions=silent
            )
        self._objects.put(node)

    def end_pods(self) -> None:
        now = self._objects.clock()
        for key in [key for key, at in self._ends_at.items() if at <= now]:
            self._objects.delete(Pod, key)

    def _note(self, old: Record | None, new: Record | None) -> None:
        if isinstance(new, Pod) and new.deleted_at is not None:
            self._ends_at.setdefault(new.key, new.deleted_at)
        elif isinstance(old, Pod) and new is None:
            self._ends_at.pop(old.key, None)
        elif isinstance(old, Node) and new is None:
            snapshot = self._objects.snapshot
            waiting = (pod for pod in snapshot.unsorted_pods_on("") if pod.pinned_node == old.key)
            for pod in (*snapshot.unsorted_pods_on(old.key), *waiting):
                self._ends_at[pod.key] = self._objects.clock()
