"""Publishes a scope's verdicts when they change, and less often the more there are."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from nodeherd.model.cycling import CycleRequest, Phase
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.node_verdicts import NodeVerdict
from nodeherd.model.plans import Scope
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
    not_cycled,
    publish_purchase,
    publish_verdicts,
)
from nodeherd_planner.decide.disruption.observers import node_groups
from nodeherd_planner.decision import Decision, situation_of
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
        overview = _with_notices(overview, decision)
        verdicts = Verdicts(now, plan.pods, plan.nodes)
        publish_verdicts(self._store, decision.input.scope, overview, verdicts)
        self._said, self._said_at = saying, now


def _surroundings(decision: Decision) -> Overview:
    records = decision.snapshot.records
    searches = (
        decision.input.scope is Scope.DISRUPT and decision.input.policy.down.replace_with_cheaper
    )
    return Overview(
        0.0,
        decision.plan.groups,
        policy=decision.input.policy,
        flags=tuple(changed_settings(decision.input.policy)),
        pauses=records.config(PAUSES_CONFIG),
        obstacles=tuple(one.obstacle for one in records[ScalingLease].values() if one.obstacle),
        search_stopped=searches and decision.plan.memory.disrupt.replacement_cursor > 0,
        cycles=tuple(
            CycleStatus(key, at.phase or "New", at.cycled, len(at.nodes), at.message)
            for key, request in sorted(records[CycleRequest].items())
            if (at := request.standing).phase is not Phase.SUCCESSFUL
        ),
    )


def _with_notices(overview: Overview, decision: Decision) -> Overview:
    """These look at every node, so only the scope that does so anyway looks, as it publishes."""
    policy, records = decision.input.policy, decision.snapshot.records
    if decision.input.scope is not Scope.DISRUPT:
        return overview
    unmatched = (*priority_problems(records, policy.up), *unmatched_settings(policy, records))
    uncycled = {one.group for one in overview.outdated if one.group and policy.cycle.cycling}
    if uncycled:
        watchers = node_groups(situation_of(decision.snapshot, decision.input)).values()
        uncycled -= {name for one in watchers for name in one.spec.groups}
    for warning in (*unmatched, *map(not_cycled, sorted(uncycled))):
        warn_once(warning)
    return replace(overview, unmatched=unmatched, uncycled=tuple(sorted(uncycled)))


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
