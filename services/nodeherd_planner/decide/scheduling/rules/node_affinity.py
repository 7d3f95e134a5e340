"""A pod's node selector and required node affinity."""

from collections.abc import Iterable, Iterator

import numpy as np

from nodeherd.model.nodes import Node
from nodeherd.model.pods import Shape
from nodeherd.model.selectors import NodeTerm, Requirement
from nodeherd_planner.decide.scheduling.arrays import Mask
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.node_table import Host, NodeTable
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal
from nodeherd_planner.decide.scheduling.wording import describe_label, describe_requirement


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    if is_choosy(shape):
        hosts = layout.nodes.hosts
        yield Check(selected(layout.nodes, shape), lambda row: _refusal(shape, hosts[row].node))


def is_choosy(shape: Shape) -> bool:
    return bool(shape.node_selector) or shape.node_terms is not None


def selected(nodes: NodeTable, shape: Shape) -> Mask:
    passes = meet_all(nodes, _selector(shape))
    if shape.node_terms is not None:
        passes &= meet_any(nodes, shape.node_terms)
    return passes


def meet_any(nodes: NodeTable, terms: Iterable[NodeTerm]) -> Mask:
    passes = np.zeros(len(nodes), np.bool_)
    for term in terms:
        if term.labels or term.fields:
            met = meet_all(nodes, term.labels)
            for field in term.fields:
                met &= _named(nodes, field)
            passes |= met
    return passes


def meet_all(nodes: NodeTable, requirements: Iterable[Requirement]) -> Mask:
    passes = np.ones(len(nodes), np.bool_)
    for requirement in requirements:
        passes &= _meet(nodes, requirement)
    return passes


def describe_unmet(terms: tuple[NodeTerm, ...], node: Node) -> str:
    """What a node that meets none of the terms would need, and what it has."""
    needs: dict[str, None] = {}
    has: dict[str, None] = {}
    for term in terms:
        unmet = [
            (requirement, values)
            for requirements, values in (
                (term.labels, node.labels),
                (term.fields, {"metadata.name": node.key}),
            )
            for requirement in requirements
            if not requirement.holds(values)
        ]
        for requirement, values in unmet[:1]:
            needs[describe_requirement(requirement)] = None
            is_name = values.get(requirement.key) == node.key
            has["another name" if is_name else describe_label(requirement.key, values)] = None
    if not needs:
        return "has a node affinity that matches no node"
    return f"needs {' or '.join(needs)}, the node has {' and '.join(has)}"


def _meet(nodes: NodeTable, requirement: Requirement) -> Mask:
    """The usual operators do not visit each value: there are as many hostnames as nodes."""
    key = requirement.key
    match requirement.operator:
        case "In":
            return nodes.label(key).among(requirement.values)
        case "NotIn" if requirement.values:
            return ~nodes.label(key).among(requirement.values)
        case "Exists":
            return nodes.has_label(key)
        case "DoesNotExist":
            return ~nodes.has_label(key)
    return nodes.label(key).where(
        lambda value: value is not None and requirement.holds({key: value})
    )


def _named(nodes: NodeTable, field: Requirement) -> Mask:
    named = nodes.column(_name).among(field.values if field.key == "metadata.name" else ())
    if len(field.values) != 1 or field.operator not in ("In", "NotIn"):
        return np.zeros_like(named)
    return named if field.operator == "In" else ~named


def _name(host: Host, _: str) -> str:
    return host.node.key


def _selector(shape: Shape) -> tuple[Requirement, ...]:
    pairs = sorted(shape.node_selector.items())
    return tuple(Requirement(key, "In", (value,)) for key, value in pairs)


def _refusal(shape: Shape, node: Node) -> Refusal:
    for requirement in _selector(shape):
        if not requirement.holds(node.labels):
            message = describe_unmet((NodeTerm((requirement,)),), node)
            return Refusal(Cause.NODE_AFFINITY, message, requirement.key)
    return Refusal(Cause.NODE_AFFINITY, describe_unmet(shape.node_terms or (), node))
