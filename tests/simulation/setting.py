"""Where a story is set: the groups, the flags and the first workloads."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

from nodeherd.model.cycling import NodeGroup
from nodeherd.model.policy import Policy
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.runtime.flags import load_settings
from tests.simulation.cluster import LoneReplica
from tests.simulation.demand import ZONES, Demand
from tests.simulation.endpoints import ModelEndpoints
from tests.simulation.machines import just_diverted
from tests.simulation.moves import Option
from tests.simulation.setbacks import Kind, Setbacks
from tests.simulation.world import BOOT_TIME, FLAGS, MOST_NODES, World
from tests.support.cycling import node_group_spec
from tests.support.records import group

_CHECK = {"endpoint": "http://{{ .NodeIP }}/ready", "waitPeriod": "10s"}
_CHECKS = {
    "healthChecks": [_CHECK],
    "preTerminationChecks": [{"triggerEndpoint": "http://{{ .NodeIP }}/", "healthCheck": _CHECK}],
}
# After these, a group's emptiest zone may not be the one that a cycled node has left.
_UPSETTING_ZONES = ("no capacity", "bad launch", "lost node")
_FLAGS_OF = {
    Option.REPAIR: {"repair_after": "8s"},
    Option.SURGE: {"surge_lone_replicas": True},
    Option.DAEMON_ROOM: {"make_room_for_daemonsets": True},
    Option.SPARE_ROOM: {
        "capacity_buffer_controller_enabled": True,
        "capacity_buffer_pod_injection_enabled": True,
    },
}


@dataclass(frozen=True)
class Setting:
    # Of the group `cheap`, which is the one that is cycled.
    size: int = 1
    min_size: int = 1
    max_size: int = 6
    zones: tuple[str, ...] = ZONES[:1]
    # The first size of the group `dear`, which is in the first zone. None leaves the group out.
    dear_size: int | None = 0
    web: int = 0
    db: int = 0
    # For these two, 0 is no limit.
    most_nodes: int = MOST_NODES
    budget: int = 0
    parallelism: int = 10
    scaling: bool = True
    scale_down: bool = True
    replacing: bool = False
    # Whether a NodeGroup watches `cheap`.
    observed: bool = False
    concurrency: int = 2
    health_checks: bool = False
    # Time-outs short enough to fail a request, or trip the brake, within a story.
    impatient: bool = False
    # Whether the status, verdicts, plans and metrics are kept. No decision reads them.
    reporting: bool = True
    boot_time: int = BOOT_TIME
    option: Option | None = None
    # Whether --cycle-groups stands in for the NodeGroup.
    cycled_by_flag: bool = False

    @property
    def first_size(self):
        return self.size + (self.dear_size or 0)

    @property
    def groups(self):
        sizes = {"min_size": self.min_size, "max_size": self.max_size, "target_size": self.size}
        dear = group("dear", price=0.3, max_size=12, target_size=self.dear_size)
        cheap = group("cheap", price=0.2, zones=self.zones, **sizes)
        return [cheap, *([] if self.dear_size is None else [dear])]

    @property
    def flags(self):
        impatience = {
            "cnr_scale_up_limit": "40s",
            "evicted_pod_return_timeout": "10s",
            "delete_cnr": True,
            "delete_cnr_expiry": "10s",
            "delete_cnr_requeue": "10s",
        }
        return {
            "max_nodes_total": self.most_nodes,
            "scaling": self.scaling,
            "scale_down_enabled": self.scale_down,
            "max_scale_down_parallelism": self.parallelism,
            "scale_down_unready_time": "10s",
            "replace_with_cheaper": self.replacing,
            "set_pod_deletion_cost": self.replacing,
            # So that a request which can never finish ends while the story is watched.
            "cnr_scale_up_limit": "10m",
            "default_cns_cycling_expiry": "10m",
            "check_interval": "5s",
            "wait_interval": "2s",
            **({"disruption_budget": self.budget} if self.budget else {}),
            **_FLAGS_OF.get(self.option, {}),
            **({"cycle_groups": "cheap"} if self.cycled_by_flag else {}),
            **(impatience if self.impatient else {}),
        }

    @property
    def checks(self):
        """The fields that they add to a request."""
        return _CHECKS if self.health_checks else {}


@cache
def policy_with(**flags):
    return load_settings(Policy, {name: [str(to).lower()] for name, to in flags.items()}, {})


class StoryWorld(World):
    """Keeps what the story did beside what nodeherd did, so that a check can tell them apart."""

    def __init__(self, store, setting, endpoints=None, **flags):
        self.setting = setting
        self.happened = Counter()
        self.setbacks = Setbacks(lambda: self.now)
        # Names of machines. The lost were serving, and the spoiled include them.
        self.cordoned_by_hand = set()
        self.interrupted = set()
        self.lost = set()
        self.spoiled = set()
        self.diverted = set()
        # By node that was draining then: when the story last asked for more pods.
        self.needed_again_at = {}
        self.out_of_stock = False
        self.images_are_mended = False
        # Launches that a stock-out failed, and that its end let through.
        self.late_launches = 0
        # Uids of the requests that the story stopped, or doomed on purpose.
        self.stopped = set()
        self.agents = ModelEndpoints()

        # What the checks keep from one call to the next.
        self.last_asked_for = setting.first_size
        self.last_pending = {}
        self.brakes = {}
        self.lone_pods = []
        # By uid: when each request that has ended was made, and when it ended.
        self.lives = {}
        self.excused = set()
        # The guarantees that an excuse has kept from being checked to the end.
        self.waived = set()
        super().__init__(
            store,
            setting.groups,
            policy_with(**FLAGS | setting.flags | flags),
            endpoints or self.agents,
            setting.reporting,
            setting.boot_time,
        )
        self.cluster.apps["web"].replicas, self.cluster.apps["db"].replicas = (
            setting.web,
            setting.db,
        )
        if setting.reporting and setting.scaling:
            self.cluster.put(ScalingLease())
        if setting.observed and not setting.cycled_by_flag:
            spec = node_group_spec("cheap", setting.concurrency, **setting.checks)
            self.cluster.others["group"] = NodeGroup("cheap", "uid", spec)
        self.demand = Demand(self.cluster.apps, setting.zones)
        if setting.option is Option.SURGE:
            self.cluster.lone = LoneReplica(self.cluster)
            self.demand.other_pods["lone and its successor"] = 2
        self.cluster.advance()

    def _check(self):
        self._note_setbacks()
        super()._check()

    def _note_setbacks(self):
        """Those that a move only arms, and that strike later."""
        setting, setbacks = self.setting, self.setbacks
        self.demand.follow(self.now)
        for machine in self.aws.datacenter.machines():
            machine.healthy |= self.images_are_mended
            is_bad = self.now >= machine.ready_at and not (machine.registers and machine.healthy)
            if is_bad and machine.name not in self.spoiled:
                self.spoiled.add(machine.name)
                setbacks.add(Kind.BAD_MACHINE, 0, once=True)
        if len(setting.zones) > 1 and any(self.happened[one] for one in _UPSETTING_ZONES):
            for name in just_diverted(self) - self.diverted:
                self.diverted.add(name)
                setbacks.add(Kind.BAD_MACHINE, 0, once=True)
        closed = len(self.spoiled | self.cordoned_by_hand)
        if not 0 < setting.most_nodes <= self.demand.nodes + closed:
            setbacks.end(Kind.FULL)
        elif not setbacks.lately(Kind.FULL):
            setbacks.add(Kind.FULL)
