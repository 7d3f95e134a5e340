"""The status that its controller would give a PodDisruptionBudget."""

import re
from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from nodeherd.kube.convert.objects import ApiObject, BadField, Json, Part, decode
from nodeherd.model.base import Value
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Records
from nodeherd.model.selectors import selects
from nodeherd.model.workloads import Controller, PodDisruptionBudget

_AMOUNT = re.compile(r"([0-9]{1,9})(%?)")


class BudgetSpec(Value, frozen=True):
    """Each is a number of pods or a percentage."""

    min_available: str | None = None
    max_unavailable: str | None = None

    def __post_init__(self) -> None:
        for field, amount in (
            ("spec.minAvailable", self.min_available),
            ("spec.maxUnavailable", self.max_unavailable),
        ):
            if amount is not None and not _AMOUNT.fullmatch(amount):
                raise BadField(field, f"{amount!r} is not a number of pods or a percentage")


class _Spec(Part, frozen=True):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _Status(Part, frozen=True):
    disruptions_allowed: int | None = None


class _Budget(ApiObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def read_spec(raw: Json) -> tuple[str, BudgetSpec]:
    """With the budget's key. Raises BadField."""
    found = decode(raw, _Budget)
    amounts = found.spec.min_available, found.spec.max_unavailable
    return found.metadata.key, BudgetSpec(*(None if one is None else str(one) for one in amounts))


def give_status(raw: Json, records: Records) -> None:
    """For a hand-written budget. `records` holds it, its pods and their controllers."""
    if decode(raw, _Budget).status.disruptions_allowed is not None:
        return
    key, spec = read_spec(raw)
    budget = records[PodDisruptionBudget][key]
    shapes = {key for key, shape in records[Shape].items() if covers(budget, shape)}
    pods = [pod for pod in records[Pod].values() if pod.shape in shapes]
    records[PodDisruptionBudget][key] = with_status(budget, spec, pods, records)


def covers(budget: PodDisruptionBudget, shape: Shape) -> bool:
    in_namespace = budget.key.partition("/")[0] == shape.namespace
    return in_namespace and selects(budget.selector, shape.labels)


def with_status(
    budget: PodDisruptionBudget, spec: BudgetSpec, pods: Collection[Pod], records: Records
) -> PodDisruptionBudget:
    """`pods` are those that it covers, and `records` holds their controllers."""
    healthy = sum(pod.ready and pod.deleted_at is None for pod in pods)
    expected, desired = _expected_and_desired(spec, len(pods), _scale(pods, records))
    return replace(
        budget,
        disruptions_allowed=max(healthy - desired, 0) if expected else 0,
        current_healthy=healthy,
        desired_healthy=desired,
        expected_pods=expected,
    )


def _expected_and_desired(spec: BudgetSpec, pods: int, scale: int) -> tuple[int, int]:
    if spec.max_unavailable is not None:
        return scale, max(scale - _count(spec.max_unavailable, scale), 0)
    if spec.min_available is None:
        return 0, 0
    expected = scale if spec.min_available.endswith("%") else pods
    return expected, _count(spec.min_available, scale)


def _scale(pods: Collection[Pod], records: Records) -> int:
    """The replicas of the pods' controllers. One that the input lacks has as many as it shows."""
    scale = 0
    owners = Counter(f"{p.owner.kind}/{p.namespace}/{p.owner.name}" for p in pods if p.owner)
    for key, seen in owners.items():
        controller = records[Controller].get(key)
        scale += seen if controller is None or controller.replicas is None else controller.replicas
    return scale


def _count(amount: str, whole: int) -> int:
    return (int(amount[:-1]) * whole + 99) // 100 if amount.endswith("%") else int(amount)
