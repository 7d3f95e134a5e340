"""Finds out-of-date nodes, and takes each request to cycle some through its phases."""

from nodeherd_planner.decide.cycle.planning import plan_cycles
from nodeherd_planner.decide.cycle.reservation import reserve_replacements

__all__ = ["plan_cycles", "reserve_replacements"]
