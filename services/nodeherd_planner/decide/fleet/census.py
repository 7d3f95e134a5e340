"""Which nodes there are, and whose. Kept between plans, so that a plan looks only at changes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from nodeherd.model.groups import Group, InstanceState, claim_order
from nodeherd.model.nodes import Node
from nodeherd.model.policy.health import HealthPolicy
from nodeherd.model.records import Records
from nodeherd.model.selectors import Labels
from nodeherd_planner.decide.fleet.node_states import NodeState, own_state
from nodeherd_planner.decide.fleet.totals import share_of_totals
from nodeherd_planner.decide.fleet.zones import zone_in
from nodeherd_planner.decide.snapshot import Snapshot

_COUNTED = (InstanceState.ARRIVING, InstanceState.RUNNING)


@dataclass(frozen=True)
class Members:
    # The same nodes, by name and newest first.
    nodes: tuple[str, ...]
    newest: tuple[str, ...]
    # Provider ids of the instances that the group's size counts, and those of them with no Node.
    instances: frozenset[str] = frozenset()
    unregistered: tuple[str, ...] = ()
    # Nodes whose instance the cloud is taking away.
    departing: frozenset[str] = frozenset()
    # Nodes launched from something other than the group's next one will be.
    outdated: frozenset[str] = frozenset()
    # For a group that spans zones: the zone of each machine that its size counts, by the name of
    # its Node or else by provider id, and how many there are in each.
    zones: dict[str, str] = field(default_factory=dict)
    zone_sizes: Counter[str] = field(default_factory=Counter)


class Census:
    """Follows from the records and the policy alone, however it was brought up to date."""

    def __init__(self, policy: HealthPolicy) -> None:
        self.policy = policy
        self.members: dict[str, Members] = {}
        self.group_by_node: dict[str, str] = {}
        self.node_by_provider_id: dict[str, str] = {}
        # The oldest node of each group, and of those in none.
        self.oldest_nodes: tuple[str, ...] = ()
        # Those of the newest node in each zone.
        self.labels_by_zone: dict[str, Labels] = {}
        # The nodes whose `own_state` is not READY.
        self.troubled: dict[str, NodeState] = {}
        self.totals: Counter[str] = Counter()
        self._nodes: dict[str, Node] = {}
        self._groups: dict[str, Group] = {}

    def update(self, records: Records) -> None:
        moved = self._nodes != records[Node] and self._update_nodes(records[Node])
        if moved or self._groups != records[Group]:
            self._assign_nodes(records[Group])
        # Comparing is quick only between the very same objects.
        self._groups = dict(records[Group])

    def _update_nodes(self, nodes: dict[str, Node]) -> bool:
        """Returns whether a node may have joined or left a group."""
        known, self._nodes = self._nodes, dict(nodes)
        changed = [name for name, node in nodes.items() if known.get(name) is not node]
        moved = False
        for name in [*changed, *known.keys() - nodes.keys()]:
            old, new = known.get(name), nodes.get(name)
            moved = moved or _identity(old) != _identity(new)
            if old:
                self.totals.subtract(share_of_totals(old))
                self.troubled.pop(name, None)
            if new:
                self.totals.update(share_of_totals(new))
                if (state := own_state(new, self.policy)) is not NodeState.READY:
                    self.troubled[name] = state
        return moved

    def _assign_nodes(self, groups: dict[str, Group]) -> None:
        ordered = sorted(self._nodes.values(), key=lambda node: (node.created_at, node.key))
        self.node_by_provider_id = {node.provider_id: node.key for node in ordered}
        self.labels_by_zone = {zone_in(node.labels): node.labels for node in ordered}
        self.group_by_node = {}
        for group in sorted(groups.values(), key=claim_order):
            for node_name in self._claimed_by(group):
                self.group_by_node.setdefault(node_name, group.key)
        newest = defaultdict(list)
        for node in reversed(ordered):
            newest[self.group_by_node.get(node.key)].append(node.key)
        self.oldest_nodes = tuple(names[-1] for names in newest.values())
        self.members = {name: self._members(group, newest[name]) for name, group in groups.items()}

    def _claimed_by(self, group: Group) -> list[str]:
        if group.node_selector is not None:
            wanted = group.node_selector.items()
            return [name for name, node in self._nodes.items() if wanted <= node.labels.items()]
        return [
            self.node_by_provider_id[instance.provider_id]
            for instance in group.instances
            if instance.state is not InstanceState.ASIDE
            and instance.provider_id in self.node_by_provider_id
        ]

    def _members(self, group: Group, newest: list[str]) -> Members:
        counted = frozenset(one.provider_id for one in group.instances if one.state in _COUNTED)
        departing, outdated = set(), set()
        for instance in group.instances:
            if name := self.node_by_provider_id.get(instance.provider_id):
                if instance.state is InstanceState.LEAVING:
                    departing.add(name)
                if group.launch_spec and instance.launch_spec not in ("", group.launch_spec):
                    outdated.add(name)
        zones = self._zones(group, newest) if len(group.zones) > 1 else {}
        return Members(
            tuple(sorted(newest)),
            tuple(newest),
            counted,
            tuple(sorted(counted.difference(self.node_by_provider_id))),
            frozenset(departing),
            frozenset(outdated),
            zones,
            Counter(zones.values()),
        )

    def _zones(self, group: Group, nodes: list[str]) -> dict[str, str]:
        zones = {name: zone_in(self._nodes[name].labels) for name in nodes}
        for instance in group.instances:
            name = self.node_by_provider_id.get(instance.provider_id, instance.provider_id)
            if not instance.state.counts:
                zones.pop(name, None)
            elif instance.zone:
                zones[name] = instance.zone
        return zones


def _identity(node: Node | None) -> object:
    return node and (node.provider_id, node.labels, node.created_at)


_CENSUSES: WeakKeyDictionary[Snapshot, Census] = WeakKeyDictionary()


def take_census(snapshot: Snapshot, policy: HealthPolicy) -> Census:
    census = _CENSUSES.get(snapshot)
    if census is None or census.policy != policy:
        census = _CENSUSES[snapshot] = Census(policy)
    census.update(snapshot.records)
    return census
