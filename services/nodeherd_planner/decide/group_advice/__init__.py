"""Which groups to add, from a catalog of instance types."""

from nodeherd_planner.decide.group_advice.candidates import Candidate, Freedom
from nodeherd_planner.decide.group_advice.search import Advice, Question, Step, advise

__all__ = ["Advice", "Candidate", "Freedom", "Question", "Step", "advise"]
