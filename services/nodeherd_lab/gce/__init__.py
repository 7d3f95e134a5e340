"""A simulated Compute Engine project: managed instance groups, their templates and machines."""

from nodeherd_lab.gce.simulated import SimulatedGce

__all__ = ["SimulatedGce"]
