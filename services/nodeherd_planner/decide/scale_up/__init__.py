"""Buys nodes for pods that have no room."""

from nodeherd_planner.decide.scale_up.basket import NewNode
from nodeherd_planner.decide.scale_up.grow import plan_scale_up
from nodeherd_planner.decide.scale_up.purchase import Purchase, buy, seat_pending

__all__ = ["NewNode", "Purchase", "buy", "plan_scale_up", "seat_pending"]
