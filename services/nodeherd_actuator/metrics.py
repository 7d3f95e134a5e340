"""Counts what came of actions."""

from contextlib import suppress

from prometheus_client import Counter, Gauge, Histogram

from nodeherd.model.actions import TERMINATED, Action, Grow, Outcome, RemoveUnregistered
from nodeherd.model.base import tag_of
from nodeherd.model.errors import Unavailable
from nodeherd.model.retirement import Cause, Retire
from nodeherd.runtime.metrics import AUTOSCALER, DURATION_BUCKETS
from nodeherd.store.events import decided_on_event_at
from nodeherd.store.store import Store

_ACTIONS = Counter("nodeherd_actions", "Actions that have ended.", ["kind", "outcome"])
_ADDED = Counter("nodeherd_nodes_added", "Machines that the cloud was asked for.", ["node_group"])
_REMOVED = Counter("nodeherd_nodes_removed", "Nodes that were ended.", ["node_group", "cause"])
_EVICTIONS = Counter("nodeherd_evictions", "Evictions that were asked for.", ["cause", "result"])
_REACTION = Histogram(
    "nodeherd_reaction_seconds",
    "From the newest change that a plan saw, to the cloud's accepting its purchase.",
    buckets=DURATION_BUCKETS,
)

_SCALED_UP = Counter(AUTOSCALER + "scaled_up_nodes", "Nodes added, except for cycles.")
_SCALED_DOWN = Counter(AUTOSCALER + "scaled_down_nodes", "Nodes scaled down.", ["reason"])
_EVICTED = Counter(AUTOSCALER + "evicted_pods", "Pods evicted by scale-down.", ["eviction_result"])
# It only rises, but a Counter's name would gain `_total`.
_UNREGISTERED = Gauge(
    AUTOSCALER + "old_unregistered_nodes_removed_count", "Instances ended for want of a Node."
)
_SCALE_DOWN = (Cause.EMPTY, Cause.UNDERUSED, Cause.UNREADY)

# Prometheus sees no increase in a series that begins at 1.
for _cause in _SCALE_DOWN:
    _SCALED_DOWN.labels(_cause)
for _kind in (Grow, Retire):
    for _outcome in Outcome:
        _ACTIONS.labels(tag_of(_kind), _outcome)
_EVICTED.labels("succeeded")


def count_action(store: Store, action: Action) -> None:
    """Call after each step."""
    if action.outcome is None:
        return
    _ACTIONS.labels(tag_of(type(action.intent)), action.outcome).inc()
    match action.intent, action.outcome:
        case Grow() as grow, Outcome.DONE:
            _ADDED.labels(grow.group).inc(grow.add)
            if not grow.cycle:
                _SCALED_UP.inc(grow.add)
                _time_reaction(store, action)
        case Retire() as retire, Outcome.DONE if TERMINATED in action.stages:
            _REMOVED.labels(retire.group, retire.cause).inc()
            if retire.cause in _SCALE_DOWN:
                _SCALED_DOWN.labels(retire.cause).inc()
        case RemoveUnregistered(), Outcome.DONE:
            _UNREGISTERED.inc()


def count_eviction(cause: str, *, evicted: bool) -> None:
    _EVICTIONS.labels(cause, "evicted" if evicted else "refused").inc()
    if evicted and cause in _SCALE_DOWN:
        _EVICTED.labels("succeeded").inc()


def _time_reaction(store: Store, action: Action) -> None:
    if action.requested_by != "planner" or action.ended_at is None:
        return
    with suppress(Unavailable):
        if (seen_at := decided_on_event_at(store, action.decision)) is not None:
            # The two clocks may be on different machines.
            _REACTION.observe(max(action.ended_at - seen_at, 0.0))
