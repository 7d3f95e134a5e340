"""Settings that are valid, and have no effect because they name nothing that exists."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from nodeherd.model.cycling import NodeGroup
from nodeherd.model.disruption_budgets import EACH_GROUP
from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.keys import ACCELERATOR_LABELS
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.pods import Shape
from nodeherd.model.policy import Policy
from nodeherd.model.policy.cycling import ALL_GROUPS
from nodeherd.model.records import Records
from nodeherd.model.workloads import Namespace

# How alike two names are, from 0 to 1, when one is the other with a letter or two mistyped.
_A_TYPO = 0.85


def unmatched_settings(policy: Policy, records: Records) -> list[str]:
    """The watcher checks the cloud's settings, and its findings come with each poll."""
    return [
        *(line for poll in records[CloudPoll].values() for line in poll.unmatched),
        *_of_groups(policy, records[Group]),
        *_of_labels(policy, records),
        *_of_passing_things(policy, records),
        *_of_cycling(policy, records),
    ]


def unmatched(
    setting: str, names: Iterable[str], kind: str, known: Collection[str], likeness: float = 0.0
) -> Iterator[str]:
    """Says nothing of a name that nothing in `known` is so like, and so nothing if it is empty."""
    for name in names:
        for nearest in () if name in known else get_close_matches(name, sorted(known), 1, likeness):
            yield f"{setting} has no effect on {name}, which is no {kind}; the nearest is {nearest}"


def _of_groups(policy: Policy, groups: Collection[str]) -> Iterator[str]:
    for budget in policy.disruption.disruption_budget:
        if budget.group not in ("", EACH_GROUP):
            yield from unmatched(f"--disruption-budget {budget}", [budget.group], "group", groups)
    cycled = (name for name in policy.cycle.observers.cycle_groups if name != ALL_GROUPS)
    yield from unmatched("--cycle-groups", cycled, "group", groups)


def _of_labels(policy: Policy, records: Records) -> Iterator[str]:
    up = policy.up
    keys = {
        "--balancing-label": up.balancing_label,
        "--balancing-ignore-label": up.balancing_ignore_label,
    }
    if not (up.gpu_total or any(keys.values())) or not (nodes := _nodes_and_templates(records)):
        return
    types = {one.labels[key] for one in nodes for key in ACCELERATOR_LABELS if key in one.labels}
    if up.gpu_total and not types:
        yield "--gpu-total has no effect, since no node or group has an accelerator label"
    yield from unmatched("--gpu-total", (one.type for one in up.gpu_total), "GPU type", types)
    labels = {key for one in nodes for key in one.labels}
    for setting, names in keys.items():
        if names and not up.balance_similar_node_groups:
            yield f"{setting} has no effect without --balance-similar-node-groups"
        yield from unmatched(setting, names, "label of a node", labels)


def _of_passing_things(policy: Policy, records: Records) -> Iterator[str]:
    """A taint, a condition or a scheduler's pods may well be absent, so only a typo is told."""
    health, conditions = policy.health, policy.disruption.repair_condition
    if health.startup_taint or health.status_taint:
        taints = {taint.key for one in _nodes_and_templates(records) for taint in one.taints}
        yield from unmatched("--startup-taint", health.startup_taint, "taint", taints, _A_TYPO)
        yield from unmatched("--status-taint", health.status_taint, "taint", taints, _A_TYPO)
    if conditions:
        seen = {key.partition("=")[0] for one in records[Node].values() for key in one.conditions}
        types = (one.partition("=")[0] for one in conditions)
        yield from unmatched("--repair-condition", types, "node condition", seen, _A_TYPO)
    if names := policy.up.allowed_scheduler_names:
        used = {shape.scheduler for shape in records[Shape].values()}
        yield from unmatched("--allowed-scheduler-names", names, "pod's scheduler", used, _A_TYPO)


def _of_cycling(policy: Policy, records: Records) -> Iterator[str]:
    observers = policy.cycle.observers
    if not policy.cycle.cycling:
        given = {"--cycle-groups": observers.cycle_groups, "--max-node-age": observers.max_node_age}
        yield from (f"{flag} has no effect with --cycling=false" for flag in given if given[flag])
        return
    if observers.max_node_age and not (observers.cycle_groups or records[NodeGroup]):
        yield "--max-node-age replaces no node without --cycle-groups or a NodeGroup"
    default, namespaces = Policy().cycle.observers, records[Namespace]
    if observers.namespaces != default.namespaces:
        yield from unmatched("--namespaces", observers.namespaces, "namespace", namespaces)
    if observers.cnr_namespace != default.cnr_namespace:
        yield from unmatched("--cnr-namespace", [observers.cnr_namespace], "namespace", namespaces)


def _nodes_and_templates(records: Records) -> list[Node | NodeTemplate]:
    templates = (one.template for one in records[Group].values() if one.template)
    return [*records[Node].values(), *templates]
