"""Required affinity and anti-affinity between pods."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from nodeherd.model.keys import HOSTNAME
from nodeherd.model.pods import PodTerm, Shape
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED, Amounts, Mask
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.queries import Repelling, selected_by
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal
from nodeherd_planner.decide.scheduling.wording import describe_label, describe_pods


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    if shape.affinity:
        yield from _attracted(layout, shape)
    for term in shape.anti_affinity:
        yield _keeps_away(layout, shape, term)
    terms = layout.terms_against(shape)
    for key in sorted({term.topology_key for term in terms}):
        yield _kept_away(layout, key, [term for term in terms if term.topology_key == key])


def is_repelled(layout: Layout, shape: Shape) -> bool:
    return any(layout.tally(Repelling(term)).any() for term in layout.terms_against(shape))


def _attracted(layout: Layout, shape: Shape) -> Iterator[Check]:
    # A pod counts only if it matches all the terms.
    wanted = selected_by(*shape.affinity)
    near = [_near(layout, term.topology_key, layout.tally(wanted) > 0) for term in shape.affinity]
    # The first of pods that want each other's company has to start somewhere.
    is_first = not any(mask.any() for mask in near) and wanted.matches(shape, layout.namespaces)
    for term, mask in zip(shape.affinity, near, strict=True):
        passes = layout.nodes.has_label(term.topology_key) if is_first else mask
        yield Check(passes, partial(_lacks_company, layout, term))


def _lacks_company(layout: Layout, term: PodTerm, row: int) -> Refusal:
    key = term.topology_key
    if key in layout.nodes.hosts[row].node.labels:
        message = f"needs {describe_pods(term.selector)} {_domain(layout, key, row)}"
    else:
        message = f"has pod affinity by {key}, the node has no such label"
    return Refusal(Cause.POD_AFFINITY, message, key)


def _keeps_away(layout: Layout, shape: Shape, term: PodTerm) -> Check:
    key, unwanted = term.topology_key, selected_by(term)

    def refusal(row: int) -> Refusal:
        message = f"has anti-affinity to {describe_pods(term.selector)} {_domain(layout, key, row)}"
        return Refusal(Cause.POD_ANTI_AFFINITY, message, key)

    def copies() -> Amounts | int:
        if not unwanted.matches(shape, layout.namespaces):
            return UNLIMITED
        return np.where(layout.nodes.has_label(key), 1, UNLIMITED)

    return Check(~_near(layout, key, layout.tally(unwanted) > 0), refusal, copies)


def _kept_away(layout: Layout, key: str, terms: list[PodTerm]) -> Check:
    occupied = np.zeros(len(layout.nodes), np.bool_)
    for term in terms:
        occupied |= layout.tally(Repelling(term)) > 0

    def refusal(row: int) -> Refusal:
        message = f"a pod {_domain(layout, key, row)} has anti-affinity to it"
        return Refusal(Cause.POD_ANTI_AFFINITY, message, key)

    return Check(~_near(layout, key, occupied), refusal)


def _near(layout: Layout, key: str, occupied: Mask) -> Mask:
    """Nodes that share a domain with an occupied one. A node without the label is in none."""
    column = layout.nodes.label(key)
    domains = np.zeros(len(column.values), np.bool_)
    domains[column.codes[occupied & layout.nodes.has_label(key)]] = True
    return domains.take(column.codes)


def _domain(layout: Layout, key: str, row: int) -> str:
    labels = layout.nodes.hosts[row].node.labels
    return "on the node" if key == HOSTNAME else f"in {describe_label(key, labels)}"
