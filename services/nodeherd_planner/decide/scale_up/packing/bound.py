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
