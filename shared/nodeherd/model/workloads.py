"""What owns pods, and what guards them."""

from nodeherd.model.base import Tagged
from nodeherd.model.pods import Shape
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels, Selector


class Namespace(Tagged, frozen=True, tag="Namespace"):
    key: str  # name
    labels: Labels = {}


class DaemonSet(Tagged, frozen=True, tag="DaemonSet"):
    key: str  # namespace/name
    # Its template as the controller would create it: defaulted, with the added tolerations.
    shape: Shape
    on_delete: bool = False


class Controller(Tagged, frozen=True, tag="Controller"):
    """A ReplicaSet, ReplicationController, StatefulSet or Job."""

    key: str  # Kind/namespace/name
    replicas: int | None = None
    # What its template requests for each pod.
    requests: Resources = {}


class PodDisruptionBudget(Tagged, frozen=True, tag="PodBudget"):
    key: str  # namespace/name
    selector: Selector
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    unhealthy_policy: str = "IfHealthyBudget"
    # 0 where it is not known.
    expected_pods: int = 0

    @property
    def never_allows(self) -> bool:
        """Whether it would allow no eviction even with all of its pods Ready."""
        return 0 < self.expected_pods <= self.desired_healthy
