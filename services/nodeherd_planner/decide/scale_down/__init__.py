"""Removes the nodes that are not needed, and replaces those that cost too much."""

from nodeherd_planner.decide.scale_down.candidates import Steering
from nodeherd_planner.decide.scale_down.planning import scale_down

__all__ = ["Steering", "scale_down"]
