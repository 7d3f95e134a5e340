"""Nodes, groups, limits and cost."""

import math
from collections.abc import Callable, Iterator

from prometheus_client import Metric

from nodeherd.model.groups import CloudPoll
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd.runtime.metrics import AUTOSCALER, gauge, gauges
from nodeherd_planner.decide.fleet import GroupState
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.status.conditions import current_status


def fleet_metrics(situation: Situation) -> Iterator[Metric]:
    yield from _groups(situation)
    yield from _freshness(situation)
    yield from _autoscaler_status(situation)
    yield from _autoscaler_limits(situation)


def _by_group(
    situation: Situation, name: str, meaning: str, value: Callable[[GroupState], float]
) -> Metric:
    values = {group: value(state) for group, state in situation.fleet.groups.items()}
    return gauges(name, meaning, "node_group", values)


def _groups(situation: Situation) -> Iterator[Metric]:
    groups = situation.fleet.groups.values()
    yield gauges(
        "nodeherd_group_nodes",
        "A group's nodes, and the machines that it expects.",
        "node_group state",
        {
            (one.name, state): count
            for one in groups
            for state, count in (
                ("ready", one.ready),
                ("unready", one.unready),
                ("arriving", one.starting + one.on_their_way),
            )
        },
    )
    yield gauges(
        "nodeherd_cost_per_hour",
        "A group's target size, or its prepaid nodes if they are more, times its price.",
        "node_group estimated",
        {
            (one.name, str(one.price.estimated).lower()): one.price.per_hour
            * max(one.target, one.group.prepaid)
            for one in groups
        },
    )
    cap = situation.policy.up.max_price_per_hour
    yield gauge(
        "nodeherd_max_price_per_hour",
        "The cap on what all groups cost. Infinite if there is none.",
        math.inf if cap is None else cap,
    )
    yield _by_group(
        situation,
        "nodeherd_group_headroom",
        "How far a group is below its maximum size.",
        lambda one: max(one.group.max_size - one.target, 0),
    )
    yield _by_group(
        situation,
        "nodeherd_group_backed_off",
        "1 while a group rests after a failed launch.",
        lambda one: one.backoff is not None,
    )


def _freshness(situation: Situation) -> Iterator[Metric]:
    snapshot, fleet = situation.snapshot, situation.fleet
    poll = snapshot.records[CloudPoll].get("cloud")
    seen_at = {"cloud": poll.started_at if poll else 0, "cluster": snapshot.ledger.fresh_at or 0}
    yield gauges(
        "nodeherd_view_timestamp_seconds", "How current the last plan's view was.", "of", seen_at
    )
    yield gauges(
        "nodeherd_scaling_held",
        "1 while something keeps the whole cluster from being scaled.",
        "reason",
        {"TooManyUnready": bool(fleet.unhealthy), "LeaseNotHeld": bool(fleet.not_leader)},
    )


def _autoscaler_status(situation: Situation) -> Iterator[Metric]:
    """The figures of the status ConfigMap."""
    status = current_status(situation, unneeded=(), before=None)
    nodes = status.cluster.nodes
    states = {
        "ready": nodes.ready,
        "unready": nodes.unready,
        "notStarted": nodes.starting,
        "unregistered": nodes.unregistered,
        "longUnregistered": nodes.long_unregistered,
    }
    yield gauges(AUTOSCALER + "nodes_count", "Nodes in the cluster.", "state", states)
    safe = not situation.fleet.unhealthy
    yield gauge(AUTOSCALER + "cluster_safe_to_autoscale", "0 if too many are unready.", safe)
    managed = {"autoscaled": len(status.groups)}
    yield gauges(AUTOSCALER + "node_groups_count", "Groups managed.", "node_group_type", managed)
    of_group = AUTOSCALER + "node_group_"
    yield _by_group(situation, of_group + "min_count", "Least size.", lambda g: g.group.min_size)
    yield _by_group(situation, of_group + "max_count", "Most size.", lambda g: g.group.max_size)
    yield _by_group(situation, of_group + "target_count", "Target size.", lambda g: g.target)
    yield _by_group(
        situation,
        of_group + "healthiness",
        "0 if too many of a group's nodes are unready.",
        lambda one: status.groups[one.name].conditions.health.status == "Healthy",
    )
    yield gauges(
        of_group + "backoff_status",
        "1 while a group rests after a failed launch.",
        "node_group reason",
        {(name, one.error_code): bool(one.error_code) for name, one in status.groups.items()},
    )


def _autoscaler_limits(situation: Situation) -> Iterator[Metric]:
    fleet, policy = situation.fleet, situation.policy.up
    most = sum(one.group.max_size for one in fleet.groups.values())
    most = min(most, policy.max_nodes_total or most)
    yield gauge(AUTOSCALER + "max_nodes_count", "The most nodes that there may be.", most)
    for resource, unit, per_unit in ((CPU, "cores", 1000), (MEMORY, "bytes", 1)):
        yield gauge(
            f"{AUTOSCALER}cluster_{resource}_current_{unit}",
            "The capacity of all nodes.",
            fleet.totals.get(resource, 0) / per_unit,
        )
        bounds = policy.total_bounds()[resource]
        yield gauges(
            f"{AUTOSCALER}{resource}_limits_{unit}",
            "The bounds on that capacity.",
            "direction",
            {"minimum": bounds.low / per_unit, "maximum": bounds.high / per_unit},
        )
