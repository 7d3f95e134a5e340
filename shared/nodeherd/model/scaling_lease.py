"""Cluster Autoscaler's Lease, which keeps two autoscalers from scaling one cluster."""

from nodeherd.model.base import Tagged, Value

LEASE_NAME = "cluster-autoscaler"


class Rival(Value, frozen=True):
    namespace: str
    holder: str

    def __str__(self) -> str:
        return f"{self.holder} holds the Lease {self.namespace}/{LEASE_NAME}"


class ScalingLease(Tagged, frozen=True):
    """Holds no times, so a renewal publishes nothing. Absent unless the watcher seeks the Lease."""

    # Why nodeherd must not scale. Empty while it holds the Lease and has no rival.
    obstacle: str = ""
    rivals: tuple[Rival, ...] = ()
    key: str = LEASE_NAME
