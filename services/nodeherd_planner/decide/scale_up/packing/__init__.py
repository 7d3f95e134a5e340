"""The cheapest way to pack items into bins of several kinds. Knows nothing of Kubernetes."""

from functools import lru_cache

from nodeherd_planner.decide.scale_up.packing.bound import quick_bound
from nodeherd_planner.decide.scale_up.packing.greedy import pack_greedily
from nodeherd_planner.decide.scale_up.packing.problem import Packing, Problem


@lru_cache(maxsize=8)
def pack(problem: Problem) -> Packing:
    bins = pack_greedily(problem)
    return Packing(bins, quick_bound(problem))
