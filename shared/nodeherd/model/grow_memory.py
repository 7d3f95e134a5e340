"""What the grow scope carries from one plan to the next. Losing it is safe."""

from msgspec import field

from nodeherd.model.base import Value
from nodeherd.model.disrupt_memory import Expectation

# How many pods of each shape are planned for one node.
Load = dict[str, int]


class Backoff(Value, frozen=True):
    failed_at: float
    until: float
    duration: float
    message: str
    timed_out: bool = False

    @property
    def error_code(self) -> str:
        """As Cluster Autoscaler's status and metrics name it."""
        return "timeout" if self.timed_out else "cloudProviderError"


class Launches(Value, frozen=True):
    """How a group's launches are going."""

    # Since when the machines that the group lacks have been asked for.
    asked_at: float | None = None
    # How many of them we no longer expect.
    unmet: int = 0
    # By provider id: when an instance was first seen without a Node.
    unregistered_since: dict[str, float] = {}
    backoff: Backoff | None = None
    # For a group that spans zones: its instances in each, and when the cloud last skipped a zone.
    zone_sizes: dict[str, int] = {}
    skipped_zones: dict[str, float] = {}


class Placements(Value, frozen=True):
    """How pods were packed on the nodes that are on their way."""

    by_node: dict[str, Load] = {}
    # For the machines that have no Node yet: each load, and how many machines carry it.
    by_group: dict[str, tuple[tuple[Load, int], ...]] = {}
    # For a group that spans zones: the zone of each of those loads.
    zones: dict[str, tuple[str, ...]] = {}


class PurchaseBackoff(Value, frozen=True):
    """Nodes were bought for a shape, and none of its pods has been scheduled since."""

    groups: tuple[str, ...]
    # The pods that waited: their number, and when the newest was created.
    waiting: int
    newest: float
    purchases: int = 1
    # Set once buying has stopped.
    until: float | None = None


class Dispute(Value, frozen=True):
    """A shape fits on a Ready node by our rules, and the scheduler has refused its pods."""

    # The pods that waited: their number, and when the newest was created.
    waiting: int
    newest: float
    # When we give in. None while no pod fits on a node that the scheduler has yet to turn down.
    until: float | None = None
    # Set once we have given in: when the newest node that it turned down was created.
    refused_up_to: float | None = None


class Batch(Value, frozen=True):
    """The pods that need new nodes, while more are expected."""

    size: int
    began_at: float
    grew_at: float
    # How many pods the scheduler has refused, while it has other shapes still to judge.
    judged: int = 0


class Nominated(Value, frozen=True):
    at: float
    rounds: int


class Holds(Value, frozen=True):
    # Since when a node has been kept from its pods by nothing but our hold.
    due_since: float | None = None
    # By node: when its hold was asked for, until that has had time to show.
    asked_at: dict[str, float] = {}
    released_at: float | None = None


class GrowMemory(Value, frozen=True):
    # By group.
    launches: dict[str, Launches] = {}
    placements: Placements = field(default=Placements(), name="seats")
    # By shape.
    purchase_backoffs: dict[str, PurchaseBackoff] = field(default_factory=dict, name="trials")
    batch: Batch | None = None
    # By node.
    nominated: dict[str, Nominated] = {}
    # A checksum of what each pending pod was last told, by a checksum of its UID.
    reported: dict[int, int] = field(default_factory=dict, name="told")
    # When templates were last compared with their ConfigMap, and a checksum of what was then sent.
    templates_checked_at: float | None = None
    templates_sent: int = 0
    holds: Holds = Holds()
    # Pending pods are held back by a limit of the whole cluster, so no spare room is kept.
    spare_room_yields: bool = False
    # By shape, as for pods: nodes were bought for spare room, and gave none.
    spare_backoffs: dict[str, PurchaseBackoff] = {}
    # By CapacityBuffer: our last write of its status.
    expected: dict[str, Expectation] = {}
    # By shape.
    disputes: dict[str, Dispute] = {}
