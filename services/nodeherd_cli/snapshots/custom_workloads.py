"""Custom resources in `--add`. Their kinds are unknown, so pod templates are found by shape."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from nodeherd.kube.convert.objects import BadField, Count, Json, Part, decode
from nodeherd.kube.convert.storage import ClaimObject
from nodeherd_cli.snapshots.workloads import Template, Workload, identity_of

_BUILT_IN_GROUPS = ("", "apps", "autoscaling", "batch", "extensions", "policy")
# Charts are full of these, and no operator makes pods from them.
_WITHOUT_PODS = (
    "Certificate",
    "ExternalSecret",
    "PodMonitor",
    "PrometheusRule",
    "ServiceMonitor",
    "VirtualService",
)


class _Replicated(Part, frozen=True):
    template: Template
    replicas: Count | None = None
    volume_claim_templates: tuple[ClaimObject, ...] = ()


@dataclass
class CustomResource:
    # As `Kind namespace/name`.
    title: str
    workloads: list[Workload] = field(default_factory=list)
    # It has one template and does not say how many pods to make of it.
    assumed_one: bool = False
    # It may make pods that `workloads` leaves out.
    incomplete: bool = False


def may_make_pods(group: str, kind: str) -> bool:
    """Of a kind that is not read otherwise."""
    return not (group in _BUILT_IN_GROUPS or group.endswith(".k8s.io") or kind in _WITHOUT_PODS)


def read_custom(kind: str, raw: Json, minimums: dict[str, int]) -> CustomResource:
    """Raises BadField.

    `spec.template` counts, as in an Argo Rollout. A deeper template counts if `replicas` stands
    beside it, as in a PyTorchJob. Without that it may be a pattern in a policy, and make nothing.
    """
    whole = decode(raw, dict[str, Any])
    parts = list(_with_templates(whole.get("spec")))
    namespace, name = identity_of(raw)
    found = CustomResource(f"{kind} {namespace}/{name}", incomplete=not parts)
    for path, part in parts:
        if path != "spec" and not str(part.get("replicas")).isdigit():
            found.incomplete = True
            continue
        if not name:
            raise BadField("metadata.name", "it is missing")
        try:
            spec = decode(msgspec.json.encode(part), _Replicated)
        except BadField as error:
            raise error.under(path) from error
        minimum = minimums.get(f"{kind}/{namespace}/{name}", 0) if path == "spec" else 0
        found.assumed_one |= spec.replicas is None and not minimum
        count = 0 if spec.replicas == 0 else max(spec.replicas or 1, minimum)
        template, claims = (spec.template, f"{path}.template"), spec.volume_claim_templates
        found.workloads.append(Workload(kind, namespace, name, *template, range(count), {}, claims))
    return found


def _with_templates(spec: object) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each mapping whose `template` is a pod's, after its path."""
    unseen = [("spec", spec)]
    while unseen:
        path, value = unseen.pop()
        match value:
            case dict({"template": {"spec": {"containers": list()}}}):
                yield path, value
            case dict():
                unseen += [(f"{path}.{key}", item) for key, item in value.items()]
            case list():
                unseen += [(f"{path}[{index}]", item) for index, item in enumerate(value)]
