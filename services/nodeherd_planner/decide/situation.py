"""Everything that one plan is made from."""

import math
from dataclasses import dataclass
from functools import cached_property

from nodeherd.model.plans import Memory
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.policy import Policy
from nodeherd_planner.decide.buffers import SpareRoom, resolve_buffers
from nodeherd_planner.decide.fleet import Fleet
from nodeherd_planner.decide.snapshot import Snapshot


@dataclass(frozen=True)
class Situation:
    snapshot: Snapshot
    memory: Memory
    policy: Policy
    now: float
    # Delays and timers count as over, and a pod asks for a node before the scheduler refuses it.
    preview: bool = False

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self.snapshot, self.memory.grow, self.policy, self.now)

    @cached_property
    def buffers(self) -> list[SpareRoom]:
        """A window's nodes are bought so early that even a slow launch is Ready when it opens."""
        lead = self.policy.health.max_node_provision_time
        return resolve_buffers(self.snapshot.records, self.now, lead)

    @property
    def keeps_spare_room(self) -> bool:
        return self.preview or self.policy.buffers.capacity_buffer_pod_injection_enabled

    @cached_property
    def spare_pods(self) -> list[Pod]:
        """Stand-ins for the spare room that is to be kept now."""
        if self.memory.grow.spare_room_yields or not self.keeps_spare_room:
            return []
        hints = self.memory.disrupt.destinations
        return [pod for room in self.buffers for pod in room.stand_ins(hints)]

    def shape(self, key: str) -> Shape:
        """That of a pod, of its successor, or of a stand-in."""
        return self._spare_shapes.get(key) or self.snapshot.shape(key)

    @cached_property
    def _spare_shapes(self) -> dict[str, Shape]:
        return {room.shape.key: room.shape for room in self.buffers if room.shape}

    def deadline(self, start: float, delay: float) -> float:
        """When a timer ends. In a preview, every timer has ended already."""
        return -math.inf if self.preview else start + delay
