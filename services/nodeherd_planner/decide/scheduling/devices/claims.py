"""What a pod's resource claims ask for, wherever it runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from nodeherd.model.devices import (
    DEVICE_KINDS,
    ClaimSpec,
    DeviceClass,
    DeviceRequest,
    ResourceClaim,
    ResourceClaimTemplate,
)
from nodeherd.model.pods import Shape
from nodeherd.model.records import Listed, Records
from nodeherd_planner.decide.scheduling.devices.selectors import Selectors, selector

if TYPE_CHECKING:
    from nodeherd_planner.decide.scheduling.indexes import Indexes


class PodClaims(NamedTuple):
    # Those that it names, and shares with every other pod that does.
    shared: list[ResourceClaim]
    # Each pod gets one of its own from each template.
    own: tuple[ClaimSpec, ...]
    # What keeps it from every node, such as a claim that does not exist.
    fault: str

    @property
    def specs(self) -> tuple[ClaimSpec, ...]:
        return *(claim.spec for claim in self.shared), *self.own


def read_claims(indexes: "Indexes", shape: Shape) -> PodClaims:
    shared, own, faults = {}, [], []
    for entry in shape.resource_claims:
        if not entry.template:
            claim = indexes.records[ResourceClaim].get(f"{shape.namespace}/{entry.claim}")
            if claim is None or claim.deleting:
                state = "is being deleted" if claim else "does not exist"
                faults.append(f"its ResourceClaim {entry.claim} {state}")
            else:
                shared[claim.key] = claim
        elif (spec := _from_template(indexes, shape, entry.name, entry.template)) is None:
            faults.append(f"its ResourceClaimTemplate {entry.template} does not exist")
        else:
            own.append(spec)
    return PodClaims(list(shared.values()), tuple(own), next(iter(faults), ""))


def why_unsupported(indexes: "Indexes", shape: Shape) -> str:
    """Why the pod cannot be simulated. Empty if it can."""
    if shape.unsupported or not shape.resource_claims:
        return shape.unsupported
    records = indexes.records
    if unread := [kind for kind in DEVICE_KINDS if kind not in records[Listed]]:
        return f"it has DRA claims, and no {' or '.join(unread)} objects could be read"
    for spec in read_claims(indexes, shape).specs:
        if spec.unsupported:
            return f"its DRA claim asks for {spec.unsupported}"
        for alternatives in spec.requests:
            known = [one for one in alternatives if one.device_class in records[DeviceClass]]
            selectors = [selectors_of(records, request) for request in known]
            problems = (selector(one).problem for each in selectors for one in each)
            if problem := next(filter(None, problems), ""):
                return f"a selector of its DRA claim cannot be evaluated: {problem}"
            kinds = [indexes.devices.only_unsupported(one) for one in selectors]
            if kinds and all(kinds):
                return f"its DRA claim asks for {kinds[0]}"
    return ""


def requests_of(*specs: ClaimSpec) -> Iterator[DeviceRequest]:
    return (request for spec in specs for options in spec.requests for request in options)


def selectors_of(records: Records, request: DeviceRequest) -> Selectors:
    """What a device must satisfy. The request's class must exist."""
    return *records[DeviceClass][request.device_class].selectors, *request.selectors


def _from_template(indexes: "Indexes", shape: Shape, name: str, template: str) -> ClaimSpec | None:
    records = indexes.records
    if found := records[ResourceClaimTemplate].get(f"{shape.namespace}/{template}"):
        return found.spec
    # A pod that has its claim already needs the template no longer.
    generated = (
        f"{shape.namespace}/{pod.generated_claims.get(name)}"
        for pod in indexes.pods_by_node.get("", {}).values()
        if pod.shape == shape.key
    )
    key = min((key for key in generated if key in records[ResourceClaim]), default="")
    return records[ResourceClaim][key].spec if key else None
