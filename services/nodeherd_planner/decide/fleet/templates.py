"""What a group's next node will be like, from all the evidence.

The best evidence is nodes with the group's current launch spec, then what was learned from such
nodes, then out-of-date nodes, and last the cloud's description. Each fills the gaps of those above.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from nodeherd.model.groups import Group
from nodeherd.model.keys import HOSTNAME, INSTANCE_TYPE, INSTANCE_TYPE_LABELS, LEGACY_ZONE, OS, ZONE
from nodeherd.model.nodes import UNSEEN, LocalResources, Node, NodeTemplate
from nodeherd.model.pods import Shape
from nodeherd.model.policy.health import HealthPolicy
from nodeherd.model.quantities import Resources, least, most
from nodeherd.model.storage import CsiNode
from nodeherd_planner.decide.fleet import local_resources
from nodeherd_planner.decide.fleet.census import Census
from nodeherd_planner.decide.fleet.daemon_pods import expect_daemon_pods, observe_daemon_pods
from nodeherd_planner.decide.fleet.declared import has_another_type, with_changes
from nodeherd_planner.decide.fleet.learned import (
    FORMAT_VERSION,
    OUTDATED,
    Learned,
    launch_spec_of,
    read_learned,
)
from nodeherd_planner.decide.fleet.learning import (
    is_platform_label,
    typical_amounts,
    typical_by_type,
    typical_node,
)
from nodeherd_planner.decide.fleet.node_states import is_passing_taint
from nodeherd_planner.decide.fleet.zones import move_to_zone
from nodeherd_planner.decide.scheduling import runs_on
from nodeherd_planner.decide.snapshot import Snapshot

# The disk drivers of AWS, GCE and Azure repeat a node's zone under these keys, which volumes name.
_DRIVER_ZONES = (
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.disk.csi.azure.com/zone",
)


@dataclass(frozen=True)
class Samples:
    """A few of a group's newest nodes."""

    current: Sequence[Node]
    # Whether those have finished starting, so that what they lack will not come.
    settled: bool
    outdated: Sequence[Node]
    # Whether the group has just launched a node, which then shows the cloud's description at work.
    recent: bool


