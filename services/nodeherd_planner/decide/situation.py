"""Everything that one plan is made from."""

from dataclasses import dataclass
from functools import cached_property

from nodeherd.model.plans import Memory
from nodeherd.model.policy import Policy
from nodeherd_planner.decide.fleet import Fleet
from nodeherd_planner.decide.snapshot import Snapshot


@dataclass(frozen=True)
class Situation:
    snapshot: Snapshot
    memory: Memory
    policy: Policy
    now: float
    # Delays and timers count as over, and the scheduler's word is not waited for.
    preview: bool = False

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self.snapshot, self.memory.grow, self.policy, self.now)
