"""Publishes a scope's verdicts when they change, and less often the more there are."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from nodeherd.model.cycling import CycleRequest, Phase
from nodeherd.model.groups import Group
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.node_verdicts import NodeVerdict
from nodeherd.model.pod_verdicts import PodVerdict
from nodeherd.model.policy.unmatched import unmatched_settings
from nodeherd.model.priorities import priority_problems
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.model.setting import changed_settings
from nodeherd.store.formats import warn_once
from nodeherd.store.store import Store
from nodeherd.store.verdicts import (
    CycleStatus,
    OutdatedNodes,
    Overview,
    Tally,
    Verdicts,
    publish_purchase,
    publish_verdicts,
)
from nodeherd_planner.decision import Decision
from nodeherd_planner.recording.advice import Advice

# Up to this many verdicts are published at every change. Each thousand more adds a second's rest.
_FEW = 200
_REST_PER_VERDICT = 0.001
# Unchanged ones are published again, to show that they still hold.
_LONGEST_REST = 8.0


class VerdictPublisher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._said: object = None
        self._said_at = -math.inf
        # When a plan is needed, to publish a change that had to wait.
        self.due_at = math.inf
        self._advice = Advice()

    def publish(self, decision: Decision) -> None:
        plan, now = decision.plan, decision.input.now
        if plan.cost.added_per_hour:
            publish_purchase(self._store, decision.input.scope, plan.cost)
        saving = self._advice.recommended_saving(decision)
        surroundings = replace(_surroundings(decision), recommended_saving=saving)
        saying = (decision.reading.epoch, surroundings, plan.pods, plan.nodes)
        self.due_at = math.inf
        if now < self._said_at + _LONGEST_REST:
            if saying == self._said:
                return
            rest = (len(plan.pods) + len(plan.nodes) - _FEW) * _REST_PER_VERDICT
            if now < self._said_at + rest:
                self.due_at = self._said_at + min(rest, _LONGEST_REST)
                return
        tallies, outdated = _tally((*plan.pods, *plan.nodes)), _outdated(plan.nodes)
        overview = replace(surroundings, at=now, tallies=tallies, outdated=outdated)
        verdicts = Verdicts(now, plan.pods, plan.nodes, _back_offs(decision))
        publish_verdicts(self._store, decision.input.scope, overview, verdicts)
        self._said, self._said_at = saying, now


def _surroundings(decision: Decision) -> Overview:
    records = decision.snapshot.records
    unmatched = unmatched_settings(decision.input.policy, records[Group])
    for warning in unmatched:
        warn_once(warning)
    return Overview(
        0.0,
        decision.plan.groups,
        policy=decision.input.policy,
        flags=tuple(changed_settings(decision.input.policy)),
        pauses=records.config(PAUSES_CONFIG),
        obstacles=(
            *(one.obstacle for one in records[ScalingLease].values() if one.obstacle),
            *priority_problems(records, decision.input.policy.up),
            *unmatched,
        ),
        cycles=tuple(
            CycleStatus(key, at.phase or "New", at.cycled, len(at.nodes), at.message)
            for key, request in sorted(records[CycleRequest].items())
            if (at := request.standing).phase is not Phase.SUCCESSFUL
        ),
    )


def _back_offs(decision: Decision) -> dict[str, float]:
    return {
        group: launches.backoff.until
        for group, launches in decision.plan.memory.grow.launches.items()
        if launches.backoff and launches.backoff.until > decision.input.now
    }


def _tally(verdicts: Iterable[PodVerdict | NodeVerdict]) -> tuple[Tally, ...]:
    counts: Counter[tuple[str, str]] = Counter()
    first: dict[tuple[str, str], PodVerdict | NodeVerdict] = {}
    for verdict in verdicts:
        counts[verdict.outcome, verdict.reason] += 1
        first.setdefault((verdict.outcome, verdict.reason), verdict)
    return tuple(
        Tally(*kind, count, _subject(first[kind]), first[kind].message)
        for kind, count in counts.most_common()
    )


def _outdated(verdicts: Iterable[NodeVerdict]) -> tuple[OutdatedNodes, ...]:
    by_group = defaultdict(list)
    for verdict in (one for one in verdicts if one.outdated):
        by_group[verdict.group].append(verdict)
    return tuple(
        OutdatedNodes(group, len(nodes), nodes[0].node, nodes[0].outdated)
        for group, nodes in sorted(by_group.items())
    )


def _subject(verdict: PodVerdict | NodeVerdict) -> str:
    return verdict.pod if isinstance(verdict, PodVerdict) else verdict.node
