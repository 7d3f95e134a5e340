"""The status of a CapacityBuffer, as the API server holds it."""

from typing import Any

from nodeherd.model.buffers import ACTIVE_STRATEGY, RESOLVED, BufferStatus
from nodeherd.model.durations import format_instant


def status_patch(live: dict[str, Any], wanted: BufferStatus, now: float) -> dict[str, Any]:
    """A merge patch replaces a list whole, so it repeats the conditions that are not ours."""
    conditions = {one["type"]: one for one in live.get("status", {}).get("conditions", ())}
    for one in wanted.conditions:
        before = conditions.get(one.type, {})
        unchanged = before.get("status") == str(one.holds) and before.get("lastTransitionTime")
        conditions[one.type] = {
            "type": one.type,
            "status": str(one.holds),
            "reason": one.reason,
            "message": one.message,
            "lastTransitionTime": unchanged or format_instant(now),
            "observedGeneration": live["metadata"]["generation"],
        }
    status: dict[str, Any] = {"conditions": list(conditions.values())}
    if any(one.type == RESOLVED for one in wanted.conditions):
        size = wanted.size
        status |= {
            "provisioningStrategy": ACTIVE_STRATEGY if size else None,
            "replicas": size.replicas if size else None,
            "podTemplateRef": {"name": size.template} if size and size.template else None,
            "podTemplateGeneration": size.template_generation if size and size.template else None,
        }
    return {"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}, "status": status}
