"""What a timeline comes to: the bill, its lower bound, evictions and waiting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nodeherd.model.workloads import DaemonSet
from nodeherd_simulator.bound import Floats, least_cost_per_hour
from nodeherd_simulator.player import Stay
from nodeherd_simulator.run import Rental, Scenario, Timeline

HOUR = 3600.0
# A run is cut into this many equal stretches, for its charts and for its bound.
STRETCHES = 240


@dataclass(frozen=True)
class _Unused:
    """A prepaid node that is not running, and is billed all the same."""

    group: str
    start: float
    end: float


@dataclass(frozen=True)
class Bill:
    """Of simulated machines, or of the nodes in a recording."""

    scenario: Scenario
    rentals: Sequence[Rental]

    @cached_property
    def total(self) -> float:
        return sum(self._prices[one.group] * (one.end - one.start) for one in self._billed) / HOUR

    @property
    def node_hours(self) -> float:
        return sum(one.end - one.start for one in self.rentals) / HOUR

    def per_hour(self) -> Floats:
        return _mean(self.scenario, self._billed, [self._prices[r.group] for r in self._billed])

    def capacity(self, resource: str) -> Floats:
        amounts = [rental.allocatable.get(resource, 0) for rental in self.rentals]
        return _mean(self.scenario, self.rentals, amounts)

    @cached_property
    def _billed(self) -> list[Rental | _Unused]:
        billed: list[Rental | _Unused] = [*self.rentals]
        for group in (one for one in self.scenario.groups if one.prepaid):
            own = [one for one in self.rentals if one.group == group.key]
            changes = sorted([(one.start, -1) for one in own] + [(one.end, 1) for one in own])
            since, unused = self.scenario.start, group.prepaid
            for at, change in (*changes, (self.scenario.end, 0)):
                billed += [_Unused(group.key, since, at)] * (unused if at > since else 0)
                since, unused = at, unused + change
        return billed

    @cached_property
    def _prices(self) -> dict[str, float]:
        return {group.key: group.price.per_hour for group in self.scenario.groups if group.price}


class Figures:
    """Each series has a mean for every stretch of the run."""

    def __init__(self, scenario: Scenario, timeline: Timeline) -> None:
        self._scenario = scenario
        self._stays = stays = [stay for of_pod in timeline.stays.values() for stay in of_pod]
        pending = [stay for stay in stays if not stay.machine]
        self.timeline = timeline
        self.hours = (scenario.end - scenario.start) / HOUR
        self.bill = Bill(scenario, timeline.rentals)
        self.evicted_at = sorted(stay.end for stay in stays if stay.evicted)
        self.pending_pod_hours = sum(stay.end - stay.start for stay in pending) / HOUR
        self.never_placed = [
            name
            for name, of_pod in timeline.stays.items()
            if of_pod and not any(stay.machine for stay in of_pod)
        ]
        self.bound_per_hour = self._bound([stay for stay in stays if stay.machine])
        self.lower_bound = float(self.bound_per_hour.mean()) * self.hours

    def demand(self, resource: str) -> Floats:
        """What the pods request, pending ones too."""
        amounts = [stay.shape.requests.get(resource, 0) for stay in self._stays]
        return _mean(self._scenario, self._stays, amounts)

    def _bound(self, served: list[Stay]) -> Floats:
        scenario = self._scenario
        shapes = {stay.shape.key: stay.shape for stay in served}
        number_of = {key: number for number, key in enumerate(shapes)}
        series = [number_of[stay.shape.key] for stay in served]
        running = _means(scenario, served, [1] * len(served), series)[: len(shapes)]
        daemons = [one.shape for one in scenario.trace.objects if isinstance(one, DaemonSet)]
        return least_cost_per_hour(scenario.groups, daemons, list(shapes.values()), running)


def _mean(
    scenario: Scenario, spans: Sequence[Stay | Rental | _Unused], amounts: Sequence[float]
) -> Floats:
    return _means(scenario, spans, amounts, [0] * len(spans)).ravel()


def _means(
    scenario: Scenario,
    spans: Sequence[Stay | Rental | _Unused],
    amounts: Sequence[float],
    series: Sequence[int],
) -> Floats:
    """By series and stretch: the mean sum of the spans' amounts."""
    rows = np.array(series, np.int64)
    # Each end of a span is a step. The stretch that it falls in takes a part, the next the rest.
    steps = np.zeros((rows.max(initial=0) + 1, STRETCHES + 2))
    for sign, times in ((1, [one.start for one in spans]), (-1, [one.end for one in spans])):
        share = (np.array(times) - scenario.start) / (scenario.end - scenario.start)
        late, stretch = np.modf(share.clip(0, 1) * STRETCHES)
        heights = sign * np.array(amounts, np.float64)
        np.add.at(steps, (rows, stretch.astype(np.int64)), heights * (1 - late))
        np.add.at(steps, (rows, stretch.astype(np.int64) + 1), heights * late)
    return steps.cumsum(axis=1)[:, :STRETCHES].clip(0)
