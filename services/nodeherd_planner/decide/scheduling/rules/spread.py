"""Topology spread constraints that say DoNotSchedule."""

from collections.abc import Iterator

import numpy as np

from nodeherd.model.keys import HOSTNAME
from nodeherd.model.pods import Shape, Spread
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED, Amounts, Mask
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.queries import Peers
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal
from nodeherd_planner.decide.scheduling.rules import node_affinity, taints
from nodeherd_planner.decide.scheduling.wording import describe_label


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    if not shape.spread:
        return
    labelled = np.ones(len(layout.nodes), np.bool_)
    for spread in shape.spread:
        has_key = _has_key(layout, spread.topology_key)
        labelled &= has_key.passes
        yield has_key
    for spread in shape.spread:
        # An empty selector counts no pods, so there is no skew.
        if spread.selector:
            eligible = labelled.copy()
            if spread.honours_affinity and node_affinity.is_choosy(shape):
                eligible &= node_affinity.selected(layout.nodes, shape)
            if spread.honours_taints:
                eligible &= taints.tolerated(layout, shape)
            yield _within_skew(layout, shape, spread, eligible)


def _has_key(layout: Layout, key: str) -> Check:
    return Check(
        layout.nodes.has_label(key),
        lambda _: Refusal(Cause.SPREAD, f"spreads over {key}, the node has no such label", key),
    )


def _within_skew(layout: Layout, shape: Shape, spread: Spread, eligible: Mask) -> Check:
    key, peers = spread.topology_key, Peers(shape.namespace, spread.selector)
    column = layout.nodes.label(key)
    tally = layout.tally(peers)
    hosts = np.flatnonzero((tally != 0) & eligible)
    by_code = np.bincount(column.codes[hosts], tally[hosts], len(column.values)).astype(np.int64)
    by_domain = by_code[column.in_use(eligible)]
    too_few = len(by_domain) < max(spread.min_domains, 1)
    least = 0 if too_few else int(by_domain.min())
    counts_itself = peers.matches(shape, layout.namespaces)

    def refusal(row: int) -> Refusal:
        labels = layout.nodes.hosts[row].node.labels
        place = "the node" if key == HOSTNAME else describe_label(key, labels)
        floor = (
            f"with only {len(by_domain)} of minDomains {spread.min_domains}"
            if too_few
            else f"and the emptiest has {least}"
        )
        message = (
            f"spreads with maxSkew {spread.max_skew}, but {place} would have "
            f"{by_code[column.codes[row]] + counts_itself} of these pods {floor}"
        )
        return Refusal(Cause.SPREAD, message, key)

    def copies() -> Amounts | int:
        if not counts_itself:
            return UNLIMITED
        here = by_code.take(column.codes)
        if too_few:
            return spread.max_skew - here
        if len(by_domain) == 1:
            return UNLIMITED
        # Filling the emptiest domain raises the minimum, as far as the next emptiest.
        floor: Amounts = np.where(here == least, np.partition(by_domain, 1)[1], least)
        return floor + spread.max_skew - here

    within = by_code + int(counts_itself) - least <= spread.max_skew
    return Check(within.take(column.codes), refusal, copies)
