"""Node groups, as a cloud or a groups file describes them."""

from enum import StrEnum

from msgspec import field

from nodeherd.model.base import Tagged, Value
from nodeherd.model.keys import GROUP_LABEL
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels

# One of a group's `warnings`, for which `doctor` has a command to offer.
REBALANCES_ZONES = "AZRebalance may terminate busy nodes after a scale-down: suspend it"


class InstanceState(StrEnum):
    ARRIVING = "arriving"
    RUNNING = "running"
    LEAVING = "leaving"
    # Standby, warm, or a state that we do not know. Not counted, and never touched.
    ASIDE = "aside"

    @property
    def counts(self) -> bool:
        """Whether the instance fills a place in its group's size."""
        return self in (InstanceState.ARRIVING, InstanceState.RUNNING)


class Instance(Value, frozen=True):
    provider_id: str
    state: InstanceState
    # What it was launched from, comparable with its group's `launch_spec`. Empty if unknown.
    launch_spec: str = ""
    # Whether it is protected from scale-in, so that lowering the group's size spares it.
    protected: bool = field(default=False, name="shielded")
    # Empty if unknown.
    zone: str = ""


class LaunchFailure(Value, frozen=True):
    at: float
    code: str
    message: str


class Price(Value, frozen=True):
    per_hour: float
    estimated: bool = False


class GroupOptions(Value, frozen=True):
    """A group's own values for policy flags. None leaves the flag in force."""

    scale_down_utilization_threshold: float | None = None
    scale_down_gpu_utilization_threshold: float | None = None
    scale_down_unneeded_time: float | None = None
    scale_down_unready_time: float | None = None
    ignore_daemonsets_utilization: bool | None = None
    max_node_provision_time: float | None = None


class Group(Tagged, frozen=True, tag="Group"):
    key: str  # name
    min_size: int
    max_size: int
    # None stands for the number of its nodes.
    target_size: int | None = None
    # A node belongs to a cloud's group by instance, and to a file's group by selector.
    instances: tuple[Instance, ...] = ()
    node_selector: Labels | None = None
    template: NodeTemplate | None = None
    price: Price | None = None
    instance_type: str = ""
    # With several, the cloud launches into the one that has the fewest instances.
    zones: tuple[str, ...] = ()
    spot: bool = False
    options: GroupOptions = GroupOptions()
    # What a new instance is launched from, with `$Latest` and the like resolved.
    launch_spec: str = ""
    # The newest failure, while the group has fewer instances than its target.
    launch_failure: LaunchFailure | None = None
    # Each is a reason for a person, or empty when the group can.
    cannot_grow: str = ""
    cannot_shrink: str = ""
    cannot_cycle: str = ""
    # The cloud is itself replacing the group's machines.
    updating: bool = False
    # What its owner should mend. No decision reads these.
    warnings: tuple[str, ...] = ()
    # Every type that the cloud may launch, where it has a choice. `instance_type` is the first.
    instance_types: tuple[str, ...] = ()
    # The machine's advertised size, for each resource whose allocatable amount in `template` is a
    # guess. A real node has no more than this, but may have more than the guess.
    nominal: Resources = {}
    # Where the cloud's prices are not in dollars, an estimate is multiplied by this to match them.
    currency_per_dollar: float = 1.0
    # Whether an instance can leave the group while it runs, and be put back. A watcher of 0.1.0
    # does not say.
    can_detach: bool | None = None
    # So many of its nodes are paid for whether they run or not.
    prepaid: int = 0
    # Whether its spot notices reach the cluster only through a handler that runs there.
    needs_termination_handler: bool = False


def claim_order(group: Group) -> tuple[bool, str]:
    """A node that several groups select belongs to the first. One that it names comes first."""
    return GROUP_LABEL not in (group.node_selector or ()), group.key


class CloudPoll(Tagged, frozen=True, tag="CloudPoll"):
    """When the groups were read. Published in one change with them."""

    # When the last poll of all groups began.
    started_at: float
    key: str = "cloud"
    # By group, for those that have been read again since.
    reread_at: dict[str, float] = {}
    # A sentence for each of the cloud's settings that matched nothing in the last poll of all.
    unmatched: tuple[str, ...] = ()

    def read_at(self, group: str) -> float:
        return self.reread_at.get(group, self.started_at)
