"""What the disrupt scope carries from one plan to the next. Losing it is safe."""

from msgspec import field

from nodeherd.model.base import Value
from nodeherd.model.cycling import CycleMemory
from nodeherd.model.pauses import Activity
from nodeherd.model.pods import Owner
from nodeherd.model.status import StatusMemory


class NoRoom(Value, frozen=True):
    """A search that found no place for one of a node's pods."""

    at: float
    pod: str
    message: str


class LastChanges(Value, frozen=True):
    """By group: when it last grew, lost a node, and failed to lose one."""

    grown_at: dict[str, float] = {}
    removed_at: dict[str, float] = {}
    failed_at: dict[str, float] = {}


class Evicted(Value, frozen=True):
    """Ready pods of one workload that a drain was allowed to evict, until others stand in."""

    node: str
    activity: Activity
    namespace: str
    owner: Owner
    uids: tuple[str, ...]
    # How many pods the workload had.
    replicas: int
    approved_at: float
    gone_at: float | None = None


class Expectation(Value, frozen=True):
    """A write of ours that the mirror has yet to show."""

    # What the mirror showed of its object when the write was made.
    seen: str
    # When the write was last known to be on its way.
    sent_at: float


class StandingOffer(Value, frozen=True):
    """Nodes that cheaper ones could replace, if that is still so after the unneeded time."""

    nodes: tuple[str, ...]
    # How many nodes to buy, by group. It has every group that the offer has counted on so far.
    add: dict[str, int]
    message: str
    found_at: float
    # Only 0.1.0 sets this.
    bought_at: float | None = None
    # A digest of the nodes, and of how many pods each had.
    layout: str = ""


class FruitlessSearch(Value, frozen=True):
    """A search for cheaper nodes that reached the last node, and found no offer."""

    # A digest of the nodes, and of how many pods each had.
    layout: str
    at: float


class NewLoad(Value, frozen=True):
    """The pods that a machine is bought for."""

    group: str
    zone: str
    # By shape.
    pods: dict[str, int]


class PlannedMoves(Value, frozen=True):
    """Where the pods of a replacement's old nodes are to go."""

    nodes: tuple[str, ...]
    # By node, and then by shape: how many pods it is to have in the end, with those that it had.
    loads: dict[str, dict[str, int]]
    # Until the new machines are Ready, and have their place in `loads`.
    new_loads: tuple[NewLoad, ...] = ()


class Turn(Value, frozen=True):
    """Pods of planned moves that are evicted together."""

    # Their UIDs.
    pods: tuple[str, ...]
    # The nodes that are to take them, and those that a soft taint is to keep them off.
    open: tuple[str, ...]
    closed: tuple[str, ...]
    # Their namespaces and owners, each with how many pods it had.
    workloads: tuple[tuple[str, Owner, int], ...]
    since: float
    # None until the taints are in place, and the pods may go.
    ends_at: float | None = None


class Repairs(Value, frozen=True):
    """A run of repairs, each within the back-off's reset time of the one before."""

    began_at: float
    last_at: float
    # How many of them were of nodes that came up during the run.
    relapses: int = 0


class Interruption(Value, frozen=True):
    """A node that the cloud has given notice of."""

    group: str
    noticed_at: float
    # The pods that had to move: at the notice, and when the node was last seen.
    pods: int
    pods_left: int


class DisruptMemory(Value, frozen=True):
    # By node.
    unneeded_since: dict[str, float] = {}
    no_room: dict[str, NoRoom] = {}
    # By pod: the node that it was to go to.
    destinations: dict[str, str] = {}
    last: LastChanges = LastChanges()
    # By action id: since when a drain has waited for a PodDisruptionBudget with no progress.
    stalled_since: dict[str, float] = {}
    evicted: tuple[Evicted, ...] = ()
    offer: StandingOffer | None = field(default=None, name="replacement")
    next_replacement_search_at: float = 0.0
    # How many sets of nodes the last search for a replacement got through.
    replacement_cursor: int = 0
    fruitless_search: FruitlessSearch | None = None
    moves: PlannedMoves | None = None
    turn: Turn | None = None
    # When pods are next looked over. None while no pod has a deletion cost of ours.
    deletion_costs_due_at: float | None = None
    repairs: Repairs | None = None
    # By node: the reason that an Event has given for not repairing it.
    not_repaired: dict[str, str] = {}
    # By node: the UIDs, by key, of pods that are to make way for its DaemonSet pods. The grow scope
    # buys for them.
    making_room: dict[str, dict[str, str]] = {}
    # By node.
    interruptions: dict[str, Interruption] = {}
    # By the request, mark or taint that was written.
    expected: dict[str, Expectation] = {}
    # Only 0.1.0 uses this.
    soft_taints_asked: tuple[float, int] | None = None
    cycle: CycleMemory = CycleMemory()
    status: StatusMemory = StatusMemory()
