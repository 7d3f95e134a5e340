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


def most_held(problem: Problem, values: Values) -> Values:
    """A ceiling for each kind: the best load if items could be cut, under one resource alone."""
    held = problem.most @ values
    for needs, capacity in zip(problem.needs.T, problem.capacity.T, strict=True):
        order = np.argsort(needs / np.maximum(values, 1e-30), kind="stable")
        sizes = problem.most[:, order] * needs[order].astype(np.float64)
        room = capacity[:, None] - (sizes.cumsum(axis=1) - sizes)
        taken = np.where(sizes > 0, np.clip(room / np.maximum(sizes, 1), 0, 1), 1)
        held = np.minimum(held, (taken * problem.most[:, order]) @ values[order])
    return np.asarray(held)


def quick_bound(problem: Problem) -> float:
    packable = problem.most.any(axis=0)
    guesses = [problem.worth]
    if len(problem.demand) > 1:
        guesses += list(problem.needs.T.astype(np.float64))
    by_size = max(
        bound_from(problem, guess * packable, most_held(problem, guess * packable))
        for guess in guesses
    )
    # A bin holds a whole number of items, which tells most when they are large.
    each = np.ones(len(problem.demand)) * packable
    return max(by_size, bound_from(problem, each, np.floor(most_held(problem, each) + 1e-9)))
