"""Writes the status ConfigMap, in the YAML that Cluster Autoscaler has written since 1.30."""

from datetime import UTC, datetime
from typing import Any

import yaml

from nodeherd.model.durations import format_instant
from nodeherd.model.keys import AUTOSCALER
from nodeherd.model.status import Condition, Conditions, GroupStatus, NodeCounts, WriteStatus
from nodeherd_actuator.work import Done, Work

_Document = dict[str, Any]


def write_status(work: Work, status: WriteStatus) -> Done:
    # The plan's time, since a write that was held up says nothing of the present.
    at = work.action.created_at
    annotations = {AUTOSCALER + "last-updated": _go_time(at)}
    work.world.cluster.set_config(status.config_name, {"status": render(status, at)}, annotations)
    return Done(f"updated ConfigMap {status.config_name}")


def render(status: WriteStatus, at: float) -> str:
    document = {
        "time": _go_time(at),
        "autoscalerStatus": "Running",
        "clusterWide": _conditions(status.cluster, at),
        "nodeGroups": [_group(name, group, at) for name, group in status.groups.items()],
    }
    return yaml.safe_dump(document, sort_keys=False)


def _group(name: str, group: GroupStatus, at: float) -> _Document:
    found = _conditions(group.conditions, at)
    found["health"] |= {
        "cloudProviderTarget": group.target,
        "minSize": group.min_size,
        "maxSize": group.max_size,
    }
    if group.error_code:
        error = {"errorCode": group.error_code, "errorMessage": group.error_message}
        found["scaleUp"]["backoffInfo"] = error
    return {"name": name, **found}


def _conditions(conditions: Conditions, at: float) -> _Document:
    def condition(of: Condition, **details: object) -> _Document:
        times = {
            "lastProbeTime": format_instant(at),
            "lastTransitionTime": format_instant(of.since),
        }
        return {"status": of.status, **details, **times}

    return {
        "health": condition(conditions.health, nodeCounts=_counts(conditions.nodes)),
        "scaleUp": condition(conditions.scale_up),
        "scaleDown": condition(conditions.scale_down, candidates=conditions.candidates),
    }


def _counts(nodes: NodeCounts) -> _Document:
    return {
        "registered": {
            "total": nodes.total,
            "ready": nodes.ready,
            "notStarted": nodes.starting,
            "beingDeleted": nodes.leaving,
            "unready": {"total": nodes.unready},
        },
        "longUnregistered": nodes.long_unregistered,
        "unregistered": nodes.unregistered,
    }


def _go_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S.%f +0000 UTC")
