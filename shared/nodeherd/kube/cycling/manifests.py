"""Our records as the objects that Cyclops's schemas describe."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from nodeherd.kube.cycling.kinds import API_VERSION, REQUESTS, STATUSES
from nodeherd.model.cycling import (
    CANCELLED_BY,
    CycleRequest,
    NewRequest,
    NodeReport,
    OldNode,
    RequestStatus,
    Stage,
)
from nodeherd.model.durations import format_instant

Manifest = dict[str, Any]

_LONGEST_NAME = 253
_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def request_manifest(request: NewRequest) -> Manifest:
    return {
        "apiVersion": API_VERSION,
        "kind": REQUESTS.name,
        "metadata": {
            "name": request.name,
            "namespace": request.namespace,
            "labels": {"name": request.origin},
            "annotations": {"reason": request.reason},
        },
        "spec": _plain(request.spec),
    }


def cancellation(by: str) -> Manifest:
    """A merge patch."""
    return {"metadata": {"annotations": {CANCELLED_BY: by}}}


def request_status(standing: RequestStatus) -> Manifest:
    """For a merge patch."""
    replacements = standing.progress.replacements if standing.progress else ()
    waiting = set(standing.waiting)
    buying = [new.since for new in replacements if new.stage is not Stage.READY]
    return {
        "phase": standing.phase,
        "message": standing.message,
        "nodesToTerminate": standing.nodes,
        "nodesAvailable": [old for old in standing.nodes if old.name in waiting],
        "currentNodes": [new.old for new in replacements],
        "activeChildren": sum(new.report is not None for new in replacements),
        "numNodesCycled": standing.cycled,
        **({"scaleUpStarted": format_instant(min(buying))} if buying else {}),
    }


def node_status_manifest(request: CycleRequest, old: OldNode, report: NodeReport) -> Manifest:
    owner = {"apiVersion": API_VERSION, "kind": REQUESTS.name, "name": request.name}
    return {
        "apiVersion": API_VERSION,
        "kind": STATUSES.name,
        "metadata": {
            "name": f"{request.name}-{old.name}"[:_LONGEST_NAME].rstrip(".-"),
            "labels": {"name": request.name},
            "ownerReferences": [{**owner, "uid": request.uid, "controller": True}],
        },
        "spec": {"nodeName": old.name, "cycleSettings": _plain(request.spec.cycle_settings)},
        "status": {
            "phase": report.phase.value,
            "message": report.waits_for,
            "currentNode": _plain(old),
            "startedTimestamp": format_instant(report.started_at),
            "timeoutTimestamp": format_instant(min(report.timeout_at, _END_OF_TIME)),
        },
    }


def _plain(value: msgspec.Struct) -> Manifest:
    return msgspec.json.decode(msgspec.json.encode(value), type=Manifest)
