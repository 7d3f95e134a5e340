"""The machines that stay on the bill once every retirement and replacement under way has ended."""

from collections.abc import Iterable, Iterator

from nodeherd.model.cycling import CycleRequest, Stage
from nodeherd.model.disruptions import disruption_mark
from nodeherd.model.keys import DISRUPTION_MARK
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Retire
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation


def lasting_machines(situation: Situation, also_leaving: Iterable[str] = ()) -> dict[str, int]:
    """By group. Machines on their way count, and nodes that are on their way out do not."""
    fleet = situation.fleet
    machines = {name: len(state.nodes) + state.nodeless for name, state in fleet.groups.items()}
    intents = (action.intent for action in situation.snapshot.ledger.actions)
    retiring = (intent.node for intent in intents if isinstance(intent, Retire))
    leaving = {*fleet.nodes_in(NodeState.LEAVING), *retiring, *also_leaving}
    for name in leaving.union(_replaced_nodes(situation)):
        if state := fleet.group_of(name):
            machines[state.name] -= 1
    return machines


def _replaced_nodes(situation: Situation) -> Iterator[str]:
    """Those whose replacements have been bought, and so are counted in their place."""
    records = situation.snapshot.records
    for request in records[CycleRequest].values():
        if not request.stopped:
            yield from (
                one.old.name for one in request.replacements if one.stage is not Stage.NOTED
            )
    for name, node in records[Node].items():
        if DISRUPTION_MARK in node.annotations and (mark := disruption_mark(node)):
            stages = {one.stage for one in mark.progress.replacements}
            if stages and Stage.NOTED not in stages and not mark.progress.failure:
                yield name
