"""The cluster with no nodes and every pod pending. A scale-up then buys its cheapest mix."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from nodeherd.model.groups import Group
from nodeherd.model.keys import HOSTNAME, TEMPLATES_CONFIG, ZONE, config_entry
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Memory
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.policy.scale_up import Bounds, ScaleUpPolicy
from nodeherd.model.records import Change, Config, Records
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd_planner.decide.fleet import GroupState
from nodeherd_planner.decide.fleet.arrivals import probe
from nodeherd_planner.decide.fleet.learned import FORMAT_VERSION, Learned, launch_spec_of
from nodeherd_planner.decide.scale_up import buy
from nodeherd_planner.decide.scale_up.allowance import Allowance
from nodeherd_planner.decide.scale_up.demand import read_demand
from nodeherd_planner.decide.scale_up.offerings import Offerings, survey
from nodeherd_planner.decide.scale_up.result import SchedulingResult
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot

_NO_BOUNDS = Bounds(0, 2**28)


@dataclass(frozen=True)
class EmptyGroup:
    """A group, with what only its nodes showed."""

    group: Group
    daemon_pods: dict[str, Shape]
    attach_limits: dict[str, int]

    @classmethod
    def of(cls, state: GroupState) -> "EmptyGroup":
        template, given = state.template, state.group
        assert template is not None, f"{state.name} has no template"
        group = Group(
            given.key,
            given.min_size,
            given.max_size,
            node_selector=given.node_selector,
            template=template.node,
            price=given.price,
            instance_type=given.instance_type,
            zones=given.zones,
            spot=given.spot,
            prepaid=given.prepaid,
        )
        return cls(group, template.daemon_pods, template.attach_limits)

    def learned(self) -> str:
        assert self.group.template is not None
        about = FORMAT_VERSION, launch_spec_of(self.group), self.group.template
        return msgspec.json.encode(Learned(*about, self.daemon_pods, self.attach_limits)).decode()


@dataclass(frozen=True)
class Mix:
    per_hour: float
    # By group, for those that it uses.
    nodes: dict[str, int]
    estimated: bool
    unplaced: list[Pod]


class BlankSlate:
    def __init__(self, real: Situation) -> None:
        self._real = real
        records = real.snapshot.records
        dropped = (Config, Group, Node, Pod, ScalingLease)
        kept = Records(one for one in records if not isinstance(one, dropped))
        # The pods that run on nodes of no group.
        self.elsewhere: list[str] = []
        for key, pod in sorted(records[Pod].items()):
            if pod.daemon or pod.static:
                continue
            if pod.node and not real.fleet.group_of(pod.node):
                self.elsewhere.append(key)
            else:
                anew = real.snapshot.successor_of(pod) if pod.node else pod
                kept[Shape][anew.shape] = real.snapshot.shape_of(anew)
                kept[Pod][key] = replace(anew, node="", nominated_node="", running=False)
        if any(shape.spread for shape in kept[Shape].values()):
            kept[Node].update((node.key, node) for node in _zone_markers(real))
        self._snapshot = Snapshot(kept)
        empty = self._situation([], prefer_spot=False)
        self.pods = read_demand(empty, empty.fleet.simulation()).asking

    @property
    def shapes(self) -> list[Shape]:
        shapes = self._snapshot.records[Shape]
        return [shapes[key] for key in sorted({pod.shape for pod in self.pods})]

    def leave_out(self, pods: Collection[Pod]) -> None:
        keys = {pod.key for pod in pods}
        self.pods = [pod for pod in self.pods if pod.key not in keys]

    def cheapest_mix(self, groups: Sequence[EmptyGroup], *, prefer_spot: bool) -> Mix:
        """What `nodeherd plan` would buy."""
        situation = self._situation(groups, prefer_spot)
        fleet = situation.fleet
        bought = buy(
            situation, fleet.simulation(), self.pods, fleet.groups, (), {}, with_bound=False
        )
        estimated = any(fleet.groups[name].price.estimated for name in bought.add)
        return Mix(bought.per_hour, bought.add, estimated, bought.unplaced)

    def why_not_allowed(self, groups: Sequence[EmptyGroup], mix: Mix) -> str:
        """The first limit on the whole cluster that the mix passes. Empty if there is none."""
        snapshot, real = self._situation(groups, prefer_spot=True).snapshot, self._real
        # --max-nodes-per-scaleup only spreads a purchase over several plans.
        policy = replace(real.policy, up=replace(real.policy.up, max_nodes_per_scaleup=0))
        situation = Situation(snapshot, Memory(), policy, real.now, preview=True)
        allowance = Allowance.of(situation, None).under_price_cap(situation)
        for name, nodes in mix.nodes.items():
            if why := allowance.why_not(name, nodes):
                return f"{nodes:,} of {name}, and {why}"
            allowance.spend(name, nodes)
        return ""

    def offerings(self, groups: Sequence[EmptyGroup]) -> Offerings:
        situation = self._situation(groups, prefer_spot=True)
        result = SchedulingResult(situation, situation.fleet.simulation(), self.pods)
        return survey(result, Counter(pod.shape for pod in self.pods))

    def shapes_held(self, groups: Sequence[EmptyGroup], shapes: list[Shape]) -> dict[str, set[str]]:
        """By group: the keys of the shapes that one of its new nodes would take."""
        fleet = self._situation(groups, prefer_spot=True).fleet
        simulation = fleet.simulation()
        return {
            name: {
                shape.key
                for zone in template.by_zone
                for shape, room in zip(
                    shapes, probe(simulation, shapes, template, zone), strict=True
                )
                if isinstance(room, int)
            }
            for name, state in fleet.groups.items()
            if (template := state.template)
        }

    def _situation(self, groups: Sequence[EmptyGroup], prefer_spot: bool) -> Situation:
        """All situations share one snapshot, so the previous one is no longer valid."""
        snapshot, policy = self._snapshot, self._real.policy
        snapshot.apply(Change(deletes=tuple(("Group", key) for key in snapshot.records[Group])))
        learned = {config_entry(one.group.key): one.learned() for one in groups}
        snapshot.apply(Change((*(one.group for one in groups), Config(TEMPLATES_CONFIG, learned))))
        # Limits on the whole cluster, expanders and balancing have no say in what is cheapest.
        up = ScaleUpPolicy(
            allowed_scheduler_names=policy.up.allowed_scheduler_names,
            max_nodes_per_scaleup=0,
            cores_total=_NO_BOUNDS,
            memory_total=_NO_BOUNDS,
            expendable_pods_priority_cutoff=policy.up.expendable_pods_priority_cutoff,
            prefer_spot=prefer_spot,
        )
        return Situation(snapshot, Memory(), replace(policy, up=up), self._real.now, preview=True)


def _zone_markers(real: Situation) -> Iterator[Node]:
    """Nodes with no room, of no group. Spread counts only the zones that have a node."""
    nodes, groups = real.snapshot.records[Node], real.fleet.groups.values()
    selectors = [one.group.node_selector for one in groups if one.group.node_selector is not None]
    dropped = {HOSTNAME}.union(*selectors) - {ZONE}
    for state in groups:
        by_zone = {nodes[name].labels.get(ZONE): nodes[name] for name in state.nodes}
        for zone, node in by_zone.items():
            labels = {key: value for key, value in node.labels.items() if key not in dropped}
            if zone and not any(one.items() <= labels.items() for one in selectors):
                yield Node(f"{state.name} in {zone}", labels=labels, taints=node.taints, ready=True)