@dataclass(frozen=True)
class Template:
    # In the group's first zone.
    node: NodeTemplate
    # The types that the cloud chooses among, while no node shows which. `node` has the first.
    possible_types: tuple[str, ...]
    _group: Group
    _samples: Samples
    # What was learned, or what out-of-date nodes show.
    _past: Learned | None
    _declared: NodeTemplate | None
    _census: Census
    _snapshot: Snapshot

    @property
    def unseen(self) -> bool:
        """Whether it rests on the cloud's description alone."""
        return self._group.node_selector is None and not (self._samples.current or self._past)

    @cached_property
    def by_zone(self) -> dict[str, NodeTemplate]:
        """A group that names no zone has the one key ""."""
        zones = self._group.zones
        if len(zones) < 2:
            return {"".join(zones): self.node}
        return {zone: _in_zone(self.node, zone, zones, self._census) for zone in zones}

    def in_zone(self, zone: str) -> NodeTemplate:
        return self.by_zone.get(zone, self.node)

    @cached_property
    def ceiling(self) -> Resources:
        """The most that a new node may turn out to have. Empty if that is no more than `node`."""
        group, current = self._group, self._samples.current
        if group.node_selector is not None:
            return {}
        if current:
            sizes = [size.allocatable for size in typical_by_type(current)]
        elif self._past and self._past.is_current(group):
            # A change in the cloud's description may have lowered `node` below what was seen.
            sizes = [self._past.node.allocatable]
        else:
            sizes = [group.nominal, self._declared.allocatable if self._declared else {}]
        ceiling = most([self.node.allocatable, *sizes])
        return {} if ceiling == self.node.allocatable else ceiling

    @cached_property
    def daemon_pods(self) -> dict[str, Shape]:
        remembered = self._past.daemon_pods if self._past else {}
        observed = observe_daemon_pods(self._snapshot, self._observed_nodes) or remembered
        live = observed
        if not self._observed_nodes:
            # Nodes from all over the cluster show what DaemonSet pods really request.
            live = observe_daemon_pods(self._snapshot, self._census.oldest_nodes) | observed
        return expect_daemon_pods(self._snapshot, list(self.by_zone.values()), observed, live)

    @cached_property
    def attach_limits(self) -> dict[str, int]:
        past = self._past
        if past and not self._samples.current and has_another_type(past.node, self._group):
            return {}
        drivers = self._snapshot.records[CsiNode]
        seen = [drivers[name].attach_limits for name in self._observed_nodes if name in drivers]
        remembered = past.attach_limits if past else {}
        return typical_amounts([limits for limits in seen if limits]) or remembered

    def unwanted_type(self, shape: Shape) -> str:
        """An instance type that the cloud may launch, and that the pod would not run on."""
        if self.possible_types and shape.selected_labels.intersection(INSTANCE_TYPE_LABELS):
            for name in self.possible_types:
                if not any(runs_on(shape, _of_type(one, name)) for one in self.by_zone.values()):
                    return name
        return ""

    def to_keep(self) -> Learned | None:
        """None if the nodes have nothing to teach."""
        samples, past, group = self._samples, self._past, self._group
        if not samples.current:
            if past is None or past.launch_spec != OUTDATED:
                return None
            learned = replace(past, node=replace(past.node, brings=self.node.brings))
        elif samples.settled or past or self._declared:
            # A tag that changed after the last launch has yet to show on any node.
            keeps = past and past.is_current(group) and not samples.recent
            declared = (past.declared if past and keeps else None) or self._declared
            learned = Learned(FORMAT_VERSION, launch_spec_of(group), self.node, declared=declared)
        else:
            return None  # With nothing to compare them to, young nodes' taints may yet go.
        daemon_pods = {
            name: Shape(
                requests=shape.requests, host_ports=shape.host_ports, tolerations=shape.tolerations
            ).keyed()
            for name, shape in self.daemon_pods.items()
        }
        return replace(learned, daemon_pods=daemon_pods, attach_limits=self.attach_limits)

    @property
    def _observed_nodes(self) -> list[str]:
        return [node.key for node in self._samples.current or self._samples.outdated]


def make_template(
    snapshot: Snapshot, census: Census, group: Group, samples: Samples
) -> Template | None:
    policy = census.policy
    declared = _declared(group, policy)
    past = _past(snapshot, group, samples, policy)
    node = expected = past.node if past else declared
    if past and declared:
        then = past.declared or (declared if past.is_current(group) else None)
        node = expected = with_changes(past.node, then, declared, group)
    if samples.current:
        node = _seen(group, samples.current, expected, policy)
        if expected and not samples.settled:
            node = _once_started(node, samples.current, expected, declared)
    if node is None:
        return None
    if group.node_selector is not None:
        node = _from_file(group.node_selector, declared, node)
    if len(group.zones) > 1 or (group.zones and node.labels.get(ZONE) != group.zones[0]):
        node = _in_zone(node, group.zones[0], group.zones, census)
    if group.node_selector is not None and not samples.settled:
        node = _with_zone_aliases(node, declared)
    possible_types = () if INSTANCE_TYPE in node.labels else group.instance_types
    if possible_types:
        node = _of_type(node, possible_types[0])
    if (brings := _brings(snapshot, census, group, samples, past)) is not node.brings:
        node = replace(node, brings=brings)
    return Template(node, possible_types, group, samples, past, declared, census, snapshot)


def _brings(
    snapshot: Snapshot, census: Census, group: Group, samples: Samples, past: Learned | None
) -> LocalResources | None:
    is_past_valid = past and not has_another_type(past.node, group)
    remembered = past.node.brings if past and is_past_valid else None
    if not local_resources.is_in_use(snapshot):
        return None if samples.settled else remembered
    if samples.settled:
        return local_resources.typical(snapshot, samples.current, settled=True)
    if samples.outdated and is_past_valid and remembered is None:
        remembered = local_resources.typical(snapshot, samples.outdated, settled=True)
    if not samples.current:
        return remembered
    # The oldest have had the most time to publish.
    members = census.members[group.key]
    oldest = (name for name in reversed(members.newest) if name not in members.outdated)
    nodes = [snapshot.records[Node][name] for name in islice(oldest, len(samples.current))]
    seen = local_resources.typical(snapshot, nodes, settled=False)
    return local_resources.with_expected(seen, remembered or UNSEEN)


