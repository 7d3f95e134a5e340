"""Lower bounds on the cost of a packing.

Give each item any value. If no bin can hold more value than its price, no packing costs less than
the value of all the items. Bins that can hold more are limited in number, and their excess is
taken off.
"""

import numpy as np

from nodeherd_planner.decide.scale_up.packing.problem import Problem, Values


def bound_from(problem: Problem, values: Values, held: Values) -> float:
    """`held` is, for each kind, at least the most value that one bin can hold."""
    # Any multiple of the values serves as well. The best makes some kind just break even.
    scales = problem.price[held > 0] / held[held > 0]
    excess = np.maximum(scales[:, None] * held - problem.price, 0) @ problem.limit
    return float((scales * (values @ problem.demand) - excess).max(initial=0))


def bound_by_volume(problem: Problem) -> float:
    """Needs no search, so it holds up where one runs out of work.

    Give each resource any rate. An item then pays at least for its share of the bin in which that
    share is cheapest.
    """
    # The rates that best explain the bins' own prices.
    paid = problem.price > 0
    for_a_dollar = problem.capacity[paid] / problem.price[paid, None]
    scale = np.maximum(for_a_dollar.max(axis=0, initial=0), 1)
    rates = np.maximum(np.linalg.lstsq(for_a_dollar / scale, np.ones(paid.sum()))[0], 0) / scale
    per_volume = problem.price / np.maximum(problem.capacity @ rates, 1e-12)
    cheapest = np.where(problem.most > 0, per_volume[:, None], np.inf).min(axis=0, initial=np.inf)
    return float((np.nan_to_num(cheapest, posinf=0) * (problem.needs @ rates)) @ problem.demand)
