"""From a pod or a template to its shape."""

from collections.abc import Iterable

from msgspec.structs import astuple

from nodeherd.kube.convert.admission import Admission
from nodeherd.kube.convert.disks import PodVolumes
from nodeherd.kube.convert.objects import Meta
from nodeherd.kube.convert.pod_spec import AffinityTerm, PodSpec, PodTemplate, SpreadConstraint
from nodeherd.kube.convert.requests import effective_requests, with_pod_level_defaults
from nodeherd.kube.convert.selectors import Expression, node_terms_of, selector_of
from nodeherd.model.pods import DEFAULT_SCHEDULER, ClaimReference, HostPort, PodTerm, Shape, Spread
from nodeherd.model.selectors import Labels


def shape_of(pod: PodTemplate, volumes: PodVolumes, admission: Admission) -> Shape:
    meta = pod.metadata
    spec = admission.admit(meta.home, with_pod_level_defaults(pod.spec))
    affinity = spec.affinity
    references = tuple(
        ClaimReference(one.name, one.resource_claim_name, one.resource_claim_template_name)
        for one in spec.resource_claims
    )
    return Shape(
        namespace=meta.home,
        labels=meta.labels,
        requests=effective_requests(spec, pod.status),
        priority=spec.priority or 0,
        preempts=spec.preemption_policy != "Never",
        node_selector=spec.node_selector,
        node_terms=node_terms_of(affinity.node_affinity.required),
        tolerations=tuple(sorted({each.toleration() for each in spec.tolerations}, key=astuple)),
        host_ports=_host_ports(spec),
        affinity=tuple(_pod_term(term, meta) for term in affinity.pod_affinity.required),
        anti_affinity=tuple(_pod_term(term, meta) for term in affinity.pod_anti_affinity.required),
        spread=tuple(
            _spread(constraint, meta.labels)
            for constraint in spec.topology_spread_constraints
            if constraint.when_unsatisfiable == "DoNotSchedule"
        ),
        claims=volumes.claims,
        inline_disks=volumes.disks,
        scheduler=spec.scheduler_name or DEFAULT_SCHEDULER,
        unsupported=_unsupported(references),
        resource_claims=references,
        ephemeral_claims=volumes.ephemeral,
    ).keyed()


def _unsupported(references: tuple[ClaimReference, ...]) -> str:
    for one in references:
        if not (one.claim or one.template):
            return f"its DRA claim {one.name} names neither a ResourceClaim nor a template"
    return ""


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = [container for container in spec.init_containers if container.is_sidecar]
    ports = {
        HostPort(number, port.protocol or "TCP", port.host_ip or "0.0.0.0")
        for container in (*sidecars, *spec.containers)
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    }
    return tuple(sorted(ports, key=astuple))


def _pod_term(term: AffinityTerm, pod: Meta) -> PodTerm:
    # The API server merges label keys once, at creation. A label changed since then is not read.
    written = term.label_selector.match_expressions if term.label_selector else ()
    merged = {(expression.key, expression.operator) for expression in written}
    own = [
        *_own_values(term.match_label_keys, pod.labels, same=True),
        *_own_values(term.mismatch_label_keys, pod.labels, same=False),
    ]
    unmerged = [each for each in own if (each.key, each.operator) not in merged]
    names_none = not term.namespaces and term.namespace_selector is None
    return PodTerm(
        term.topology_key,
        selector_of(term.label_selector, unmerged),
        (pod.home,) if names_none else tuple(sorted(set(term.namespaces))),
        selector_of(term.namespace_selector),
    )


def _spread(constraint: SpreadConstraint, labels: Labels) -> Spread:
    own = _own_values(constraint.match_label_keys, labels, same=True)
    return Spread(
        constraint.topology_key,
        constraint.max_skew,
        selector_of(constraint.label_selector, own),
        constraint.min_domains,
        honours_affinity=constraint.node_affinity_policy == "Honor",
        honours_taints=constraint.node_taints_policy == "Honor",
    )


def _own_values(keys: Iterable[str], labels: Labels, *, same: bool) -> list[Expression]:
    return [
        Expression(key, "In" if same else "NotIn", (labels[key],)) for key in keys if key in labels
    ]
