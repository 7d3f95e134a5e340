"""Which groups to add, from a catalog of instance types."""

from nodeherd_planner.decide.group_advice.candidates import Freedom, NewGroup
from nodeherd_planner.decide.group_advice.search import Addition, AdviceRequest, GroupAdvice, advise

__all__ = ["Addition", "AdviceRequest", "Freedom", "GroupAdvice", "NewGroup", "advise"]
