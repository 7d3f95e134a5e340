"""The state of the groups and their nodes, which both scopes plan from."""

from nodeherd_planner.decide.fleet.fleet import Fleet
from nodeherd_planner.decide.fleet.groups import GroupState
from nodeherd_planner.decide.fleet.node_states import NodeState
from nodeherd_planner.decide.fleet.templates import Template
from nodeherd_planner.decide.fleet.totals import share_of_totals

__all__ = ["Fleet", "GroupState", "NodeState", "Template", "share_of_totals"]
