"""Deployments."""

import math
import re

from msgspec.structs import replace

from nodeherd.kube.convert.admission import Admission
from nodeherd.kube.convert.disks import volumes_of
from nodeherd.kube.convert.objects import ApiObject, BadField, Count, Meta, Part
from nodeherd.kube.convert.pod_spec import PodTemplate
from nodeherd.kube.convert.selectors import LabelSelector, selector_of
from nodeherd.kube.convert.shapes import shape_of
from nodeherd.model.deployments import Deployment
from nodeherd.model.keys import RESTART_MARKER, SURGE
from nodeherd.model.pods import Shape


def template_shape(template: PodTemplate, owner: Meta, admission: Admission, field: str) -> Shape:
    meta = replace(template.metadata, name=owner.name, namespace=owner.namespace)
    pod = PodTemplate(meta, template.spec)
    try:
        return shape_of(pod, volumes_of(pod), admission)
    except BadField as error:
        raise error.under(field) from error


class _RollingUpdate(Part, frozen=True):
    max_unavailable: int | str = "25%"
    max_surge: int | str = "25%"


class _Strategy(Part, frozen=True):
    type: str = ""
    rolling_update: _RollingUpdate = _RollingUpdate()


class _Spec(Part, frozen=True):
    replicas: Count = 1
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()
    strategy: _Strategy = _Strategy()
    paused: bool = False


class _Condition(Part, frozen=True):
    reason: str = ""


class _Status(Part, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    conditions: tuple[_Condition, ...] = ()


class VersionedMeta(Meta, frozen=True):
    generation: int = 0


class DeploymentObject(ApiObject, frozen=True):
    metadata: VersionedMeta = VersionedMeta()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def record(self, admission: Admission) -> Deployment:
        meta, spec, status = self.metadata, self.spec, self.status
        observed = status.observed_generation >= meta.generation
        # A manifest that was written by hand may have no status.
        updated = status == _Status() or status.replicas == status.updated_replicas >= spec.replicas
        overdue = _Condition("ProgressDeadlineExceeded") in status.conditions
        choices = (one.annotation(SURGE).lower() for one in (meta, spec.template.metadata))
        return Deployment(
            meta.key,
            template_shape(spec.template, meta, admission, "spec.template"),
            selector_of(spec.selector) or (),
            spec.replicas,
            _max_unavailable(spec),
            spec.paused,
            rolling=not (observed and updated),
            updated=0 if updated else status.updated_replicas,
            stalled=observed and overdue,
            opted_out="false" in choices,
            restarted_for=spec.template.metadata.annotation(RESTART_MARKER),
        )


def _max_unavailable(spec: _Spec) -> int:
    """As the controller resolves it: rounded down, and 1 if no rollout could move otherwise."""
    if spec.strategy.type == "Recreate":
        return spec.replicas
    update = spec.strategy.rolling_update
    unavailable = math.floor(_pods(update.max_unavailable, spec.replicas, "maxUnavailable"))
    return unavailable or int(not _pods(update.max_surge, spec.replicas, "maxSurge"))


def _pods(amount: int | str, replicas: int, field: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,9})(%?)", str(amount))):
        problem = f"{amount!r} is not a number of pods or a percentage"
        raise BadField(f"spec.strategy.rollingUpdate.{field}", problem)
    return int(found[1]) * replicas / 100 if found[2] else int(found[1])
