"""The status that its controller would give a hand-written PodDisruptionBudget."""

import re
from collections import Counter

from msgspec.structs import replace

from nodeherd.kube.convert.objects import ApiObject, BadField, Json, Part, decode
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Records
from nodeherd.model.selectors import selects
from nodeherd.model.workloads import Controller, PodBudget


class _Spec(Part, frozen=True):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _Status(Part, frozen=True):
    disruptions_allowed: int | None = None


class _Budget(ApiObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def give_status(raw: Json, records: Records) -> None:
    """`records` holds the budget, its pods and their controllers. Raises BadField."""
    found = decode(raw, _Budget)
    if found.status.disruptions_allowed is not None:
        return
    budget = records[PodBudget][found.metadata.key]
    shapes = {
        key
        for key, shape in records[Shape].items()
        if shape.namespace == found.metadata.home and selects(budget.selector, shape.labels)
    }
    pods = [pod for pod in records[Pod].values() if pod.shape in shapes]
    healthy = sum(pod.ready and pod.deleted_at is None for pod in pods)
    expected, desired = _expected_and_desired(found.spec, len(pods), _scale(pods, records))
    records[PodBudget][budget.key] = replace(
        budget,
        disruptions_allowed=max(healthy - desired, 0) if expected else 0,
        current_healthy=healthy,
        desired_healthy=desired,
    )


def _expected_and_desired(spec: _Spec, pods: int, scale: int) -> tuple[int, int]:
    if spec.max_unavailable is not None:
        return scale, max(scale - _count(spec.max_unavailable, scale, "spec.maxUnavailable"), 0)
    if spec.min_available is None:
        return 0, 0
    expected = scale if str(spec.min_available).endswith("%") else pods
    return expected, _count(spec.min_available, scale, "spec.minAvailable")


def _scale(pods: list[Pod], records: Records) -> int:
    """The replicas of the pods' controllers. One that the input lacks has as many as it shows."""
    scale = 0
    owners = Counter(f"{p.owner.kind}/{p.namespace}/{p.owner.name}" for p in pods if p.owner)
    for key, seen in owners.items():
        controller = records[Controller].get(key)
        scale += seen if controller is None or controller.replicas is None else controller.replicas
    return scale


def _count(amount: int | str, whole: int, field: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9})(%?)", str(amount))
    if match is None:
        raise BadField(field, f"{amount!r} is not a number of pods or a percentage")
    return (int(match[1]) * whole + 99) // 100 if match[2] else int(match[1])
