"""Follows the nodes that the cloud has given notice of, so that history can tell how they ended."""

from msgspec.structs import replace

from nodeherd.model.disrupt_memory import Interruption
from nodeherd_planner.decide.disruption.context import Context, Output
from nodeherd_planner.decide.disruption.drains import unevicted_pods
from nodeherd_planner.decide.fleet import NodeState


def follow_interruptions(context: Context) -> Output:
    situation, before, noticed = context.situation, context.memory.interruptions, {}
    # A node counts as leaving from when its machine ends.
    ending = (name for name in before if situation.fleet.state_of(name) is NodeState.LEAVING)
    for name in sorted((*situation.fleet.nodes_in(NodeState.INTERRUPTED), *ending)):
        pods, group = len(unevicted_pods(situation, name)), situation.fleet.group_of(name)
        first = Interruption(group.name if group else "", situation.now, pods, pods)
        noticed[name] = replace(before.get(name, first), pods_left=pods)
    return Output(memory=replace(context.memory, interruptions=noticed))
