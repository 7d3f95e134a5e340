"""Seats waiting pods on the nodes that exist or are on their way."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nodeherd.model.pods import Shape
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scale_up.basket import Basket
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED, Amounts

# By shape, then by row: how many pods are meant to go there.
Quotas = Mapping[str, Counter[int]]


def arriving_rows(basket: Basket) -> list[int]:
    names = [*basket.fleet.nodes_in(NodeState.STARTING), *basket.fleet.upcoming]
    return [basket.simulation.row_of(name) for name in names]


def seat_anywhere(basket: Basket, avoiding: Collection[int] = ()) -> None:
    while _seat_each(basket, list(avoiding)) and basket.entangled:
        pass  # One pod's seat can open another's.


def seat_nominated(basket: Basket) -> None:
    quotas: dict[str, Counter[int]] = defaultdict(Counter)
    for pod in basket.pods:
        if pod.nominated_node and basket.has_node(pod.nominated_node) and not pod.node:
            quotas[pod.shape][basket.simulation.row_of(pod.nominated_node)] += 1
    seat_by_quota(basket, quotas)


def seat_by_quota(basket: Basket, quotas: Quotas) -> None:
    """Uses the quotas up."""
    seated = None
    while quotas and seated != len(basket.seats):
        seated = len(basket.seats)
        for shape in basket.waiting_shapes():
            if quota := +quotas.get(shape.key, Counter()):
                rows = list(quota)
                room = np.zeros(len(basket.simulation), np.int64)
                room[rows] = np.minimum(basket.simulation.room(shape)[rows], list(quota.values()))
                quotas[shape.key].subtract(_fill(basket, shape, room))


def seat_some(basket: Basket, shape: Shape, avoiding: Sequence[int], most: int) -> bool:
    """Seats up to `most` pods on each node. Returns whether any took one."""
    room = basket.simulation.room(shape)
    room[list(avoiding)] = 0
    return bool(_fill(basket, shape, room, most))


def _seat_each(basket: Basket, avoiding: list[int]) -> bool:
    seated = len(basket.seats)
    for shape in basket.waiting_shapes():
        while seat_some(basket, shape, avoiding, basket.waiting[shape.key]):
            if shape.key not in basket.entangled or not basket.waiting[shape.key]:
                break
    return len(basket.seats) > seated


def _fill(basket: Basket, shape: Shape, room: Amounts, most: int = UNLIMITED) -> dict[int, int]:
    """Takes the tightest rows first, and real nodes before others. Returns the pods by row."""
    rows = np.flatnonzero(room)
    turns = np.arange(len(room))
    if basket.reserve:
        # Nodes that stand in for new ones take the turns that new ones would have had.
        turns[list(basket.opened)] = len(room) + np.arange(len(basket.opened))
    unreal = turns[rows] >= len(basket.situation.snapshot.node_names())
    rows = rows[np.lexsort((turns[rows], room[rows], unreal))]
    # Once an entangled pod is seated, what was known of the other rows is out of date.
    most_rows = 1 if shape.key in basket.entangled else basket.waiting[shape.key]
    taken = {}
    for row in rows[:most_rows].tolist():
        if pods := min(int(room[row]), most, basket.waiting[shape.key]):
            basket.put(shape, row, pods)
            taken[row] = pods
    return taken
