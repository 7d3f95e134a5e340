"""The cheapest way to pack items into bins of several kinds. Knows nothing of Kubernetes."""

from functools import lru_cache

from nodeherd_planner.decide.scale_up.packing.bound import quick_bound
from nodeherd_planner.decide.scale_up.packing.greedy import pack_greedily
from nodeherd_planner.decide.scale_up.packing.problem import Packing, Problem

# Beyond this many items the solver's work outgrows a plan, and the greedy packing stands.
_MOST_ITEMS = 120
_CLOSE_ENOUGH = 1.0001


# Pods that stay pending pose the same problem to plan after plan.
@lru_cache(maxsize=8)
def pack(problem: Problem, prove: bool) -> Packing:
    """`prove` asks for the tightest lower bound, and gives the same bins."""
    greedy = Packing(pack_greedily(problem), quick_bound(problem))
    left, cost, _ = problem.score(greedy.bins)
    settled = not left and cost <= greedy.lower_bound * _CLOSE_ENOUGH
    if settled or not greedy.bins or len(problem.demand) > _MOST_ITEMS:
        return greedy
    # HiGHS is slow to import, and a lone pod has no need of it.
    from nodeherd_planner.decide.scale_up.packing.columns import improve

    return improve(problem, greedy, prove)
