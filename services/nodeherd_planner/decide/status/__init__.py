"""Keeps Cluster Autoscaler's status ConfigMap current, for the dashboards that read it."""

from nodeherd_planner.decide.status.writing import with_status

__all__ = ["with_status"]
