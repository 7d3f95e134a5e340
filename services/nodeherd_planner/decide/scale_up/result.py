"""A purchase in the making: the pods that wait, their placements, and the nodes to buy."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import count
from typing import NamedTuple

from nodeherd.model.keys import ZONE
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd_planner.decide.fleet import Template
from nodeherd_planner.decide.fleet.arrivals import add_node
from nodeherd_planner.decide.fleet.zones import depends_on_zone
from nodeherd_planner.decide.scale_up.allowance import Allowance
from nodeherd_planner.decide.scale_up.packing.problem import Problem
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation

# For ordering pods by size: a millicore weighs as much as this many bytes.
_BYTES_PER_MILLICORE = 4 << 20


class NewNode(NamedTuple):
    name: str
    group: str


class Placement(NamedTuple):
    shape: str
    row: int
    pods: int


class SchedulingResult:
    """Pods are counted by shape. Only `placements_by_pod` tells them apart."""

    def __init__(
        self,
        situation: Situation,
        simulation: Simulation,
        pods: Sequence[Pod],
        groups: Collection[str] | None = None,
        barred: Mapping[str, Collection[str]] | None = None,
        shunned_up_to: Mapping[str, float] | None = None,
    ) -> None:
        """`barred` holds, by shape, the groups that must not be bought for it.

        `shunned_up_to` rules out, by shape, the Ready nodes that were created up to some time.
        """
        self.situation = situation
        self.fleet = situation.fleet
        self.simulation = simulation
        self.pods = pods
        self.barred = barred or {}
        self._shunned_up_to = shunned_up_to or {}
        self.expanders = situation.policy.up.expanders()
        shapes = {pod.shape: situation.shape(pod.shape) for pod in pods}
        in_turn = sorted(shapes.values(), key=partial(_turn, simulation))
        self.shapes = {shape.key: shape for shape in in_turn}
        self.entangled = simulation.entangled(self.shapes.values())
        if any(state.spans_zones for state in self.fleet.groups.values()):
            # There, the nodes that were bought for other pods decide the zone of the next one.
            self.entangled |= {key for key, one in self.shapes.items() if depends_on_zone(one)}
        self.waiting = Counter(pod.shape for pod in pods)
        self.placements: list[Placement] = []
        # By row.
        self.new_nodes: dict[int, NewNode] = {}
        # By row: the group of each node that `open` gave, whether new or from the reserve.
        self.opened: dict[int, str] = {}
        # By group: rows of nodes on their way, which are handed out as if they were new.
        self.reserve: dict[str, list[int]] = {}
        self.allowance = Allowance.of(situation, groups)
        # Whether the simulation refused a placement that a packing had counted on.
        self.misjudged = False
        # The problems that were posed on the way, by their pods. Attempts share it.
        self.posed: dict[frozenset[tuple[str, int]], Problem] = {}
        self._bought_before = bought_in(situation, simulation)
        self._bought = self._bought_before.copy()
        for group, nodes in self._bought.items():
            self.allowance.spend(group, nodes)

    def waiting_shapes(self) -> list[Shape]:
        return [shape for key, shape in self.shapes.items() if self.waiting[key]]

    def shunned(self, shape: Shape) -> list[int]:
        """The rows on which the scheduler has refused it, though our rules would not."""
        if (until := self._shunned_up_to.get(shape.key)) is None:
            return []
        return [
            self.simulation.row_of(name)
            for name, node in self.situation.snapshot.records[Node].items()
            if node.created_at <= until and name not in self.fleet.states
        ]

    def template(self, group: str) -> Template:
        template = self.fleet.groups[group].template
        assert template is not None, f"{group} was offered without a template"
        return template

    def size_of(self, group: str) -> int:
        spared = len(self.reserve.get(group, ()))
        return self.fleet.groups[group].target + self._bought[group] - spared

    def prepaid_room(self, group: str) -> int:
        return max(0, self.fleet.groups[group].group.prepaid - self.size_of(group))

    def next_zones(self, group: str) -> Iterator[str]:
        """The zone of each node that `open` would give, without end."""
        state = self.fleet.groups[group]
        for row in self.reserve.get(group, ()) if state.spans_zones else ():
            yield self.simulation.node(row).labels.get(ZONE, "")
        yield from map(state.next_zone, count(state.upcoming + self._bought[group]))

    def idle_rows(self, group: str) -> list[int]:
        """The group's nodes, real or to come, that neither run a pod nor are planned to."""
        fleet = self.fleet
        names = fleet.groups[group].idle_nodes + [
            n for n, g in fleet.upcoming.items() if g == group
        ]
        rows = [self.simulation.row_of(name) for name in names]
        rows += [row for row, node in self.new_nodes.items() if node.group == group]
        taken = {placement.row for placement in self.placements}.union(self.reserve.get(group, ()))
        return [row for row in rows if row not in taken]

    @property
    def per_hour(self) -> float:
        groups, before = self.fleet.groups, self._bought_before
        added = Counter(node.group for node in self.new_nodes.values()).items()
        costs = (groups[name].cost_of(n, groups[name].target + before[name]) for name, n in added)
        return round(sum(costs), 9)

    def put(self, shape: Shape, row: int, pods: int) -> None:
        self.simulation.place(shape, row, pods)
        self.waiting[shape.key] -= pods
        self.placements.append(Placement(shape.key, row, pods))

    def open(self, group: str) -> int:
        if self.reserve.get(group):
            self.allowance.spend(group)
            row = self.reserve[group].pop(0)
            self.opened[row] = group
            return row
        return self._add_new(group)

    def set_aside(self, group: str, rows: list[int]) -> None:
        """Plan as if these nodes had not been bought yet."""
        self.reserve[group] = rows
        self.allowance.spend(group, -len(rows))

    def attempt(self, way: Callable[["SchedulingResult"], object]) -> "SchedulingResult":
        """The result that `way` would leave. Changes nothing until it is adopted."""
        attempt = copy(self)
        attempt.waiting, attempt._bought = self.waiting.copy(), self._bought.copy()
        attempt.placements, attempt.new_nodes = list(self.placements), dict(self.new_nodes)
        attempt.reserve = {group: list(rows) for group, rows in self.reserve.items()}
        attempt.allowance, attempt.opened = self.allowance.copy(), dict(self.opened)
        mark = self.simulation.mark()
        way(attempt)
        self.simulation.rollback(mark)
        used = {placement.row for placement in attempt.placements}.union(self.opened)
        # In a group that spans zones, a node has its zone only thanks to those bought before it.
        last_used = {node.group: row for row, node in attempt.new_nodes.items() if row in used}
        used |= {
            row
            for row, node in attempt.new_nodes.items()
            if row < last_used.get(node.group, 0) and self.fleet.groups[node.group].spans_zones
        }
        attempt.opened = {row: group for row, group in attempt.opened.items() if row in used}
        attempt.new_nodes = {row: node for row, node in attempt.new_nodes.items() if row in used}
        return attempt

    def adopt(self, attempt: "SchedulingResult") -> None:
        rows, known = {}, set(self.new_nodes)
        for row, group in attempt.opened.items():
            if row in attempt.new_nodes and row not in known:
                rows[row] = self._add_new(group)
            elif row in self.reserve.get(group, ()):
                self.reserve[group].remove(row)
                self.allowance.spend(group)
                self.opened[row] = group
        for shape, row, pods in attempt.placements[len(self.placements) :]:
            self.put(self.shapes[shape], rows.get(row, row), pods)

    def score(self) -> tuple[list[int], float, int]:
        """Lower is better: pods left waiting, highest priority first, then cost, then nodes."""
        left: Counter[int] = Counter()
        for key, shape in self.shapes.items():
            left[shape.priority] += self.waiting[key]
        return list(left.values()), self.per_hour, len(self.new_nodes)

    def placements_by_pod(self) -> dict[str, str]:
        """A pod keeps the node that it is nominated to. Otherwise the oldest are served first."""
        free: dict[str, Counter[str]] = defaultdict(Counter)
        for shape, row, pods in self.placements:
            free[shape][self.simulation.node(row).key] += pods
        placements = {}
        pods_in_turn = sorted(self.pods, key=lambda pod: (pod.created_at, pod.key))
        for pod in pods_in_turn:
            if pod.nominated_node and free[pod.shape][pod.nominated_node]:
                free[pod.shape][pod.nominated_node] -= 1
                placements[pod.key] = pod.nominated_node
        queues = {shape: nodes.elements() for shape, nodes in free.items()}
        for pod in pods_in_turn:
            if pod.key not in placements and (node := next(queues.get(pod.shape, iter(())), None)):
                placements[pod.key] = node
        return placements

    def _add_new(self, group: str) -> int:
        names = (f"{group}-new-{number}" for number in count(self._bought[group] + 1))
        name = next(name for name in names if not self.has_node(name))
        state = self.fleet.groups[group]
        zone = state.next_zone(state.upcoming + self._bought[group])
        row = add_node(self.simulation, name, self.template(group), zone, group)
        self.new_nodes[row], self.opened[row] = NewNode(name, group), group
        self._bought[group] += 1
        self.allowance.spend(group)
        return row

    def has_node(self, name: str) -> bool:
        try:
            self.simulation.row_of(name)
        except KeyError:
            return False
        return True


def bought_in(situation: Situation, simulation: Simulation) -> Counter[str]:
    """By group: the nodes that earlier purchases have added to the simulation."""
    first = len(situation.snapshot.node_names()) + len(situation.fleet.upcoming)
    return Counter(filter(None, map(simulation.bought_in, range(first, len(simulation)))))


def best_of(attempts: Iterable[SchedulingResult]) -> SchedulingResult:
    return min(attempts, key=SchedulingResult.score)


def _turn(simulation: Simulation, shape: Shape) -> tuple[int, bool, int, int, str]:
    """By priority, as in the scheduler. Then the choosy and the large, which are hard to place."""
    choosy = bool(
        shape.node_selector or shape.node_terms or shape.claims or shape.resource_claims
    ) or any("/" in resource for resource in shape.requests)
    size = shape.requests.get(CPU, 0) * _BYTES_PER_MILLICORE + shape.requests.get(MEMORY, 0)
    # A pod that takes any device of a class could take the one that another's selector needs.
    selectors = len(simulation.devices(shape, 1)) if shape.resource_claims else 0
    return -shape.priority, not choosy, -selectors, -size, shape.key
