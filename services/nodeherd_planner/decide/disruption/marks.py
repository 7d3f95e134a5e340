"""What disruptions write on Nodes: their state, and hints for the scheduler and other autoscalers.

The marks follow from the disruptions in every plan, so none outlives its cause, however that ends.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec

from nodeherd.model.actions import Intent, SoftTaint
from nodeherd.model.cycling import HOME_GROUP, WAITING_TAINT, CyclopsLock, NodeGroup
from nodeherd.model.cycling_actions import (
    SCALE_DOWN_DISABLED,
    SCALE_DOWN_DISABLED_MARKER,
    Annotate,
)
from nodeherd.model.disrupt_memory import Expectation
from nodeherd.model.disruptions import DISRUPTION_VERSION, DisruptionMark, disruption_mark
from nodeherd.model.keys import CANDIDATE_TAINT, DISRUPTION_MARK
from nodeherd.model.node_verdicts import NodeOutcome
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity
from nodeherd.model.retirement import Cause
from nodeherd.model.selectors import Taint
from nodeherd_planner.decide.buffers import buffer_of
from nodeherd_planner.decide.disruption.context import Context, Disruption, Output, ReplacePolicy
from nodeherd_planner.decide.disruption.machine.readiness import new_nodes
from nodeherd_planner.decide.disruption.machine.run import Run
from nodeherd_planner.decide.disruption.requests import may_write
from nodeherd_planner.decide.disruption.stops import handover, is_blind
from nodeherd_planner.decide.expectations import is_in_flight, still_expected
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import digest

_NODES_PER_ACTION = 500
_HINT_LOST_AFTER = 60.0
# The end of a write to Nodes wakes no planner.
_WHILE_WRITING = 1.0


def load(situation: Situation, policies: Mapping[Cause, ReplacePolicy]) -> Iterable[Disruption]:
    """Each old node has a copy. They are written in order of name, so the first is the latest."""
    found: dict[str, Disruption] = {}
    for node in _marked(situation):
        mark = disruption_mark(node)
        if mark and mark.id not in found and mark.cause in policies:
            found[mark.id] = Disruption(
                *(mark.id, mark.cause, mark.message, mark.nodes, mark.since),
                *(mark.progress, policies[mark.cause]),
                stopped=handover(situation),
                active=not (situation.preview or is_blind(situation) or awaited_marks(situation)),
            )
    return found.values()


def awaited_marks(situation: Situation) -> Expectation | None:
    """Our last write of disruption marks, until all of it is done and the mirror shows it."""
    last = situation.memory.disrupt.expected.get(DISRUPTION_MARK)
    if last is None or is_in_flight(situation, _writes_marks):
        return last and Expectation(last.seen, situation.now)
    return still_expected(situation, last, _marks_seen(situation), _writes_marks)


def save(context: Context) -> Output:
    situation, soon = context.situation, [context.situation.now + _WHILE_WRITING]
    if awaited := awaited_marks(situation):
        return Output(wake_times=soon, expected={DISRUPTION_MARK: awaited})
    marks: dict[str, str | None] = {}
    news = []
    for one in context.disruptions.values():
        if one.active and not one.request:
            about = one.id, one.cause, one.message, one.nodes, one.since, one.progress
            text = msgspec.json.encode(DisruptionMark(DISRUPTION_VERSION, *about)).decode()
            wanted, nodes = None if one.progress.failure else text, map(context.node_of, one.nodes)
            stored = {node.key: node.annotations.get(DISRUPTION_MARK) for node in nodes if node}
            marks |= {name: wanted for name, found in stored.items() if found != wanted}
            news += [one.message] * (not any(stored.values()))
            news += [f"gave up that {one.message}: {why}" for why in one.progress.failure]
    if not marks:
        return Output()
    write = Annotate(marks=dict(sorted(marks.items())), message="; ".join(news))
    expected = {DISRUPTION_MARK: Expectation(_marks_seen(situation), situation.now)}
    return Output(intents=[write], wake_times=soon, expected=expected)


def _marked(situation: Situation) -> list[Node]:
    nodes = situation.snapshot.records[Node]
    names = (name for name, node in nodes.items() if DISRUPTION_MARK in node.annotations)
    return [nodes[name] for name in sorted(names)]


def _marks_seen(situation: Situation) -> str:
    return digest([node.annotations[DISRUPTION_MARK] for node in _marked(situation)])


def _writes_marks(intent: Intent) -> bool:
    return isinstance(intent, Annotate) and bool(intent.marks)


def steer(context: Context) -> Output:
    """One write of each kind at a time, and the same one again only once it must have failed."""
    situation, now = context.situation, context.situation.now
    intents, expected = [], {}
    for key, write in _hints(context):
        is_write, seen = _writes_hint(key), digest((write.on, write.off))
        last = situation.memory.disrupt.expected.get(key)
        if awaited := still_expected(situation, last, seen, is_write, _HINT_LOST_AFTER):
            expected[key] = awaited
        elif not is_in_flight(situation, is_write):
            intents.append(write)
            expected[key] = Expectation(seen, now)
        elif last:
            expected[key] = last
    wake_times = [now + 2 * _WHILE_WRITING] if expected else []
    return Output(intents=intents, wake_times=wake_times, expected=expected)


def _writes_hint(key: str) -> Callable[[Intent], bool]:
    if key == SCALE_DOWN_DISABLED_MARKER:
        return lambda intent: isinstance(intent, Annotate) and bool(intent.on or intent.off)
    return lambda intent: isinstance(intent, SoftTaint) and intent.taint.key == key


def _hints(context: Context) -> Iterator[tuple[str, SoftTaint | Annotate]]:
    situation, nodes = context.situation, context.situation.snapshot.records[Node]
    going_on = [one for one in context.disruptions.values() if not one.progress.failure]
    old = [(one, old.name) for one in going_on for old in one.nodes if context.node_of(old)]
    # With scaling off, or without the Lease, the same taint is another autoscaler's.
    if situation.policy.up.scaling and not (context.unsafe or situation.fleet.not_leader):
        leaving = {v.node for v in context.verdicts.values() if v.outcome is NodeOutcome.REMOVE}
        next_to_go = [name for one, name in old if one.cause.activity is Activity.SCALE_DOWN]
        memory = context.memory
        next_to_go += [*(memory.turn.closed if memory.turn else ()), *memory.unneeded_since]
        # A turn waits for the taints of its moves, even if their replacement has been given up.
        next_to_go += (name for one in (memory.offer, memory.moves) if one for name in one.nodes)
        next_to_go += _kept_for_spare_room(context)
        leaving_open = leaving.union(memory.turn.open if memory.turn else ())
        yield from _soft_taint(
            situation,
            CANDIDATE_TAINT,
            [n for n in dict.fromkeys(next_to_go) if n in nodes and n not in leaving_open],
            (name for name in _managed(situation) if name not in leaving),
            situation.policy.down.max_bulk_soft_taint_count,
        )
    if may_write(situation) and not situation.snapshot.records[CyclopsLock]:
        cycled = [name for one, name in old if one.request]
        tainted = sorted(name for name, node in nodes.items() if node.taints)
        yield from _soft_taint(situation, WAITING_TAINT, cycled, tainted, _NODES_PER_ACTION)
        guarded = (one for one in context.disruptions.values() if _needs_guarding(situation, one))
        wanted = {name for one in guarded for name in new_nodes(Run(context, one))}
        on = sorted(name for name in wanted if SCALE_DOWN_DISABLED not in nodes[name].annotations)
        ours = {
            name for name, node in nodes.items() if SCALE_DOWN_DISABLED_MARKER in node.annotations
        }
        if on or ours - wanted:
            yield SCALE_DOWN_DISABLED_MARKER, Annotate(tuple(on), tuple(sorted(ours - wanted)))


def _managed(situation: Situation) -> Iterator[str]:
    """The members of our groups, and the nodes that a cycle has detached from them."""
    groups = situation.fleet.groups
    for group in groups.values():
        yield from group.nodes
    nodes = situation.snapshot.records[Node]
    homed = (name for name, node in nodes.items() if node.annotations.get(HOME_GROUP) in groups)
    yield from sorted(name for name in homed if not situation.fleet.group_of(name))


def _kept_for_spare_room(context: Context) -> list[str]:
    """Evicted pods would go to these, the emptiest nodes, and the spare room be bought again."""
    mover = context.mover
    if not (context.situation.spare_pods and any(map(mover.destinations_from, mover.vacated))):
        return []
    return [
        name
        for name, pods in mover.incoming.items()
        if all(map(buffer_of, pods)) and name not in mover.awaited
    ]


def _soft_taint(
    situation: Situation, key: str, wanted: Sequence[str], owned: Iterable[str], limit: int
) -> Iterator[tuple[str, SoftTaint]]:
    """The next changes that leave the taint on `wanted`, and on no other node of `owned`."""
    nodes, staying = situation.snapshot.records[Node], set(wanted)
    off = [name for name in owned if name not in staying and nodes[name].has_taint(key)][:limit]
    on = [name for name in wanted if not nodes[name].has_taint(key)][: limit - len(off)]
    if on or off:
        taint = Taint(key, "PreferNoSchedule", str(int(situation.now)))
        yield key, SoftTaint(taint, tuple(on), tuple(off))


def _needs_guarding(situation: Situation, disruption: Disruption) -> bool:
    """Whether another autoscaler must be kept off its replacements. Ours needs no annotation."""
    request, groups = disruption.request, situation.snapshot.records[NodeGroup].values()
    if request is None or situation.policy.up.scaling:
        return False
    return all(
        group.annotates_replacements for group in groups if group.spec.groups == request.spec.groups
    )
