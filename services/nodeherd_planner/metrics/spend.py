"""Counters of the money spent, by group and by namespace."""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily

from nodeherd_planner.decide.bill.shares import Share, Use, by_namespace, split_bill
from nodeherd_planner.decide.situation import Situation

# The dearest namespaces get a series each. They keep it while they are among the most recent
# to have been so, since a series that comes and goes loses what was spent in between.
DEAREST_NAMESPACES = 50
MOST_NAMESPACES = 100
# No namespace can have this name.
OTHER_NAMESPACES = "(other)"
# Splitting the bill visits every pod, so a large cluster's is split less often.
_REST_PER_NODE = 0.02
# Without a plan, the last rates are believed for this long.
_BELIEVED_FOR = 300.0
_HOUR = 3600.0

_Labels = tuple[str, ...]


class _Counters:
    """Each grows at its rate an hour. One that has no rate any more is dropped."""

    def __init__(self, name: str, meaning: str, labels: str) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels.split()
        self._rates: dict[_Labels, float] = {}
        self._totals: dict[_Labels, float] = {}

    def advance(self, seconds: float) -> None:
        for labels, rate in self._rates.items():
            self._totals[labels] += rate * seconds / _HOUR

    def set_rates(self, rates: dict[_Labels, float], is_kept: Callable[[str], bool]) -> None:
        """`is_kept` is asked about the first label of each series that `rates` lacks."""
        kept = {labels: total for labels, total in self._totals.items() if is_kept(labels[0])}
        self._rates, self._totals = rates, dict.fromkeys(rates, 0.0) | kept

    def family(self) -> Metric:
        family = CounterMetricFamily(self._name, self._meaning, labels=self._labels)
        for labels, total in self._totals.items():
            family.add_metric(labels, total)
        return family


class Spend:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # Scrapes come from another thread, and a counter must never be seen to fall.
        self._lock = threading.Lock()
        self._counted_until = self._believed_until = self._split_due_at = clock()
        self._named: OrderedDict[str, None] = OrderedDict()
        self._groups = _Counters(
            "nodeherd_group_spend",
            "Money spent on a group's machines, by what they were used for.",
            "node_group use estimated",
        )
        self._namespaces = _Counters(
            "nodeherd_namespace_spend",
            "Money spent on a namespace's pods, without DaemonSets and idle room.",
            "pod_namespace estimated",
        )

    def observe(self, situation: Situation) -> None:
        shares = None
        if self._clock() >= self._split_due_at:
            shares = list(split_bill(situation.snapshot, situation.fleet, by_namespace))
            rest = _REST_PER_NODE * len(situation.snapshot.node_names())
            self._split_due_at = self._clock() + rest
        with self._lock:
            self._advance()
            self._believed_until = self._counted_until + _BELIEVED_FOR
            if shares is not None:
                self._groups.set_rates(_group_rates(shares), situation.fleet.groups.__contains__)
                rates = self._namespace_rates([one for one in shares if one.use is Use.WORKLOADS])
                self._namespaces.set_rates(rates, {*self._named, OTHER_NAMESPACES}.__contains__)

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            self._advance()
            families = [self._groups.family(), self._namespaces.family()]
        yield from families

    def _advance(self) -> None:
        now = self._clock()
        seconds = max(0.0, min(now, self._believed_until) - self._counted_until)
        self._groups.advance(seconds)
        self._namespaces.advance(seconds)
        self._counted_until = now

    def _namespace_rates(self, shares: list[Share]) -> dict[_Labels, float]:
        costs: dict[str, float] = defaultdict(float)
        for share in shares:
            costs[share.name] += share.per_hour
        for name in sorted(costs, key=lambda name: (costs[name], name))[-DEAREST_NAMESPACES:]:
            self._named[name] = None
            self._named.move_to_end(name)
        while len(self._named) > MOST_NAMESPACES:
            self._named.popitem(last=False)
        rates: dict[_Labels, float] = defaultdict(float, {(OTHER_NAMESPACES, "false"): 0.0})
        for share in shares:
            name = share.name if share.name in self._named else OTHER_NAMESPACES
            rates[name, str(share.estimated).lower()] += share.per_hour
        return rates


def _group_rates(shares: list[Share]) -> dict[_Labels, float]:
    rates: dict[_Labels, float] = defaultdict(float)
    for share in shares:
        rates[share.group, share.use.value, str(share.estimated).lower()] += share.per_hour
    return rates
