"""The minimum sizes of groups, and of the cluster."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nodeherd.model.actions import RemoveUnregistered
from nodeherd.model.groups import InstanceState
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.quantities import format_quantity
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.fleet import GroupState, NodeState
from nodeherd_planner.decide.fleet.totals import share_of_totals
from nodeherd_planner.decide.scale_down.candidates import Candidate
from nodeherd_planner.decide.situation import Situation

_GOING = (NodeState.LEAVING, NodeState.INTERRUPTED)
_NOT_SERVING = (*_GOING, NodeState.STARTING)


class Floors:
    """Counts what will be left once everything that is leaving has left."""

    def __init__(self, situation: Situation, lent: Mapping[str, int]) -> None:
        fleet, nodes = situation.fleet, situation.snapshot.records[Node]
        self.targets = {name: _settled_target(situation, g) for name, g in fleet.groups.items()}
        # Machines that have yet to come are no reason to let the last working ones go.
        self._nodes = {
            name: len(group.nodes) - sum(state in _NOT_SERVING for state in group.states.values())
            for name, group in fleet.groups.items()
        }
        for name in lent.keys() & self.targets.keys():
            self.targets[name] -= lent[name]
        bounds = situation.policy.up.total_bounds()
        self._lows = {name: bound.low for name, bound in bounds.items() if bound.low}
        self._totals = Counter(fleet.totals)
        for name, state in fleet.states.items():
            if state in _GOING:
                self._totals.subtract(share_of_totals(nodes[name]))

    def refuses(self, candidates: Sequence[Candidate]) -> Keep | None:
        wanted = Counter(candidate.group.name for candidate in candidates)
        for group in (candidate.group for candidate in candidates):
            left = min(self.targets[group.name], self._nodes[group.name]) - wanted[group.name]
            if left < group.group.min_size:
                minimum = group.group.min_size
                message = f"group {group.name} would fall below its minimum size of {minimum}"
                return Keep(NodeReason.GROUP_MINIMUM, message, f"group {group.name}")
        for resource, low in self._lows.items():
            lost = sum(share_of_totals(one.node).get(resource, 0) for one in candidates)
            if lost and self._totals[resource] - lost < low:
                minimum_total = f"{format_quantity(resource, low)} {resource}"
                message = f"the cluster would fall below its minimum total of {minimum_total}"
                return Keep(NodeReason.CLUSTER_MINIMUM, message)
        return None

    def take(self, candidate: Candidate) -> None:
        self.targets[candidate.group.name] -= 1
        self._nodes[candidate.group.name] -= 1
        self._totals.subtract(share_of_totals(candidate.node))


def _settled_target(situation: Situation, group: GroupState) -> int:
    """The target, less the removals under way that it does not show yet."""
    nodes, ledger = situation.snapshot.records[Node], situation.snapshot.ledger
    going = {nodes[n].provider_id for n, s in group.states.items() if s is NodeState.LEAVING}
    going.update(
        action.intent.provider_id
        for action in ledger.actions
        if isinstance(action.intent, RemoveUnregistered) and action.intent.group == group.name
    )
    if not going:
        return group.target
    counted = {i.provider_id for i in group.group.instances if i.state is not InstanceState.LEAVING}
    if written := ledger.targets.get(group.name):
        counted -= written.removed.keys()
    return group.target - len(going & counted)
