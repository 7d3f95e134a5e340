"""Removes the empty, underused and unready nodes whose pods all fit on the others."""

import math
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from nodeherd.model.disrupt_memory import NoRoom
from nodeherd.model.durations import format_duration
from nodeherd.model.keys import CANDIDATE_TAINT, ZONE
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.buffers import buffer_of
from nodeherd_planner.decide.disruption.candidates import Eligible, Screen, zone_sizes
from nodeherd_planner.decide.disruption.context import Context, Method, Output
from nodeherd_planner.decide.disruption.drains import (
    SCALE_DOWN_CHECKS,
    SOFT_TAINT_WAIT,
    Drain,
    DrainPolicy,
    unevicted_pods,
)
from nodeherd_planner.decide.disruption.keep import Keep, kept_by
from nodeherd_planner.decide.disruption.pod_budgets import PodBudgets
from nodeherd_planner.decide.disruption.proposals import Proposal
from nodeherd_planner.decide.disruption.stops import cooling_down
from nodeherd_planner.decide.fleet.census import take_census
from nodeherd_planner.decide.situation import Situation

# In searches for room. A live plan goes on where the last left off; a preview has no next.
LIVE_WORK = 1_000
PREVIEW_WORK = 1_000_000
_GO_ON_AFTER = 2.0
# Earlier methods give these reasons, and leave the nodes to be removed meanwhile.
_UNDECIDED = (NodeReason.NOT_EXAMINED, NodeReason.NOT_UNNEEDED_LONG_ENOUGH, NodeReason.NOT_READY)
# A drain waits for an offer to be taken for one more unneeded time, and at least this long.
_LEAST_WAIT_FOR_REPLACEMENT = 120.0


def propose(context: Context) -> Output:
    situation, screen, search = context.situation, Screen(context), _Search(context)
    eligible, kept = [], {}
    for name in situation.snapshot.node_names():
        if name not in context.verdicts or context.verdicts[name].reason in _UNDECIDED:
            found = screen.examine(situation.snapshot.records[Node][name])
            if isinstance(found, Keep):
                kept[name] = found
            else:
                eligible.append(found)
    search.run(_in_order(context, eligible))
    before, now = context.memory.unneeded_since, situation.now
    since = {one.name: before.get(one.name, now) for one in search.unneeded}
    recheck = situation.policy.down.unremovable_node_recheck_timeout
    wake_times = [found.at + recheck for found in search.no_room.values()]
    if any(keep.reason is NodeReason.NOT_EXAMINED for keep in search.kept.values()):
        wake_times.append(now + _GO_ON_AFTER)
    return Output(
        list(_paced(context, search.unneeded, since)),
        {name: why for name, why in (kept | search.kept).items() if name not in context.verdicts},
        wake_times=wake_times,
        memory=replace(context.memory, unneeded_since=since, no_room=search.no_room),
    )


def _in_order(context: Context, nodes: list[Eligible]) -> list[Eligible]:
    """Nodes that were unneeded before come first, so that the same ones stay unneeded."""
    members = take_census(context.situation.snapshot, context.situation.policy.health).members
    outdated = {name for group in members.values() for name in group.outdated}
    outdated.update(old.name for one in context.disruptions.values() for old in one.nodes)

    def urgency(one: Eligible) -> tuple[float, bool, bool, bool]:
        since = context.memory.unneeded_since.get(one.name, math.inf)
        return since, not one.unready, one.name not in outdated, one.mid_job

    def ease(one: Eligible) -> tuple[int, float, str]:
        return len(one.pods), one.utilization.share if one.pods else 0, one.name

    nodes = sorted(nodes, key=lambda one: (urgency(one), ease(one)))
    surplus = _zone_surplus(context, nodes)
    nodes.sort(key=lambda one: (urgency(one), -surplus[one.name]))
    sizes, saving = dict(context.budgets.minimums.targets), {}
    for one in nodes:
        sizes[one.group.name] -= 1
        saving[one.name] = one.group.cost_of(1, sizes[one.group.name])
    return sorted(nodes, key=lambda one: (urgency(one), -saving[one.name]))


def _zone_surplus(context: Context, nodes: list[Eligible]) -> Counter[str]:
    """By node: how far its zone is above its group's emptiest, once those before it have gone.

    AWS evens a group's zones out by itself, and ends busy machines to do so.
    """
    groups = {one.group for one in nodes}
    sizes = {group.name: zone_sizes(context.situation, group) for group in groups}
    emptiest = {group: min(zones.values()) for group, zones in sizes.items()}
    surplus: Counter[str] = Counter()
    for one in nodes:
        if len(zones := sizes[one.group.name]) > 1:
            zone = one.node.labels.get(ZONE)
            surplus[one.name] = zones[zone] - emptiest[one.group.name]
            zones[zone] -= 1
    return surplus


