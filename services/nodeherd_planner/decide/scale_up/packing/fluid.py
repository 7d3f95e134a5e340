"""The packing as if items and bins could both be cut. It is quick, and a good place to start."""

import numpy as np

from nodeherd_planner.decide.scale_up.packing.highs import Program
from nodeherd_planner.decide.scale_up.packing.problem import Problem, Values, Work


def fluid_values(problem: Problem, work: Work) -> Values:
    """By item: what one more would cost."""
    kinds, items, resources = problem.shares.shape
    known = len(problem.ceilings)
    # By kind and resource: the row that keeps the items within the room of the bins.
    rooms = known + np.arange(kinds * resources).reshape(kinds, resources)
    program = Program(np.hstack([problem.ceilings, np.zeros(rooms.size)]), work)
    limits = np.broadcast_to(np.arange(items, known), problem.limits_used.shape)
    entries = np.hstack([problem.limits_used, -np.ones(rooms.shape)])
    program.add_columns(problem.price, entries, rows=np.hstack([limits, rooms]))
    program.add_columns(*problem.left_out(items))
    kind, item = np.nonzero(problem.most * problem.is_open[:, None])
    entries = np.column_stack([-np.ones(len(item)), problem.shares[kind, item]])
    program.add_columns(np.zeros(len(item)), entries, rows=np.column_stack([item, rooms[kind]]))
    return program.solve()[2][:items]
