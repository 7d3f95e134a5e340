"""What a group's nodes teach about its next one, by majority, so that no odd node spoils it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_low

from nodeherd.model.keys import HOSTNAME, INSTANCE_TYPE
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.policy.health import HealthPolicy
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels, Taint
from nodeherd_planner.decide.fleet.node_states import is_passing_taint
from nodeherd_planner.decide.scheduling.node_storage import names_node

_PLATFORM_PREFIXES = ("topology.", "kubernetes.io/", "beta.kubernetes.io/", "failure-domain.")


def is_platform_label(key: str) -> bool:
    """Whether the kubelet, the cloud or a CSI driver sets it, rather than a person."""
    return key.startswith(_PLATFORM_PREFIXES) or key == INSTANCE_TYPE or "csi." in key


def typical_node(
    nodes: Sequence[Node], expected: NodeTemplate | None, policy: HealthPolicy
) -> NodeTemplate:
    """`expected` breaks ties, and has a vote of its own on taints."""
    return NodeTemplate(
        typical_amounts([node.allocatable for node in nodes]),
        _typical_labels(nodes, expected.labels if expected else {}),
        _typical_taints(nodes, expected, policy),
        typical_amounts([node.capacity for node in nodes]),
    )


def typical_by_type(nodes: Sequence[Node]) -> list[NodeTemplate]:
    """The typical size of each instance type among the nodes."""
    by_type = defaultdict(list)
    for node in nodes:
        by_type[node.labels.get(INSTANCE_TYPE, "")].append(node)
    return [
        NodeTemplate(
            typical_amounts([node.allocatable for node in alike]),
            capacity=typical_amounts([node.capacity for node in alike]),
        )
        for alike in by_type.values()
    ]


def typical_amounts(samples: Sequence[Resources]) -> Resources:
    """The median of each amount that at least half of the samples have."""
    typical = {}
    for name in sorted({name for sample in samples for name in sample}):
        amounts = [sample[name] for sample in samples if sample.get(name)]
        if 2 * len(amounts) >= len(samples):
            typical[name] = median_low(amounts)
    return typical


def _typical_labels(nodes: Sequence[Node], expected: Labels) -> Labels:
    # A label that repeats a node's name would lead a new node to that one's local volumes.
    keys = Counter(
        one[0] for node in nodes for one in node.labels.items() if not names_node(one, node)
    )
    votes = Counter(label for node in nodes for label in node.labels.items())
    # Values come from one node where they can, so that the zone labels agree with each other.
    ranked = sorted(nodes, key=lambda node: -sum(votes[label] for label in node.labels.items()))
    labels = {}
    for key, count in sorted(keys.items()):
        wins_tie = key in expected or is_platform_label(key)
        if key != HOSTNAME and 2 * count + wins_tie > len(nodes):
            values = [node.labels[key] for node in ranked if key in node.labels]
            labels[key] = max(values, key=values.count)
    return labels


def _typical_taints(
    nodes: Sequence[Node], expected: NodeTemplate | None, policy: HealthPolicy
) -> tuple[Taint, ...]:
    ballots = [node.taints for node in nodes] + ([expected.taints] if expected else [])
    votes = Counter(taint for taints in ballots for taint in set(taints))
    kept = [
        taint
        for taint, count in votes.items()
        if 2 * count + bool(expected and taint in expected.taints) > len(ballots)
        and any(taint in node.taints for node in nodes)
        and not is_passing_taint(taint.key, policy)
    ]
    return tuple(sorted(kept, key=str))