class _Search:
    """Finds the nodes that can all go together, and reserves room for their pods."""

    def __init__(self, context: Context) -> None:
        self._context, self._mover = context, context.mover
        self._budgets = context.budgets.copy()
        work = PREVIEW_WORK if context.situation.preview else LIVE_WORK
        self._last_search = self._mover.searches + work
        self.unneeded: list[Eligible] = []
        self.kept: dict[str, Keep] = {}
        self.no_room: dict[str, NoRoom] = {}

    def run(self, nodes: list[Eligible]) -> None:
        """Nodes that lately had no room are tried last, so that others get their turn.

        So are those that must wait for a budget, or they could take the room that others need.
        """
        nodes, over_budget = sorted(nodes, key=self._lately_had_no_room), []
        self._mover.avoid([one.name for one in nodes if not self._budgets.minimums.refuses([one])])
        for one in nodes:
            if keep := self._budgets.overdrawn([one], one.cause):
                over_budget.append((one, keep))
            elif self._try(one):
                self._budgets.spend(removal(one))
        receiving = set(self._mover.incoming)
        for one, keep in over_budget:
            self._try(one, keep if one.name in receiving else None)

    def _try(self, one: Eligible, keep: Keep | None = None) -> bool:
        if keep := keep or self._budgets.minimums.refuses([one]) or self._vacate(one):
            self.kept[one.name] = keep
            if self._mover.is_usable(one.name):
                self._mover.allow([one.name])
            return False
        self.unneeded.append(one)
        self._budgets.minimums.take([one])
        return True

    def _vacate(self, one: Eligible) -> Keep | None:
        mover, known = self._mover, self._context.memory.no_room.get(one.name)
        incoming = mover.incoming.get(one.name)
        if mover.searches < self._last_search or not (one.pods or incoming):
            if not (stranded := mover.vacate([one.name])):
                return None
            pod, cause = stranded
            if buffer := buffer_of(pod):
                return Keep(NodeReason.SPARE_ROOM, cause, f"CapacityBuffer {buffer}")
            if first := next((other for other in incoming or () if not buffer_of(other)), None):
                message = f"it is to receive pod {first.key} from {first.node}, and {cause}"
                return Keep(NodeReason.RECEIVES_PODS, message, f"pod {first.key}")
            recent = known if self._lately_had_no_room(one) else None
            known = NoRoom(recent.at if recent else self._context.situation.now, pod.key, cause)
        elif known is None:
            message = "this plan had done its share of work on other nodes"
            return Keep(NodeReason.NOT_EXAMINED, message)
        self.no_room[one.name] = known
        return Keep(NodeReason.NO_PLACE_TO_MOVE_PODS, known.message, f"pod {known.pod}")

    def _lately_had_no_room(self, one: Eligible) -> bool:
        known, situation = self._context.memory.no_room.get(one.name), self._context.situation
        recheck = situation.policy.down.unremovable_node_recheck_timeout
        return known is not None and situation.now < known.at + recheck


def _paced(context: Context, nodes: list[Eligible], since: dict[str, float]) -> Iterator[Proposal]:
    """Empty nodes first, each with the timer that it still waits for."""
    situation, policy = context.situation, context.situation.policy.down
    groups = {one.group.name for one in nodes}
    cooling = {name: cooling_down(situation, context.memory.last, name) for name in groups}
    untainted = {n.name for n in nodes if not (n.unready or n.node.has_taint(CANDIDATE_TAINT))}
    for one in sorted(nodes, key=lambda one: (bool(one.pods), one.mid_job)):
        wait, due = cooling[one.group.name], situation.deadline(since[one.name], one.wait)
        if situation.now < due and not (wait and wait.until and wait.until > due):
            message = f"it must stay so for {format_duration(one.wait)}"
            wait = Keep(NodeReason.NOT_UNNEEDED_LONG_ENOUGH, message, until=due)
        # Its pods might otherwise be moved twice, or take the room that was planned for others.
        until = due + max(one.wait, _LEAST_WAIT_FOR_REPLACEMENT)
        replacing = context.memory.moves or (context.memory.offer and situation.now < until)
        if one.pods and replacing and not (one.unready or wait):
            message = "a replacement with cheaper nodes goes first"
            wait = Keep(
                NodeReason.WAITING_ITS_TURN, message, until=None if context.memory.moves else until
            )
        # Otherwise the scheduler would send its pods to the emptiest nodes: the next to go.
        until = situation.deadline(since[one.name], SOFT_TAINT_WAIT)
        others = policy.max_bulk_soft_taint_count and len(untainted) > (one.name in untainted)
        if one.pods and others and situation.now < until and not wait:
            message = "the other unneeded nodes are being marked first"
            wait = Keep(NodeReason.WAITING_ITS_TURN, message, until=until)
        if not wait:
            untainted.discard(one.name)
        yield removal(one, wait)


def removal(one: Eligible, wait: Keep | None = None) -> Proposal:
    fit = f"{one.utilization} and fit on other nodes"
    fit = fit if one.utilization.occupied else "its pods are all expendable"
    if one.unready:
        message = f"it is unready; {fit}" if one.pods else "it is unready and empty"
        return Proposal(Cause.UNREADY, NodeReason.UNREADY, message, [one], not_yet=wait)
    if one.pods:
        return Proposal(Cause.UNDERUSED, NodeReason.UNDERUSED, fit, [one], not_yet=wait)
    return Proposal(Cause.EMPTY, NodeReason.EMPTY, "it is empty", [one], not_yet=wait)


def _no_longer_empty(situation: Situation, _budgets: PodBudgets, drain: Drain) -> Keep | None:
    pods = unevicted_pods(situation, drain.node.key) if drain.intent.cause is Cause.EMPTY else []
    return kept_by(pods[0], NodeReason.BUSY, "has landed on it") if pods else None


METHOD = Method(
    propose,
    (Cause.EMPTY, Cause.UNDERUSED, Cause.UNREADY),
    DrainPolicy((*SCALE_DOWN_CHECKS, _no_longer_empty)),
)
