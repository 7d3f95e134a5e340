"""Compute Engine's managed instance groups."""

from nodeherd.clouds.gce.cloud import GceCloud

__all__ = ["GceCloud"]
