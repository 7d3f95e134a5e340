import pytest

from nodeherd.model.plans import Memory
from nodeherd.model.policy import Policy
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot
from nodeherd_planner.metrics.spend import MOST_NAMESPACES, OTHER_NAMESPACES, Spend
from tests.support.prometheus import total
from tests.support.records import NOW, group, node, pod, records_of

GROUPS, NAMESPACES = "nodeherd_group_spend_total", "nodeherd_namespace_spend_total"


class Meter:
    def __init__(self):
        self.now = 0.0
        self.spend = Spend(lambda: self.now)

    def run(self, seconds, *parts):
        self.spend.observe(Situation(Snapshot(records_of(*parts)), Memory(), Policy(), NOW))
        self.now += seconds
        return [sample for family in self.spend.collect() for sample in family.samples]


def test_money_is_counted_at_the_rate_of_its_time():
    meter, dear = Meter(), group(price=60)
    meter.run(60, dear, node("n1"), pod("a", 2, "8Gi", on="n1", namespace="shop"))
    samples = meter.run(120, dear, node("n1"), node("n2"))

    assert total(samples, GROUPS, node_group="general", estimated="false") == pytest.approx(5)
    assert total(samples, GROUPS, use="idle") == pytest.approx(4.5)
    assert total(samples, NAMESPACES, pod_namespace="shop") == pytest.approx(0.5)


def test_counting_stops_soon_after_planning_has():
    samples = Meter().run(86_400, group(price=60), node("n1"))
    assert total(samples, GROUPS) == pytest.approx(5)


def test_the_namespaces_series_are_bounded_never_fall_and_lose_nothing():
    meter, before = Meter(), {}
    for turn in range(5):
        names = [f"team-{turn}-{number}" for number in range(80)]
        busy = [pod(name, f"{n + 1}m", on="n1", namespace=name) for n, name in enumerate(names)]
        samples = meter.run(60, group(price=60), node("n1"), busy)
        series = {s.labels["pod_namespace"]: s.value for s in samples if s.name == NAMESPACES}
        growth = [value - before.get(name, 0) for name, value in series.items()]
        assert len(series) <= MOST_NAMESPACES + 1
        assert {names[-1], OTHER_NAMESPACES} <= series.keys()
        assert min(growth) >= 0
        assert sum(growth) == pytest.approx(total(samples, GROUPS, use="workloads") / (turn + 1))
        before = series
