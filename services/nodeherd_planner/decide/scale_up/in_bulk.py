"""Buys for pods by solving a packing problem, and then carrying its answer out."""

from collections import deque
from collections.abc import Collection, Sequence

import numpy as np

from nodeherd.model.pods import Shape
from nodeherd_planner.decide.scale_up.balancing import find_similar_groups
from nodeherd_planner.decide.scale_up.offerings import Offerings, survey
from nodeherd_planner.decide.scale_up.packing import pack
from nodeherd_planner.decide.scale_up.packing.problem import Bins, Counts
from nodeherd_planner.decide.scale_up.ranking import rank_groups
from nodeherd_planner.decide.scale_up.result import SchedulingResult


def buy_in_bulk(result: SchedulingResult, keys: Collection[str], open_rows: Sequence[int]) -> None:
    """Each round buys from the best-ranked groups that can still serve a pod."""
    while any(result.waiting[key] for key in keys) and not result.misjudged:
        demand = {key: result.waiting[key] for key in keys}
        offerings = survey(result, demand, list(dict.fromkeys([*open_rows, *result.opened])))
        if not offerings.items:
            break
        if not (offerings.rows or result.new_nodes or result.reserve):
            result.posed[frozenset(demand.items())] = offerings.problem
        ranks = rank_groups(result, offerings)
        best = min(ranks.values(), default=())
        kinds = [kind for kind, name in enumerate(offerings.groups) if ranks[name] == best]
        # What is paid for already is used whatever the expanders say, if its group is as healthy.
        kinds += [kind for kind in offerings.prepaid if ranks[offerings.groups[kind]][0] == best[0]]
        kinds += range(len(offerings.groups), len(offerings.problem.price))
        loader = _Loader(result, offerings, find_similar_groups(result, ranks))
        placements = len(result.placements)
        loader.load(pack(offerings.problem.only(kinds)).bins)
        if len(result.placements) == placements:
            break


class _Loader:
    def __init__(
        self, result: SchedulingResult, offerings: Offerings, similar_groups: dict[str, list[str]]
    ) -> None:
        self.result, self.offerings, self.similar_groups = result, offerings, similar_groups
        self.queues = [deque(shapes) for shapes in offerings.items]
        self.free_rows = [deque(rows) for rows in offerings.rows]
        # A real node that stands in for a new one may differ from it.
        real = len(result.situation.snapshot.node_names())
        self.reserved = {row for rows in result.reserve.values() for row in rows if row < real}

    def load(self, packed: list[Bins]) -> None:
        for kind, load, number in packed:
            for _ in range(number):
                items = [item for item in np.flatnonzero(load).tolist() if self.queues[item]]
                if items and (row := self._row(kind, load)) is not None:
                    for item in items:
                        self._place(self.queues[item], row, int(load[item]))
                    if self.result.misjudged and self._spans_zones(kind):
                        # Each further node would be kept, used or not, to reach the next zone.
                        return

    def _spans_zones(self, kind: int) -> bool:
        groups = self.offerings.groups
        return kind < len(groups) and any(
            self.result.fleet.groups[name].spans_zones for name in self.similar_groups[groups[kind]]
        )

    def _row(self, kind: int, load: Counts) -> int | None:
        groups = self.offerings.groups
        if kind >= len(groups):
            return self.free_rows[kind - len(groups)].popleft()
        able = [
            name
            for name in self.similar_groups[groups[kind]]
            if (kind not in self.offerings.prepaid or self.result.prepaid_room(name))
            and self.result.allowance.allows(name)
            and self._has_room(groups.index(name), load)
        ]
        if not able:
            return None
        return self.result.open(min(able, key=lambda name: (self.result.size_of(name), name)))

    def _has_room(self, kind: int, load: Counts) -> bool:
        problem = self.offerings.problem
        fits = load @ problem.needs <= problem.capacity[kind]
        return bool(fits.all() and (load <= problem.most[kind]).all())

    def _place(self, queue: deque[Shape], row: int, pods: int) -> None:
        result = self.result
        while pods and queue:
            shape = queue[0]
            count = min(pods, result.waiting[shape.key])
            if self._needs_checking(shape, row) and result.simulation.room(shape)[row] < count:
                result.misjudged = True
                return
            result.put(shape, row, count)
            pods -= count
            if not result.waiting[shape.key]:
                queue.popleft()

    def _needs_checking(self, shape: Shape, row: int) -> bool:
        """Whether a rule that the packing problem leaves out could refuse this placement."""
        if row in self.reserved:
            return True
        attaches = bool(shape.claims or shape.inline_disks or shape.resource_claims)
        return attaches or bool(shape.host_ports) or shape.key in self.result.entangled
