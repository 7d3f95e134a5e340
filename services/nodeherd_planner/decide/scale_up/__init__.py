"""Buys nodes for pods that have no room."""

from nodeherd_planner.decide.scale_up.grow import plan_scale_up
from nodeherd_planner.decide.scale_up.purchase import Purchase, buy, place_pending, prices_of_shapes
from nodeherd_planner.decide.scale_up.result import NewNode

__all__ = ["NewNode", "Purchase", "buy", "place_pending", "plan_scale_up", "prices_of_shapes"]
