"""`--balance-similar-node-groups`: a new node goes to the smallest of the groups that are alike."""

from collections import Counter

from nodeherd.model.keys import HOSTNAME, LEGACY_ZONE, REGION, ZONE
from nodeherd.model.policy.scale_up import ScaleUpPolicy
from nodeherd.model.quantities import MEMORY, Resources
from nodeherd.model.selectors import Labels
from nodeherd_planner.decide.fleet import Template
from nodeherd_planner.decide.scale_up.ranking import Rank
from nodeherd_planner.decide.scale_up.result import SchedulingResult

_MAY_DIFFER = {
    HOSTNAME,
    REGION,
    ZONE,
    "alpha.eksctl.io/instance-id",
    "alpha.eksctl.io/nodegroup-name",
    "eks.amazonaws.com/nodegroup",
    "failure-domain.beta.kubernetes.io/region",
    LEGACY_ZONE,
    "k8s.amazonaws.com/eniConfig",
    "kops.k8s.io/instancegroup",
    "lifecycle",
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.disk.csi.azure.com/zone",
    "topology.k8s.aws/zone-id",
}


def find_similar_groups(result: SchedulingResult, ranks: dict[str, Rank]) -> dict[str, list[str]]:
    """For each group, those that may stand in for it, itself among them."""
    if not result.situation.policy.up.balance_similar_node_groups:
        return {name: [name] for name in ranks}
    # Balancing outranks prices and expanders, but neither a group's health nor spot.
    standing = {name: (rank[0], rank[-1]) for name, rank in ranks.items()}
    return {
        name: [
            other
            for other in ranks
            if standing[other] == standing[name] and _similar(result, name, other)
        ]
        for name in ranks
    }


def _similar(result: SchedulingResult, one: str, other: str) -> bool:
    policy = result.situation.policy.up
    first, second = result.template(one), result.template(other)
    # Groups from a file always differ in the labels of their own node selectors.
    names = {
        key for name in (one, other) for key in result.fleet.groups[name].group.node_selector or ()
    }
    if _compared(first.node.labels, names, policy) != _compared(second.node.labels, names, policy):
        return False
    if policy.balancing_label:
        return True
    sizes = first.node.capacity, second.node.capacity
    return (
        all(_close(*sizes, name, 0.015 if name == MEMORY else 0) for name in sizes[0] | sizes[1])
        and _all_close(first.node.allocatable, second.node.allocatable)
        and _all_close(_free(first), _free(second))
    )


def _compared(labels: Labels, names: set[str], policy: ScaleUpPolicy) -> Labels:
    if policy.balancing_label:
        return {key: labels.get(key, "") for key in policy.balancing_label}
    ignored = _MAY_DIFFER.union(names, policy.balancing_ignore_label)
    return {key: value for key, value in labels.items() if key not in ignored}


def _free(template: Template) -> Resources:
    free = Counter(template.node.allocatable)
    for shape in template.daemon_pods.values():
        free.subtract(shape.requests)
    return +free


def _all_close(one: Resources, other: Resources) -> bool:
    return all(_close(one, other, name, 0.05) for name in one | other)


def _close(one: Resources, other: Resources, name: str, tolerance: float) -> bool:
    amounts = one.get(name, 0), other.get(name, 0)
    return max(amounts) - min(amounts) <= tolerance * max(amounts)
