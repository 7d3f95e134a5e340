"""For each guarantee: the histories that it applies to, and those in which no excuse ended it."""

from collections import Counter
from dataclasses import dataclass, field

from tests.simulation.endings import EVENTUALLY, FIRST_SIZE, ONE_EACH, REQUESTS_SUCCEED, only_cycles
from tests.simulation.moves import Option


def _always(_world):
    return True


def _limits_removals(world):
    return world.setting.scale_down and world.setting.parallelism < world.setting.first_size


def _has_requests(world):
    return bool(world.cluster.opened_at)


def _has_unhindered_requests(world):
    """The story neither stopped them nor broke their image or their health checks."""
    return bool(world.cluster.opened_at.keys() - world.stopped)


APPLIES = dict.fromkeys(EVENTUALLY, _always) | {
    "no machine is terminated under a pod": _always,
    "no pinned pod is evicted": lambda world: world.happened["pinned pod"],
    "a lone replica keeps a Ready pod": lambda world: world.cluster.lone,
    "only unhealthy nodes are repaired": lambda world: world.setting.option is Option.REPAIR,
    "spare room is kept": lambda world: world.setting.option is Option.SPARE_ROOM,
    "the limit on nodes holds": lambda world: world.setting.most_nodes,
    "the disruption budget holds": lambda world: world.setting.budget,
    "no more nodes are cycled at once than the concurrency": _has_requests,
    "no more nodes are scaled down at once than the parallelism": _limits_removals,
    "Ready capacity is kept": _always,
    "nothing is bought twice": _always,
    REQUESTS_SUCCEED: _has_unhindered_requests,
    "nodeherd pauses itself only when evicted pods do not return": _always,
    "nothing is tried again without a wait": _always,
    "nothing raises an unexpected error": _always,
    "every request ends": _has_requests,
    "no finalizer is leaked": _has_requests,
    "every placeable pod runs": lambda world: world.setting.scaling,
    "no old node is left": lambda world: world.happened["new image"] and not world.stopped,
    FIRST_SIZE: only_cycles,
    ONE_EACH: only_cycles,
}


@dataclass
class Shares:
    applied: Counter = field(default_factory=Counter)
    checked: Counter = field(default_factory=Counter)
    requests: int = 0
    excused: int = 0

    def __add__(self, other):
        return Shares(
            self.applied + other.applied,
            self.checked + other.checked,
            self.requests + other.requests,
            self.excused + other.excused,
        )

    def add(self, world):
        applied = {guarantee for guarantee, applies in APPLIES.items() if applies(world)}
        self.requests += len(world.cluster.opened_at.keys() - world.stopped)
        self.excused += len(world.excused)
        self.applied.update(applied)
        self.checked.update(applied - world.waived)

    def lines(self):
        for guarantee, applied in sorted(self.applied.items()):
            checked = self.checked[guarantee]
            yield f"{checked / applied:6.1%}  {checked:6,} of {applied:6,}  {guarantee}"
        yield f"On the way, {self.excused:,} of {self.requests:,} requests failed with an excuse"
