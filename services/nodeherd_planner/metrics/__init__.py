"""The planner's metrics, which all derive from its latest plan."""

from nodeherd_planner.metrics.latest import LatestPlan

__all__ = ["LatestPlan"]
