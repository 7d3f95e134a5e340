"""Deployments, as far as a surge needs them."""

from nodeherd.model.base import Tagged
from nodeherd.model.keys import SURGE
from nodeherd.model.pods import Shape
from nodeherd.model.selectors import Selector


class Deployment(Tagged, frozen=True, tag="Deployment"):
    key: str  # namespace/name
    # Of its template.
    shape: Shape
    selector: Selector = ()
    replicas: int = 1
    # How many of its pods a rollout may take away before their successors are available.
    max_unavailable: int = 0
    paused: bool = False
    rolling: bool = False
    # While it is: how many pods are of its template.
    updated: int = 0
    # The rollout has passed its progress deadline.
    stalled: bool = False
    opted_out: bool = False
    # The annotation `RESTART_MARKER` of its template.
    restarted_for: str = ""

    @property
    def why_not_restart(self) -> str:
        if self.opted_out:
            return f"has the annotation {SURGE}=false"
        if self.paused:
            return "is paused"
        if self.rolling:
            return "is in the middle of a rollout"
        if self.max_unavailable:
            return "would stop a pod first, since its maxUnavailable does not come to 0"
        return ""
