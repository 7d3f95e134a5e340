"""How much of a node its pods request."""

from collections import Counter
from typing import NamedTuple

from nodeherd.model.nodes import Node
from nodeherd.model.pods import Shape
from nodeherd.model.policy.scale_down import ScaleDownPolicy
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd_planner.decide.disruption.pods import ends_with_node, is_stuck
from nodeherd_planner.decide.fleet.totals import accelerator, count_gpu_slices, is_gpu_driver
from nodeherd_planner.decide.situation import Situation


class Utilization(NamedTuple):
    share: float
    resource: str
    threshold: float
    # Whether it has a pod that is neither expendable nor the node's own.
    occupied: bool

    @property
    def is_busy(self) -> bool:
        return self.occupied and self.share > self.threshold

    def __str__(self) -> str:
        return f"pods request {100 * self.share:.3g}% of its {self.resource}"


class UtilizationMeter:
    """Is asked about every node in each plan, so it measures only those that have changed."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        # CPU, memory and GPU slices by shape. None for an expendable one.
        self._requests: dict[str, tuple[int, int, int] | None] = {}

    def measure(self, node: Node, policy: ScaleDownPolicy) -> Utilization:
        snapshot = self._situation.snapshot
        if node.key in snapshot.indexes.devices.slices_by_node:
            # Claims change without its pods, so no note would last.
            return self._with_devices(node, policy)
        settings = policy, self._situation.policy.up.expendable_pods_priority_cutoff
        if (note := snapshot.indexes.notes.get(node.key)) and note[0] == settings:
            used: Utilization = note[1]
            return used
        used = self._measure(node, policy)
        # A terminating pod stops counting with time alone.
        if all(pod.deleted_at is None for pod in snapshot.unsorted_pods_on(node.key)):
            snapshot.indexes.notes[node.key] = settings, used
        return used

    def _with_devices(self, node: Node, policy: ScaleDownPolicy) -> Utilization:
        """The share of each DRA driver's devices that is allocated counts too."""
        used, devices = self._measure(node, policy), self._situation.snapshot.indexes.devices
        ids = devices.on(node.key).ids
        held = Counter(device[0] for device in ids if device in devices.holders)
        for driver, total in sorted(Counter(device[0] for device in ids).items()):
            share = held[driver] / total
            if accelerator(node.labels) and is_gpu_driver(driver):
                threshold = policy.scale_down_gpu_utilization_threshold
                share = max(share, used.share) if used.resource == "GPUs" else share
                used = Utilization(share, "GPUs", threshold, used.occupied)
            elif share > used.share and used.resource != "GPUs":
                used = used._replace(share=share, resource=f"{driver} devices")
        return used

    def _measure(self, node: Node, policy: ScaleDownPolicy) -> Utilization:
        has_cpu, has_memory = node.allocatable.get(CPU, 0), node.allocatable.get(MEMORY, 0)
        cpu = memory = gpus = 0
        occupied, known, now = False, self._requests, self._situation.now
        for pod in self._situation.snapshot.unsorted_pods_on(node.key):
            requests = known[pod.shape] if pod.shape in known else self._read(pod.shape)
            if requests is None or (pod.deleted_at is not None and is_stuck(pod, now)):
                continue
            if not ends_with_node(pod):
                occupied = True
            elif (
                policy.ignore_mirror_pods_utilization
                if pod.static
                else policy.ignore_daemonsets_utilization
            ):
                has_cpu -= requests[0]
                has_memory -= requests[1]
                continue
            cpu += requests[0]
            memory += requests[1]
            gpus += requests[2]
        if accelerator(node.labels) and (has_gpus := count_gpu_slices(node.allocatable)):
            share = _share(gpus, has_gpus)
            return Utilization(share, "GPUs", policy.scale_down_gpu_utilization_threshold, occupied)
        share, resource = max((_share(cpu, has_cpu), "CPU"), (_share(memory, has_memory), "memory"))
        return Utilization(share, resource, policy.scale_down_utilization_threshold, occupied)

    def _read(self, key: str) -> tuple[int, int, int] | None:
        shape = self._situation.snapshot.records[Shape][key]
        requests = shape.requests
        counts = shape.priority >= self._situation.policy.up.expendable_pods_priority_cutoff
        amounts = requests.get(CPU, 0), requests.get(MEMORY, 0), count_gpu_slices(requests)
        self._requests[key] = amounts if counts else None
        return self._requests[key]


def _share(requested: int, available: int) -> float:
    return requested / available if available > 0 else float(requested > 0)
