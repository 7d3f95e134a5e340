"""Keeps the scheduler, our scale-down and an outside autoscaler from undoing a cycle's work.

The marks follow from the requests in every plan, so none outlives its request, however that ends.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from nodeherd.model.cycling import WAITING_TAINT, CycleMemory, NodeGroup, Phase, Stage
from nodeherd.model.cycling_actions import SCALE_DOWN_DISABLED, SHIELD_MARKER, ShieldNodes
from nodeherd.model.nodes import Node
from nodeherd_planner.decide.cycle.course import Course
from nodeherd_planner.decide.cycle.replacements import newcomers
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.disruption.soft_taints import ask_once, soft_taint_request
from nodeherd_planner.decide.fleet.census import take_census
from nodeherd_planner.decide.scale_down import Steering

_NODES_PER_ACTION = 500
_SHIELDS_EVERY = 2.0


def steer_scale_down(oversight: Oversight, courses: Sequence[Course]) -> Steering:
    situation = oversight.situation
    members = take_census(situation.snapshot, situation.policy.health).members
    stale = {name for group in members.values() for name in group.outdated}
    spare: dict[str, str] = {}
    lent: Counter[str] = Counter()
    for course in courses:
        request = f"request {course.request.key}"
        stale.update(old.name for old in course.waiting)
        for group in course.progress.raises.keys() & members.keys():
            spare |= dict.fromkeys(members[group].nodes, f"{request} is growing its group")
        spare |= dict.fromkeys(_replacements(course), f"it is a fresh replacement, of {request}")
        for swap in course.swaps:
            spare[swap.old.name] = f"{request} is replacing it"
            if swap.old.name not in oversight.retirements:
                lent[swap.group] += not (swap.detach or swap.given_back)
    return Steering(spare, stale, lent)


def mark_nodes(oversight: Oversight, courses: Sequence[Course], memory: CycleMemory) -> CycleMemory:
    situation = oversight.situation
    nodes = situation.snapshot.records[Node]
    going_on = [course for course in courses if course.phase not in (Phase.HEALING, Phase.FAILED)]
    wanted = [old.name for c in going_on for old in c.old_nodes if c.node_of(old)]
    tainted = sorted(
        name for name, node in nodes.items() if node.taints and node.has_taint(WAITING_TAINT)
    )
    asked = None
    if request := soft_taint_request(situation, WAITING_TAINT, wanted, tainted, _NODES_PER_ACTION):
        intents, asked = ask_once(situation, request, memory.taints_asked)
        oversight.intents += intents
    return _shield(oversight, courses, replace(memory, taints_asked=asked))


def _shield(oversight: Oversight, courses: Sequence[Course], memory: CycleMemory) -> CycleMemory:
    situation = oversight.situation
    nodes = situation.snapshot.records[Node]
    wanted = {name for course in courses if _shields(course) for name in _replacements(course)}
    on = [name for name in wanted if SCALE_DOWN_DISABLED not in nodes[name].annotations]
    ours = (name for name, node in nodes.items() if SHIELD_MARKER in node.annotations)
    off = [name for name in ours if name not in wanted]
    if not (on or off):
        return memory
    oversight.wake_times.append(situation.now + _SHIELDS_EVERY)
    busy = any(isinstance(one.intent, ShieldNodes) for one in situation.snapshot.ledger.actions)
    if busy or situation.now < memory.shields_asked_at + _SHIELDS_EVERY:
        return memory
    oversight.intents.append(ShieldNodes(tuple(sorted(on)), tuple(sorted(off))))
    return replace(memory, shields_asked_at=situation.now)


def _shields(course: Course) -> bool:
    """Our own scale-down needs no annotation."""
    groups = course.situation.snapshot.records[NodeGroup].values()
    return not course.situation.policy.up.scaling and all(
        group.shields for group in groups if group.spec.groups == course.spec.groups
    )


def _replacements(course: Course) -> list[str]:
    known = (*course.progress.fresh, *(swap.replacement for swap in course.swaps))
    nodes = list(filter(None, map(course.node_with, known)))
    unpaired = {
        swap.group: swap
        for swap in course.swaps
        if swap.stage is not Stage.READY and swap.group in course.census.members
    }
    for swap in unpaired.values():
        nodes += newcomers(course, swap)
    return [node.key for node in nodes]
