"""The cheapest way to pack items into bins of several kinds. Knows nothing of Kubernetes."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from nodeherd_planner.decide.scale_up.packing.greedy import pack_greedily
from nodeherd_planner.decide.scale_up.packing.problem import (
    Bins,
    Column,
    Packing,
    Problem,
    Values,
    Work,
)
from nodeherd_planner.decide.scale_up.packing.tail import pack_exactly, repack_tail

# More items have more money at stake, and so earn more work.
_WORK_FOR_AN_ITEM = 2_500
_MOST_WORK = 400_000
_SHARE_FOR_ROUNDING = 0.6
_WORK_TO_PROVE_FOR_AN_ITEM = 100
_LEAST_WORK_TO_PROVE = 250_000
_WORK_TO_PROVE = 1_000_000
_WORK_TO_VALUE = 60_000
# The search stops this close to the lower bound, and a proof when the bound can rise no more.
_GAP = 3e-3
_PROOF_GAP = 1e-5
_ROUNDINGS = 8
# More bins than any problem needs, and the whole number that stands for the largest of a demand.
_PLENTY = 10**8
_PARTS = 10_000
# In kinds times items. One of this size takes up to 100 kB to remember.
_SMALL = 512


def pack(problem: Problem) -> Packing:
    return (_pack_small if problem.most.size <= _SMALL else _pack_large)(problem)


def pack_roughly(problem: Problem) -> Packing:
    """With a fifth of the work, to compare many problems."""
    return _pack(problem, effort=0.2)


def tightest_bound(problem: Problem) -> float:
    """Spends more work on the bound than `pack` does."""
    packing = pack(problem)
    if not packing.columns:
        return packing.lower_bound
    from nodeherd_planner.decide.scale_up.packing.columns import Master

    wanted = _WORK_TO_PROVE_FOR_AN_ITEM * int(problem.demand.sum())
    work = Work(min(max(wanted, _LEAST_WORK_TO_PROVE), _WORK_TO_PROVE))
    master = Master(problem.without_dominated()[0], packing.columns, packing.values, work)
    master.relax(_PROOF_GAP)
    return max(master.bound, packing.lower_bound)


@lru_cache(maxsize=1)
def item_values(problem: Problem) -> Values:
    """What each item adds to the cost of the cheapest packing, if bins had no limits."""
    from nodeherd_planner.decide.scale_up.packing.columns import Master
    from nodeherd_planner.decide.scale_up.packing.fluid import fluid_values

    problem, work = _without_limits(problem), Work(_WORK_TO_VALUE)
    master = Master(problem, [], fluid_values(problem, work), work)
    master.relax(10 * _GAP)
    return master.proof


def lower_bounds(problem: Problem, demands: Values) -> Values:
    """For each row of `demands`, which may hold parts of items. No bin may be free."""
    from nodeherd_planner.decide.scale_up.packing.columns import Master
    from nodeherd_planner.decide.scale_up.packing.fluid import fluid_values

    problem, work = _without_limits(problem), Work(_WORK_TO_PROVE)
    proofs, columns = np.zeros((1, len(problem.demand))), list[Column]()
    for demand in demands[demands.any(axis=1)]:
        posed = replace(problem, demand=np.ceil(demand * _PARTS / demand.max()).astype(np.int64))
        work.left = max(work.left, 0) + _WORK_TO_VALUE
        best = proofs[(proofs @ posed.demand).argmax()]
        master = Master(posed, columns, best if best.any() else fluid_values(posed, work), work)
        master.bound = float(best @ posed.demand)
        master.relax(_GAP / 3)
        proofs = np.vstack([proofs, master.proof])
        columns = master.best_columns() if master.columns else []
    return np.asarray((demands @ proofs.T).max(axis=1))


def _without_limits(problem: Problem) -> Problem:
    plenty = np.full_like(problem.limit, _PLENTY)
    unlimited = replace(problem, limit=plenty, uses=problem.uses[:, :0], budget=problem.budget[:0])
    return unlimited.without_dominated()[0]


def _pack(whole: Problem, effort: float = 1.0) -> Packing:
    work = Work(effort * min(_WORK_FOR_AN_ITEM * int(whole.demand.sum()), _MOST_WORK))
    for_rounding = _SHARE_FOR_ROUNDING * work.left
    if bins := pack_exactly(whole, work):
        return Packing(bins, whole.cost(bins), whole.worth)
    problem, kinds = whole.without_dominated()
    if not len(kinds):
        return Packing([], 0.0, whole.worth)
    # HiGHS is slow to import, and a few pods have no need of it.
    from nodeherd_planner.decide.scale_up.packing.columns import Master, round_off
    from nodeherd_planner.decide.scale_up.packing.fluid import fluid_values
    from nodeherd_planner.decide.scale_up.packing.rationing import ration

    values = fluid_values(problem, work)
    bins = pack_greedily(problem, values)
    master = Master(problem, [(kind, load) for kind, load, _ in bins], values, work)
    master.relax(_GAP, keep=for_rounding)
    bins = repack_tail(problem, bins, work)
    for variant in range(_ROUNDINGS):
        if (work.left > 0 or not variant) and not _is_close(problem, bins, master.bound):
            rounded = repack_tail(problem, round_off(master, work, variant), work)
            bins = min(bins, rounded, key=problem.score)
    if len(problem.budget) and problem.after(bins).most.any():
        bins = ration(problem, bins, master.best_columns(), work)
    bins = [one._replace(kind=int(kinds[one.kind])) for one in bins]
    return Packing(bins, master.bound, master.values, master.best_columns())


def _is_close(problem: Problem, bins: list[Bins], bound: float) -> bool:
    left, cost, _ = problem.score(bins)
    return not left and cost <= bound * (1 + _GAP)


# Pods that stay pending pose the same problem to plan after plan.
_pack_large = lru_cache(maxsize=8)(_pack)
# Each search for a cheaper replacement poses the same hundreds of small ones.
_pack_small = lru_cache(maxsize=256)(_pack)
