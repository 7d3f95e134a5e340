"""CapacityBuffers and PodTemplates."""

from nodeherd.kube.convert.admission import Admission
from nodeherd.kube.convert.deployments import VersionedMeta, template_shape
from nodeherd.kube.convert.objects import ApiObject, BadField, Count, Part, Quantities, amounts
from nodeherd.kube.convert.pod_spec import PodTemplate as ApiPodTemplate
from nodeherd.model.buffers import (
    ACTIVE_STRATEGY,
    WINDOW_ANNOTATION,
    BufferCondition,
    BufferSize,
    BufferStatus,
    CapacityBuffer,
    PodTemplate,
)
from nodeherd.model.disruption_budgets import Window, parse_window
from nodeherd.model.pods import Owner


class PodTemplateObject(ApiObject, frozen=True):
    metadata: VersionedMeta = VersionedMeta()
    template: ApiPodTemplate = ApiPodTemplate()

    def record(self, admission: Admission) -> PodTemplate:
        shape = template_shape(self.template, self.metadata, admission, "template")
        return PodTemplate(self.metadata.key, shape, self.metadata.generation)


class _Reference(Part, frozen=True):
    name: str = ""
    kind: str = ""


class _Spec(Part, frozen=True):
    provisioning_strategy: str = ACTIVE_STRATEGY
    pod_template_ref: _Reference = _Reference()
    scalable_ref: _Reference = _Reference()
    replicas: Count | None = None
    percentage: Count | None = None
    limits: Quantities = {}


class _Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _Status(Part, frozen=True):
    replicas: int | None = None
    pod_template_ref: _Reference = _Reference()
    pod_template_generation: int = 0
    conditions: tuple[_Condition, ...] = ()

    def record(self) -> BufferStatus:
        template = self.pod_template_ref.name, self.pod_template_generation
        return BufferStatus(
            None if self.replicas is None else BufferSize(self.replicas, *template),
            tuple(
                BufferCondition(one.type, one.status == "True", one.reason, one.message)
                for one in self.conditions
            ),
        )


class BufferObject(ApiObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def record(self) -> CapacityBuffer:
        """One that cannot be served gets a record that says why."""
        meta, spec, status = self.metadata, self.spec, self.status.record()
        scalable = spec.scalable_ref
        try:
            self._check()
            limits, window = amounts(spec.limits, "spec.limits"), self._window()
        except BadField as error:
            return CapacityBuffer(meta.key, meta.uid, fault=str(error), status=status)
        return CapacityBuffer(
            meta.key,
            meta.uid,
            spec.pod_template_ref.name,
            Owner(scalable.kind, scalable.name) if scalable.name else None,
            spec.replicas,
            spec.percentage,
            limits,
            window,
            status=status,
        )

    def _check(self) -> None:
        spec = self.spec
        if spec.provisioning_strategy != ACTIVE_STRATEGY:
            raise BadField("spec.provisioningStrategy", f"only {ACTIVE_STRATEGY} is served")
        if bool(spec.pod_template_ref.name) == bool(spec.scalable_ref.name):
            raise BadField("spec", "it needs one of podTemplateRef and scalableRef")
        by_share = spec.percentage is not None and spec.scalable_ref.name
        if spec.replicas is None and not (by_share or spec.limits):
            raise BadField("spec", "it needs replicas, limits, or a percentage of a scalableRef")

    def _window(self) -> Window | None:
        text = self.metadata.annotation(WINDOW_ANNOTATION).strip()
        try:
            return parse_window(text) if text else None
        except ValueError as error:
            raise BadField(f"metadata.annotations.{WINDOW_ANNOTATION}", str(error)) from error
