"""Workload manifests, reduced to what `--add` needs: a pod template and a number of copies."""

from dataclasses import dataclass

from msgspec import Raw, json

from nodeherd.kube.convert.objects import ApiObject, BadField, Count, Json, Part, decode
from nodeherd.kube.convert.storage import ClaimObject
from nodeherd.model.keys import TEMPLATE_HASH
from nodeherd.model.selectors import Labels

# Those whose pods have fixed names come first.
WORKLOAD_KINDS = (
    "Pod",
    "StatefulSet",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
)

# Stands for the hash that a controller gives the pods of a new revision.
_REVISION = "added"


class _Meta(Part, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: Labels = {}
    annotations: dict[str, Raw] = {}

    @property
    def identity(self) -> tuple[str, str]:
        """The namespace, and the name or the stem of the one that the object will be given."""
        return self.namespace or "default", self.name or self.generate_name.rstrip("-")


class _Named(Part, frozen=True):
    metadata: _Meta = _Meta()


class Template(Part, frozen=True):
    metadata: _Meta = _Meta()
    spec: dict[str, Raw] = {}


class _Ordinals(Part, frozen=True):
    start: Count = 0


class _Spec(Part, frozen=True):
    template: Template
    replicas: Count | None = None
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[ClaimObject, ...] = ()


class _Controller(Part, frozen=True):
    spec: _Spec
    metadata: _Meta = _Meta()


class _Schedule(Part, frozen=True):
    job_template: _Controller
    suspend: bool = False


class _CronJob(Part, frozen=True):
    spec: _Schedule
    metadata: _Meta = _Meta()


class _Target(Part, frozen=True):
    kind: str = ""
    name: str = ""


class _ScalerSpec(Part, frozen=True):
    scale_target_ref: _Target = _Target()
    min_replicas: Count = 1


class _Scaler(ApiObject, frozen=True):
    spec: _ScalerSpec = _ScalerSpec()


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    template: Template
    # Where the template is in the manifest, for messages.
    template_field: str
    ordinals: range
    # Those that the controller gives each pod.
    labels: Labels
    claim_templates: tuple[ClaimObject, ...] = ()


def read_minimum(raw: Json) -> tuple[str, int]:
    """Of a HorizontalPodAutoscaler: `Kind/namespace/name` of its target, and its fewest pods."""
    scaler = decode(raw, _Scaler)
    target = scaler.spec.scale_target_ref
    return f"{target.kind}/{scaler.metadata.home}/{target.name}", scaler.spec.min_replicas


def identity_of(raw: Json) -> tuple[str, str]:
    return decode(raw, _Named).metadata.identity


def read_workload(kind: str, raw: Json, minimums: dict[str, int]) -> Workload:
    """Raises BadField."""
    if kind == "Pod":
        pod = decode(raw, Template)
        meta, spec, field = pod.metadata, _Spec(pod), ""
    elif kind == "CronJob":
        cron = decode(raw, _CronJob)
        meta, spec = cron.metadata, cron.spec.job_template.spec
        field = "spec.jobTemplate.spec.template"
        if cron.spec.suspend:
            spec = _Spec(spec.template, suspend=True)
    else:
        controller = decode(raw, _Controller)
        meta, spec, field = controller.metadata, controller.spec, "spec.template"
    namespace, name = meta.identity
    if not name:
        raise BadField("metadata.name", "it is missing")
    count = _count(kind, spec, minimums.get(f"{kind}/{namespace}/{name}", 0))
    first = spec.ordinals.start if kind == "StatefulSet" else 1
    ordinals = range(first, first + (0 if _is_helm_test(meta) else count))
    labels = _controller_labels(kind, name)
    claims = spec.volume_claim_templates
    return Workload(kind, namespace, name, spec.template, field, ordinals, labels, claims)


def _count(kind: str, spec: _Spec, minimum: int) -> int:
    if kind not in ("Job", "CronJob"):
        # An autoscaler leaves a workload of no replicas alone.
        return 0 if spec.replicas == 0 else max(spec.replicas or 1, minimum)
    if spec.suspend:
        return 0
    return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


def _controller_labels(kind: str, name: str) -> Labels:
    if kind in ("Job", "CronJob"):
        return {"job-name": name, "batch.kubernetes.io/job-name": name}
    revisions = {"Deployment": TEMPLATE_HASH, "StatefulSet": "controller-revision-hash"}
    return {revisions[kind]: _REVISION} if kind in revisions else {}


def _is_helm_test(meta: _Meta) -> bool:
    """`helm template` prints these, but `helm install` does not create them."""
    hook = meta.annotations.get("helm.sh/hook")
    return hook is not None and str(json.decode(hook)).startswith("test")
