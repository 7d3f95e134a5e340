"""Why nodes stay, what is under way, and what is paused."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric

from nodeherd.model.base import tag_of
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.node_verdicts import NodeOutcome, NodeReason
from nodeherd.model.pauses import Activity, read_pauses
from nodeherd.model.plans import Plan
from nodeherd.model.retirement import Retire
from nodeherd.runtime.metrics import AUTOSCALER, gauge, gauges
from nodeherd_planner.decide.disruption.stops import cooling_down
from nodeherd_planner.decide.situation import Situation


def removal_metrics(situation: Situation, made: Plan) -> Iterator[Metric]:
    yield from _verdicts(situation, made)
    yield from _under_way(situation)
    pauses = read_pauses(situation.snapshot.records.config(PAUSES_CONFIG), situation.now).values()
    yield gauges(
        "nodeherd_pauses",
        "Pauses in force on an activity, in one group or in all.",
        "activity",
        {one.value: sum(pause.activity in (None, one) for pause in pauses) for one in Activity},
    )


def _verdicts(situation: Situation, made: Plan) -> Iterator[Metric]:
    memory = made.memory.disrupt
    reasons = Counter(verdict.reason for verdict in made.nodes)
    yield gauges(
        "nodeherd_nodes",
        "Nodes, by the reason that `why` gives.",
        "reason",
        {reason.value: reasons[reason] for reason in NodeReason},
    )
    unneeded = memory.unneeded_since
    yield gauge(
        "nodeherd_unneeded_cost_per_hour",
        "What the unneeded nodes cost.",
        sum(state.price.per_hour for name in unneeded if (state := situation.fleet.group_of(name))),
    )
    yield gauge(AUTOSCALER + "unneeded_nodes_count", "Nodes that could go.", len(unneeded))
    kept = Counter(
        verdict.reason.value
        for verdict in made.nodes
        if verdict.outcome is NodeOutcome.KEEP and verdict.node not in unneeded
    )
    yield gauges(AUTOSCALER + "unremovable_nodes_count", "Nodes that must stay.", "reason", kept)
    # Where each group has its own delays, the cluster as a whole is never in one.
    shared = not situation.policy.down.scale_down_delay_type_local
    cooling = shared and cooling_down(situation, memory.last, "")
    yield gauge(AUTOSCALER + "scale_down_in_cooldown", "1 while removals wait.", bool(cooling))


def _under_way(situation: Situation) -> Iterator[Metric]:
    actions = situation.snapshot.ledger.actions
    kinds = Counter({"Grow": 0, "Retire": 0})
    ages = dict.fromkeys(kinds, 0.0)
    for action in actions:
        kind = tag_of(type(action.intent))
        kinds[kind] += 1
        ages[kind] = max(ages.get(kind, 0.0), situation.now - action.created_at)
    yield gauges("nodeherd_open_actions", "Actions under way.", "kind", kinds)
    yield gauges("nodeherd_oldest_action_seconds", "The age of the oldest of them.", "kind", ages)
    removals = [one.intent for one in actions if isinstance(one.intent, Retire)]
    yield gauge(
        AUTOSCALER + "pending_node_deletions",
        "Nodes that scale-down is removing.",
        sum(retire.cause.shrinks for retire in removals),
    )
