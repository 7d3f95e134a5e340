"""The cheapest way to pack items into bins of several kinds. Knows nothing of Kubernetes."""

from functools import lru_cache

from nodeherd_planner.decide.scale_up.packing.greedy import pack_greedily
from nodeherd_planner.decide.scale_up.packing.problem import Bins, Packing, Problem, Work
from nodeherd_planner.decide.scale_up.packing.tail import pack_exactly, repack_tail

_WORK = 400_000
_WORK_KEPT_FOR_ROUNDING = 0.6 * _WORK
_WORK_TO_PROVE = 1_200_000
# The search stops this close to the lower bound, and a proof when the bound can rise no more.
_GAP = 3e-3
_PROOF_GAP = 1e-5
_ROUNDINGS = 8
# In kinds times items. One of this size takes up to 100 kB to remember.
_SMALL = 512


def pack(problem: Problem) -> Packing:
    return (_pack_small if problem.most.size <= _SMALL else _pack_large)(problem)


def tightest_bound(problem: Problem) -> float:
    """Spends more work on the bound than `pack` does."""
    packing = pack(problem)
    if not packing.columns:
        return packing.lower_bound
    from nodeherd_planner.decide.scale_up.packing.columns import Master

    work = Work(_WORK_TO_PROVE)
    master = Master(problem.without_dominated(), packing.columns, packing.values, work)
    master.relax(_PROOF_GAP)
    return max(master.bound, packing.lower_bound)


def _pack(whole: Problem) -> Packing:
    work = Work(_WORK)
    if bins := pack_exactly(whole, work):
        return Packing(bins, whole.cost(bins), whole.worth)
    problem = whole.without_dominated()
    if not problem.most.any():
        return Packing([], 0.0, problem.worth)
    # HiGHS is slow to import, and a few pods have no need of it.
    from nodeherd_planner.decide.scale_up.packing.columns import Master, round_off
    from nodeherd_planner.decide.scale_up.packing.fluid import fluid_values

    values = fluid_values(problem, work)
    bins = pack_greedily(problem, values)
    master = Master(problem, [(kind, load) for kind, load, _ in bins], values, work)
    master.relax(_GAP, keep=_WORK_KEPT_FOR_ROUNDING)
    bins = repack_tail(problem, bins, work)
    for variant in range(_ROUNDINGS):
        if work.left > 0 and not _is_close(problem, bins, master.bound):
            rounded = repack_tail(problem, round_off(master, work, variant), work)
            bins = min(bins, rounded, key=problem.score)
    return Packing(bins, master.bound, master.values, master.best_columns())


def _is_close(problem: Problem, bins: list[Bins], bound: float) -> bool:
    left, cost, _ = problem.score(bins)
    return not left and cost <= bound * (1 + _GAP)


# Pods that stay pending pose the same problem to plan after plan.
_pack_large = lru_cache(maxsize=8)(_pack)
# Each search for a cheaper replacement poses the same hundreds of small ones.
_pack_small = lru_cache(maxsize=256)(_pack)
