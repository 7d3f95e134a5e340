"""All groups and nodes at one moment, and the cluster as it will be once machines have arrived."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import count, groupby, islice

from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.grow_memory import GrowMemory, Launches
from nodeherd.model.nodes import Node
from nodeherd.model.policy import Policy
from nodeherd.model.quantities import Resources
from nodeherd.model.retirement import Retire
from nodeherd_planner.decide.fleet.arrivals import add_node, mature
from nodeherd_planner.decide.fleet.census import take_census
from nodeherd_planner.decide.fleet.groups import (
    GroupState,
    may_have_fallen,
    state_at,
    too_many_unready,
)
from nodeherd_planner.decide.fleet.leadership import why_not_leader
from nodeherd_planner.decide.fleet.local_resources import has_gpus_by_dra
from nodeherd_planner.decide.fleet.node_states import NodeState, is_down, own_state
from nodeherd_planner.decide.fleet.totals import accelerator, share_of_totals
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.snapshot import Snapshot


class Fleet:
    def __init__(self, snapshot: Snapshot, memory: GrowMemory, policy: Policy, now: float) -> None:
        self._snapshot, self._policy, self._now = snapshot, policy, now
        self._nodes = snapshot.records[Node]
        self._census = census = take_census(snapshot, policy.health)
        by_group: dict[str, dict[str, NodeState]] = defaultdict(dict)
        # Every node that is not READY.
        self.states = self._known_states()
        for name, state in self.states.items():
            by_group[census.group_by_node.get(name, "")][name] = state
        self.groups: dict[str, GroupState] = {}
        for name, group in sorted(snapshot.records[Group].items()):
            launches = memory.launches.get(name) or Launches()
            self.groups[name] = GroupState(
                snapshot, census, group, by_group[name], launches, policy, now
            )
            self.states |= self.groups[name].states

    def group_of(self, node: str) -> GroupState | None:
        return self.groups.get(self._census.group_by_node.get(node, ""))

    def state_of(self, node: str) -> NodeState:
        return self.states.get(node, NodeState.READY)

    def nodes_in(self, state: NodeState) -> list[str]:
        return sorted(name for name, found in self.states.items() if found is state)

    @property
    def unhealthy(self) -> str:
        # A node of unsure state is not bought for again, and yet counts against removing others.
        starting = (self._nodes[name] for name in self.nodes_in(NodeState.STARTING))
        unready = len(self.nodes_in(NodeState.UNREADY)) + sum(map(may_have_fallen, starting))
        total = len(self._nodes)
        if too_many_unready(unready, total, self._policy.health):
            return f"{unready} of {total} nodes are unready"
        return ""

    @property
    def not_leader(self) -> str:
        return why_not_leader(self._snapshot.records)

    @property
    def awaiting_poll(self) -> str:
        """An older poll may miss a write of ours that the ledger has lost."""
        ledger = self._snapshot.ledger
        poll = self._snapshot.records[CloudPoll].get("cloud")
        trusted_from = ledger.epoch_started_at + self._policy.health.cloud_read_lag
        if ledger.fresh_at is None or (poll and poll.started_at >= trusted_from):
            return ""
        return "the cloud has not been read since the start"

    @cached_property
    def upcoming(self) -> dict[str, str]:
        """A name for each machine that is expected and has no Node yet, with its group."""
        upcoming: dict[str, str] = {}
        for state in self.groups.values():
            if state.on_their_way and state.template:
                names = (f"{state.name}-upcoming-{number}" for number in count(1))
                unused = (name for name in names if name not in self._nodes)
                upcoming |= dict.fromkeys(islice(unused, state.upcoming), state.name)
        return upcoming

    @property
    def size(self) -> int:
        """Counts every machine that was asked for, since even a failed launch may yet land."""
        return len(self._nodes) + sum(state.nodeless for state in self.groups.values())

    def share_of(self, node: Node) -> Resources:
        """What a node counts for in `totals`."""
        return share_of_totals(node, self._snapshot.indexes.devices.on(node.key).devices)

    @cached_property
    def totals(self) -> Resources:
        """The sum of `share_of` over all Nodes."""
        totals = Counter(self._census.totals)
        # The census reads only the Node, on which GPUs that come by DRA never show.
        for name in self._snapshot.indexes.devices.slices_by_node:
            if (node := self._nodes.get(name)) and accelerator(node.labels):
                totals.subtract(share_of_totals(node))
                totals.update(self.share_of(node))
        return dict(sorted((+totals).items()))

    @cached_property
    def expected_totals(self) -> Resources:
        """The same, with the machines that `size` adds and the GPUs that have yet to show."""
        totals = Counter(self.totals)
        for state in self.groups.values():
            if (state.nodeless or state.starting) and state.template:
                share = Counter(share_of_totals(state.template.node))
                totals.update({name: amount * state.nodeless for name, amount in share.items()})
                for name, found in state.states.items():
                    if found is NodeState.STARTING:
                        totals += share - Counter(self.share_of(self._nodes[name]))
        return totals

    def simulation(self, *, without_evicted: bool = False) -> Simulation:
        simulation = Simulation(self._snapshot)
        for name, state in sorted(self.states.items()):
            if not self._takes_pods(name, state):
                simulation.close(simulation.row_of(name))
            if without_evicted and state is NodeState.LEAVING:
                for pod in self._snapshot.pods_on(name):
                    if pod.deleted_at is not None:
                        simulation.lift_pod(pod)
        self._add_arrivals(simulation)
        return simulation

    def _add_arrivals(self, simulation: Simulation) -> None:
        for group in self.groups.values():
            for name in group.young:
                if group.template and self._takes_pods(name, state := self.state_of(name)):
                    node, zone = self._nodes[name], group.zone_of(name)
                    starting = state is NodeState.STARTING
                    mature(simulation, self._snapshot, node, group.template, zone, starting)
        for group_name, names in groupby(self.upcoming, self.upcoming.__getitem__):
            group = self.groups[group_name]
            for index, name in enumerate(names):
                if group.template:
                    add_node(simulation, name, group.template, group.next_zone(index))

    def _takes_pods(self, name: str, state: NodeState) -> bool:
        if state is NodeState.READY:
            return True
        if state is NodeState.STARTING and name in self._census.group_by_node:
            return True
        return state in (NodeState.STARTING, NodeState.UNREADY) and not is_down(self._nodes[name])

    def _is_ready_by_dra(self, name: str) -> bool:
        """The census reads only the Node, on which such GPUs never show."""
        return has_gpus_by_dra(self._snapshot, name) and (
            own_state(self._nodes[name], self._policy.health, gpus_by_dra=True) is NodeState.READY
        )

    def _known_states(self) -> dict[str, NodeState]:
        states = {
            name: state_at(self._snapshot, self._nodes[name], state, self._policy.health, self._now)
            for name, state in self._census.troubled.items()
            if not self._is_ready_by_dra(name)
        }
        intents = (action.intent for action in self._snapshot.ledger.actions)
        for name in (intent.node for intent in intents if isinstance(intent, Retire)):
            if name in self._nodes and states.get(name) is not NodeState.INTERRUPTED:
                states[name] = NodeState.LEAVING
        return states