def _past(
    snapshot: Snapshot, group: Group, samples: Samples, policy: HealthPolicy
) -> Learned | None:
    learned = read_learned(snapshot, group)
    if not samples.outdated or (learned and learned.is_current(group)):
        return learned
    # With no description to weigh them against, even one old node is believed.
    node = _seen(group, samples.outdated, learned.node if learned else None, policy)
    if learned is None:
        return Learned(FORMAT_VERSION, OUTDATED, node)
    return replace(learned, node=node)


def _seen(
    group: Group, nodes: Sequence[Node], expected: NodeTemplate | None, policy: HealthPolicy
) -> NodeTemplate:
    node = typical_node(nodes, expected, policy)
    if group.node_selector is not None or len(sizes := typical_by_type(nodes)) < 2:
        return node
    # The cloud may launch any of these types again, so count on the least of them.
    return replace(
        node,
        allocatable=least([size.allocatable for size in sizes]),
        capacity=least([size.capacity for size in sizes]),
    )


def _once_started(
    seen: NodeTemplate, nodes: Sequence[Node], expected: NodeTemplate, declared: NodeTemplate | None
) -> NodeTemplate:
    """Young nodes may yet gain labels and devices, and lose taints that nothing leads us to expect.

    A taint that only earlier nodes had is gone, since a node registers with its taints.
    """
    likely = {taint for node in nodes for taint in node.taints}
    likely.update(declared.taints if declared else ())
    return NodeTemplate(
        expected.allocatable | seen.allocatable,
        expected.labels | seen.labels,
        tuple(taint for taint in expected.taints if taint in likely),
        expected.capacity | seen.capacity,
    )


def _declared(group: Group, policy: HealthPolicy) -> NodeTemplate | None:
    if group.template is None:
        return None
    taints = group.template.taints
    return replace(
        group.template,
        labels={key: value for key, value in group.template.labels.items() if key != HOSTNAME},
        taints=tuple(taint for taint in taints if not is_passing_taint(taint.key, policy)),
    )


def _in_zone(node: NodeTemplate, zone: str, zones: Sequence[str], census: Census) -> NodeTemplate:
    return move_to_zone(node, zone, zones, census.labels_by_zone.get(zone, {}))


def _of_type(node: NodeTemplate, instance_type: str) -> NodeTemplate:
    return replace(node, labels=node.labels | dict.fromkeys(INSTANCE_TYPE_LABELS, instance_type))


def _with_zone_aliases(node: NodeTemplate, declared: NodeTemplate | None) -> NodeTemplate:
    if ZONE not in node.labels:
        return node
    # `zones` stands for both of the cloud's zone labels. A file that writes one out means that one.
    from_zones = declared is not None and ZONE not in declared.labels
    keys = (*_DRIVER_ZONES, LEGACY_ZONE) if from_zones else _DRIVER_ZONES
    return replace(node, labels=dict.fromkeys(keys, node.labels[ZONE]) | node.labels)


def _from_file(
    selector: dict[str, str], declared: NodeTemplate | None, seen: NodeTemplate
) -> NodeTemplate:
    """What a person wrote stands. Nodes add only what every kubelet and driver supplies."""
    if declared is None:
        return replace(seen, labels=seen.labels | selector)
    labels = {key: value for key, value in seen.labels.items() if is_platform_label(key)}
    standard = {name: amount for name, amount in seen.allocatable.items() if "/" not in name}
    return replace(
        declared,
        allocatable=standard | declared.allocatable,
        labels={OS: "linux"} | labels | selector | declared.labels,
    )
