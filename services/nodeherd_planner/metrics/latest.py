"""Keeps what a scope's latest plan showed, until Prometheus asks."""

import time
from collections.abc import Iterator
from functools import partial

from prometheus_client import Counter, Histogram, Metric

from nodeherd.model.plans import Plan, Scope
from nodeherd.model.pods import Pod
from nodeherd.runtime.metrics import AUTOSCALER, DURATION_BUCKETS, Source, gauges
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decision import Decision, situation_of
from nodeherd_planner.metrics.cycles import cycle_metrics
from nodeherd_planner.metrics.fleet import fleet_metrics
from nodeherd_planner.metrics.pods import pod_metrics
from nodeherd_planner.metrics.removals import removal_metrics
from nodeherd_planner.metrics.spend import Spend

# An older plan says nothing of the present, and another replica may have a newer one.
SHOWN_FOR = 60.0

_ACTIVITIES = {Scope.GROW: ("scaleUp",), Scope.DISRUPT: ("scaleDown", "main", "autoscaling")}
_DURATION = Histogram(
    AUTOSCALER + "function_duration_seconds",
    "How long it took to make and commit a plan.",
    ["function"],
    buckets=DURATION_BUCKETS,
)
_FAILED_SCALE_UPS = Counter(AUTOSCALER + "failed_scale_ups", "Back-offs begun.", ["reason"])


class LatestPlan:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._latest: tuple[float, Source] | None = None
        self._spend = Spend()
        if scope is Scope.GROW:
            for reason in ("timeout", "cloudProviderError"):
                _FAILED_SCALE_UPS.labels(reason)

    def observe(self, decision: Decision) -> None:
        """Call once the plan is committed and its steps are woken."""
        given, made = decision.input, decision.plan
        situation = situation_of(decision.snapshot, given)
        _DURATION.labels(_ACTIVITIES[self._scope][0]).observe(time.time() - situation.now)
        source: Source
        if self._scope is Scope.GROW:
            _count_failures(situation, made)
            # The next pod may be waiting already, so the counting is left to the scrape.
            source = partial(pod_metrics, made, situation.snapshot.records[Pod])
        else:
            self._spend.observe(situation)
            source = [
                *fleet_metrics(situation),
                *removal_metrics(situation, made),
                *cycle_metrics(situation),
            ].copy
        self._latest = situation.now, source

    def collect(self) -> Iterator[Metric]:
        if self._latest is None:
            return
        at, source = self._latest
        meaning = "When a plan was last made."
        yield gauges("nodeherd_last_plan_timestamp_seconds", meaning, "scope", {self._scope: at})
        activities = dict.fromkeys(_ACTIVITIES[self._scope], at)
        yield gauges(AUTOSCALER + "last_activity", meaning, "activity", activities)
        if time.time() < at + SHOWN_FOR:
            yield from source()
            if self._scope is Scope.DISRUPT:
                yield from self._spend.collect()


def _count_failures(situation: Situation, made: Plan) -> None:
    earlier = situation.memory.grow.launches
    for group, launches in made.memory.grow.launches.items():
        before = earlier[group].backoff if group in earlier else None
        if (backoff := launches.backoff) and (not before or backoff.failed_at > before.failed_at):
            _FAILED_SCALE_UPS.labels(backoff.error_code).inc()
