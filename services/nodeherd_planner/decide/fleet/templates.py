"""What a group's next node will be like."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from msgspec.structs import replace

from nodeherd.model.base import Value
from nodeherd.model.errors import NewerFormat, UnreadableFormat
from nodeherd.model.formats import read_versioned
from nodeherd.model.groups import Group
from nodeherd.model.keys import HOSTNAME, OS, TEMPLATES_CONFIG, ZONE, config_entry
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.pods import Shape
from nodeherd.model.policy.health import HealthPolicy
from nodeherd.model.storage import CsiNode
from nodeherd_planner.decide.fleet.learning import is_platform_label, typical_amounts, typical_node
from nodeherd_planner.decide.fleet.node_states import is_passing_taint
from nodeherd_planner.decide.fleet.residents import expect_residents, observe_residents
from nodeherd_planner.decide.snapshot import Snapshot

FORMAT_VERSION = 1

# The disk drivers of AWS, GCE and Azure repeat a node's zone under these keys, which volumes name.
_DRIVER_ZONES = (
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.disk.csi.azure.com/zone",
)


class Learned(Value, frozen=True):
    """An entry of `keys.TEMPLATES_CONFIG`. It outlives the group's last node, and Redis."""

    version: int
    # What the group launched when this was learned. Another machine voids it.
    launch_spec: str
    node: NodeTemplate
    # With their requests and host ports alone.
    residents: dict[str, Shape] = {}
    attach_limits: dict[str, int] = {}


@dataclass(frozen=True)
class Template:
    node: NodeTemplate
    # The nodes that it was learned from.
    samples: tuple[str, ...]
    # False while it rests on young nodes alone, whose taints may yet go.
    proven: bool
    _learned: Learned | None
    # Nodes from all over the cluster, which show what DaemonSet pods really request.
    _elders: Sequence[str]
    _snapshot: Snapshot

    @cached_property
    def residents(self) -> dict[str, Shape]:
        remembered = self._learned.residents if self._learned else {}
        observed = observe_residents(self._snapshot, self.samples) or remembered
        live = observed if self.samples else observe_residents(self._snapshot, self._elders)
        return expect_residents(self._snapshot, self.node, observed, live | observed)

    @cached_property
    def attach_limits(self) -> dict[str, int]:
        drivers = self._snapshot.records[CsiNode]
        seen = [drivers[name].attach_limits for name in self.samples if name in drivers]
        remembered = self._learned.attach_limits if self._learned else {}
        return typical_amounts([limits for limits in seen if limits]) or remembered

    def to_keep(self, group: Group) -> Learned:
        residents = {
            name: Shape(
                requests=shape.requests, host_ports=shape.host_ports, tolerations=shape.tolerations
            ).keyed()
            for name, shape in self.residents.items()
        }
        return Learned(FORMAT_VERSION, _launches(group), self.node, residents, self.attach_limits)


def make_template(
    snapshot: Snapshot,
    group: Group,
    samples: Sequence[Node],
    settled: bool,
    elders: Sequence[str],
    policy: HealthPolicy,
) -> Template | None:
    """`settled` says that the samples have finished starting, so what they lack will not come."""
    learned = read_learned(snapshot, group)
    node = expected = learned.node if learned else _declared(group, policy)
    if samples:
        node = typical_node(samples, expected, policy)
        if expected and not settled:
            node = NodeTemplate(
                expected.allocatable | node.allocatable,
                expected.labels | node.labels,
                expected.taints,
                expected.capacity | node.capacity,
            )
    if node is None:
        return None
    if group.node_selector is not None:
        node = _from_file(group.node_selector, _declared(group, policy), node)
        if not settled:
            node = _with_driver_zones(node)
    names = tuple(sample.key for sample in samples)
    return Template(node, names, settled or expected is not None, learned, elders, snapshot)


def read_learned(snapshot: Snapshot, group: Group) -> Learned | None:
    text = snapshot.records.config(TEMPLATES_CONFIG).get(config_entry(group.key))
    learned = _decode(text) if text else None
    if isinstance(learned, Learned) and learned.launch_spec == _launches(group):
        return learned
    return None


def is_newer_template(text: str) -> bool:
    return isinstance(_decode(text), NewerFormat)


@lru_cache(maxsize=1024)
def _decode(text: str) -> Learned | UnreadableFormat:
    try:
        return read_versioned(text, Learned, "a learned template", FORMAT_VERSION)
    except UnreadableFormat as error:
        return error


def _launches(group: Group) -> str:
    return f"{group.instance_type} {group.launch_spec}".strip()


def _declared(group: Group, policy: HealthPolicy) -> NodeTemplate | None:
    if group.template is None:
        return None
    taints = group.template.taints
    return replace(
        group.template,
        labels={key: value for key, value in group.template.labels.items() if key != HOSTNAME},
        taints=tuple(taint for taint in taints if not is_passing_taint(taint.key, policy)),
    )


def _with_driver_zones(node: NodeTemplate) -> NodeTemplate:
    if ZONE not in node.labels:
        return node
    return replace(node, labels=dict.fromkeys(_DRIVER_ZONES, node.labels[ZONE]) | node.labels)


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
