"""Label selectors, node selectors, taints and tolerations."""

from collections.abc import Iterable
from typing import Literal

from nodeherd.kube.convert.objects import Part
from nodeherd.model.selectors import Labels, NodeTerm, Requirement, Selector, Taint, Toleration


class Expression(Part, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class LabelSelector(Part, frozen=True):
    match_labels: Labels = {}
    match_expressions: tuple[Expression, ...] = ()


class _NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[_NodeSelectorTerm, ...] = ()


class ApiTaint(Part, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""

    def taint(self) -> Taint:
        return Taint(self.key, self.effect, self.value)


class ApiToleration(Part, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def toleration(self) -> Toleration:
        return Toleration(self.key, self.operator or "Equal", self.value, self.effect)


def selector_of(selector: LabelSelector | None, also: Iterable[Expression] = ()) -> Selector:
    if selector is None:
        return None
    labels = [Expression(key, "In", (value,)) for key, value in selector.match_labels.items()]
    return _requirements([*labels, *selector.match_expressions, *also])


def node_terms_of(selector: NodeSelector | None) -> tuple[NodeTerm, ...] | None:
    if selector is None:
        return None
    return tuple(
        NodeTerm(_requirements(term.match_expressions), _requirements(term.match_fields))
        for term in selector.node_selector_terms
    )


def _requirements(expressions: Iterable[Expression]) -> tuple[Requirement, ...]:
    """In one order and without repeats, so that equal selectors give equal shapes."""
    distinct = {(each.key, each.operator, tuple(sorted(each.values))) for each in expressions}
    return tuple(Requirement(*requirement) for requirement in sorted(distinct))
