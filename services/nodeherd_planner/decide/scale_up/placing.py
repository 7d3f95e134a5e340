"""Places waiting pods on the nodes that exist or are on their way."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nodeherd.model.pods import Shape
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.scale_up.together import Gang, place_whole, waiting_gangs
from nodeherd_planner.decide.scheduling.arrays import UNLIMITED, Amounts

# By shape, then by row: how many pods are meant to go there.
Quotas = Mapping[str, Counter[int]]


def arriving_rows(result: SchedulingResult) -> list[int]:
    names = [*result.fleet.nodes_in(NodeState.STARTING), *result.fleet.upcoming]
    return [result.simulation.row_of(name) for name in names]


def place_anywhere(result: SchedulingResult, avoiding: Collection[int] = ()) -> None:
    _place_gangs(result, list(avoiding))
    while _place_each(result, list(avoiding)) and result.entangled:
        pass  # Placing one pod can open a node to another.


def place_without_splitting(result: SchedulingResult) -> None:
    """Like `place_anywhere`, but a gang for which no one node has room goes on waiting."""
    split = _place_gangs(result, [])
    left_out = {shape.key: result.waiting.pop(shape.key) for gang in split for shape in gang}
    place_anywhere(result)
    result.waiting.update(left_out)


def place_nominated(result: SchedulingResult) -> None:
    quotas: dict[str, Counter[int]] = defaultdict(Counter)
    for pod in result.pods:
        if pod.nominated_node and result.has_node(pod.nominated_node) and not pod.node:
            quotas[pod.shape][result.simulation.row_of(pod.nominated_node)] += 1
    place_by_quota(result, quotas)


def place_by_quota(result: SchedulingResult, quotas: Quotas) -> None:
    """Uses the quotas up."""
    placed = None
    while quotas and placed != len(result.placements):
        placed = len(result.placements)
        for shape in result.waiting_shapes():
            if quota := +quotas.get(shape.key, Counter()):
                rows = list(quota)
                room = np.zeros(len(result.simulation), np.int64)
                room[rows] = np.minimum(result.simulation.room(shape)[rows], list(quota.values()))
                quotas[shape.key].subtract(_fill(result, shape, room))


def place_some(result: SchedulingResult, shape: Shape, avoiding: Sequence[int], most: int) -> bool:
    """Places up to `most` pods on each node. Returns whether any took one."""
    room = result.simulation.room(shape)
    room[list(avoiding)] = 0
    return bool(_fill(result, shape, room, most))


def _place_gangs(result: SchedulingResult, avoiding: list[int]) -> list[Gang]:
    """Returns those for which no one node has room."""
    if not waiting_gangs(result):
        return []
    # Pods that must join others on their node have no choice, so no gang may take their room.
    for shape in filter(result.simulation.must_join_others, result.waiting_shapes()):
        while place_some(result, shape, avoiding, result.waiting[shape.key]):
            pass
    return [gang for gang in waiting_gangs(result) if not place_whole(result, gang, avoiding)]


def _place_each(result: SchedulingResult, avoiding: list[int]) -> bool:
    placed = len(result.placements)
    for shape in result.waiting_shapes():
        while place_some(result, shape, avoiding, result.waiting[shape.key]):
            if shape.key not in result.entangled or not result.waiting[shape.key]:
                break
    return len(result.placements) > placed


def _fill(
    result: SchedulingResult, shape: Shape, room: Amounts, most: int = UNLIMITED
) -> dict[int, int]:
    """Takes the tightest rows first, and real nodes before others. Returns the pods by row."""
    if shunned := result.shunned(shape):
        room[shunned] = 0
    rows = np.flatnonzero(room)
    turns = np.arange(len(room))
    if result.reserve:
        # Nodes that stand in for new ones take the turns that new ones would have had.
        turns[list(result.opened)] = len(room) + np.arange(len(result.opened))
    unreal = turns[rows] >= len(result.situation.snapshot.node_names())
    rows = rows[np.lexsort((turns[rows], room[rows], unreal))]
    # Once an entangled pod is placed, what was known of the other rows is out of date.
    most_rows = 1 if shape.key in result.entangled else result.waiting[shape.key]
    taken = {}
    for row in rows[:most_rows].tolist():
        if pods := min(int(room[row]), most, result.waiting[shape.key]):
            result.put(shape, row, pods)
            taken[row] = pods
    return taken
