"""What each purchase and removal of a plan does to the bill, and what it is for."""

from collections import Counter

from nodeherd.model.actions import BillChange, Grow, RemoveUnregistered
from nodeherd.model.cycling import CycleRequest, Stage
from nodeherd.model.cycling_actions import Detach
from nodeherd.model.disruptions import disruption_mark
from nodeherd.model.keys import DISRUPTION_MARK
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Plan
from nodeherd.model.pod_verdicts import PodOutcome
from nodeherd.model.pods import Pod, workload_of
from nodeherd.model.retirement import Retire
from nodeherd.model.words import some
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.situation import Situation

_Priced = Detach | Grow | RemoveUnregistered | Retire


def bill_changes(situation: Situation, made: Plan) -> dict[int, BillChange]:
    """By the index of the intent. Within its prepaid nodes, a group's size changes nothing."""
    changes: dict[int, BillChange] = {}
    sizes: dict[str, int] = {}
    for index, intent in enumerate(made.intents):
        if isinstance(intent, _Priced) and (state := situation.fleet.groups.get(intent.group)):
            if state.name not in sizes:
                leaving = Counter(state.states.values())[NodeState.LEAVING]
                sizes[state.name] = len(state.nodes) + state.nodeless - leaving
            before = sizes[state.name]
            after = sizes[state.name] = before + _machines_added(intent)
            amount = round(state.cost_of(abs(after - before), min(before, after)), 6)
            changes[index] = BillChange(
                -amount if after < before and amount else amount,
                state.price.estimated,
                _purpose(situation, made, intent),
            )
    return changes


def _machines_added(intent: _Priced) -> int:
    if isinstance(intent, Grow):
        return intent.add
    return 1 if isinstance(intent, Detach) else -1


def _purpose(situation: Situation, made: Plan, intent: _Priced) -> str:
    if isinstance(intent, Retire):
        return intent.message
    if isinstance(intent, RemoveUnregistered):
        return "it did not become a Node"
    if isinstance(intent, Detach):
        return f"to replace {intent.node}, for request {intent.request}"
    if intent.batch:
        return _what_it_replaces(situation, intent)
    if pods := _pods_served(situation, made, intent.group):
        return pods
    state = situation.fleet.groups[intent.group]
    if situation.spare_pods and intent.target > state.group.min_size:
        buffers = (room.buffer.key for room in situation.buffers if room.applies)
        return f"for the spare room of {some(buffers)}"
    return "to reach the group's minimum size"


def _what_it_replaces(situation: Situation, grow: Grow) -> str:
    records = situation.snapshot.records
    for key, request in sorted(records[CycleRequest].items()):
        if grow.cycle.startswith(f"{request.uid}/"):
            noted = (one for one in request.replacements if one.stage is Stage.NOTED)
            old = (one.old.name for one in noted if one.group == grow.group and not one.detach)
            return f"to replace {some(old)}, for request {key}"
    marked = (node for node in records[Node].values() if DISRUPTION_MARK in node.annotations)
    for mark in filter(None, map(disruption_mark, marked)):
        if grow.disruption.startswith(f"{mark.id}/"):
            return mark.message
    return "to replace other nodes"


def _pods_served(situation: Situation, made: Plan, group: str) -> str:
    snapshot = situation.snapshot
    served = (one for one in made.pods if one.outcome is PodOutcome.NEW_NODE and one.group == group)
    keys = [verdict.pod for verdict in served]
    if len(keys) <= 1:
        return "".join(f"for pod {key}" for key in keys)
    pods = ((key, snapshot.records[Pod].get(key)) for key in keys)
    owners = Counter(workload_of(pod, snapshot.shape_of(pod)) if pod else key for key, pod in pods)
    return f"for {len(keys):,} pods of {some(owner for owner, _ in owners.most_common())}"
