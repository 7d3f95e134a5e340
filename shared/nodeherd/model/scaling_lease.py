"""Cluster Autoscaler's Lease, which keeps two autoscalers from scaling one cluster."""

from collections.abc import Mapping

from nodeherd.model.base import Tagged, Value
from nodeherd.model.pauses import TAKE_OVER_AGAIN, is_handing_over

LEASE_NAME = "cluster-autoscaler"
STOP_THE_RIVAL = "Stop the other autoscaler, or set --ignore-lease if it scales none of our groups."


def lease_in(namespace: str) -> str:
    """As `--ignore-lease` takes it."""
    return f"{namespace}/{LEASE_NAME}"


def how_to_get_the_lease(pauses: Mapping[str, str]) -> str:
    return TAKE_OVER_AGAIN if is_handing_over(pauses) else STOP_THE_RIVAL


class Rival(Value, frozen=True):
    namespace: str
    holder: str

    def __str__(self) -> str:
        return f"{self.holder} holds the Lease {lease_in(self.namespace)}"

    @property
    def way_out(self) -> str:
        flag = f"--ignore-lease={lease_in(self.namespace)}"
        return f"If it scales none of our groups, as on GKE with its autoscaling off, set {flag}"


class ScalingLease(Tagged, frozen=True, tag="ScalingLease"):
    """Holds no times, so a renewal publishes nothing. Absent unless the watcher seeks the Lease."""

    # Why nodeherd must not scale. Empty while it holds the Lease and has no rival.
    obstacle: str = ""
    rivals: tuple[Rival, ...] = ()
    key: str = LEASE_NAME
    # The watcher's --ignore-lease, so that an operator's commands need not be given it too.
    ignored: tuple[str, ...] = ()
