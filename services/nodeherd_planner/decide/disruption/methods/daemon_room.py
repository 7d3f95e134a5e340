"""Moves the fewest pods that let a DaemonSet's pending pod start on its node. The node stays.

The pods are first noted in the memory, and the grow scope buys for them if it must. They are
evicted once each has room on a Ready node.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, combinations_with_replacement, islice

from msgspec.structs import replace

from nodeherd.model.actions import EvictPods
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity
from nodeherd.model.pods import Pod
from nodeherd.model.quantities import CPU, MEMORY
from nodeherd_planner.decide.disruption.blockers import node_protection, pod_blocker
from nodeherd_planner.decide.disruption.context import Context, Method, Output
from nodeherd_planner.decide.disruption.drains import unevicted_pods
from nodeherd_planner.decide.disruption.keep import Keep, kept_by
from nodeherd_planner.decide.disruption.pods import needs_room
from nodeherd_planner.decide.disruption.proposals import Candidate
from nodeherd_planner.decide.disruption.stops import backed_off, ended_at, paused, scaling_stopped
from nodeherd_planner.decide.scale_up.allowance import Allowance
from nodeherd_planner.decide.scheduling import Simulation

# The nodes that a live plan works on. Their pods are bought for together.
_NODES_AT_ONCE = 100
# Past this many sets of one node's pods, the largest pods are taken.
_SETS_TO_TRY = 300
# The plan after the one that chooses pods is the first to find room for them.
_SOON = 2.0


def propose(context: Context) -> Output:
    situation, memory = context.situation, context.memory
    is_on = situation.policy.disruption.make_room_for_daemonsets and not scaling_stopped(situation)
    if not (waiting := _waiting_daemon_pods(context) if is_on else {}):
        return Output(memory=replace(memory, making_room={}))
    maker = _RoomMaker(context)
    # Those that are under way come first.
    for name in sorted(waiting, key=lambda name: (name not in memory.making_room, name)):
        if situation.preview or len(maker.chosen) < _NODES_AT_ONCE:
            maker.examine(name, waiting[name])
    noted = {name: {pod.key: pod.uid for pod in pods} for name, pods in maker.chosen.items()}
    return Output(
        kept=maker.kept,
        intents=maker.evictions,
        wake_times=[situation.now + _SOON] if noted != memory.making_room or maker.evicting else [],
        memory=replace(memory, making_room=noted),
        bought=_as_if_moved(context, maker.chosen, waiting) if situation.preview else (),
    )


def _waiting_daemon_pods(context: Context) -> dict[str, list[Pod]]:
    """By node. Not those for which the scheduler is preempting, or whose node is about to go."""
    situation, waiting = context.situation, defaultdict(list)
    for pod in situation.snapshot.unbound_pods():
        node, refused = pod.pinned_node, situation.preview or pod.unschedulable is not None
        stays = node not in situation.fleet.states and node not in context.mover.vacated
        idle = pod.gated or pod.nominated_node or pod.deleted_at is not None
        if pod.daemon and refused and stays and not idle and situation.fleet.group_of(node):
            waiting[node].append(pod)
    return waiting


class _RoomMaker:
    def __init__(self, context: Context) -> None:
        self._context, self._situation = context, context.situation
        self._budgets = context.budgets.copy()
        # The cluster as it is, without the moves that this plan has in mind.
        self._simulation = Simulation(context.situation.snapshot)
        self._allowance = Allowance.of(self._situation, None).under_price_cap(self._situation)
        self._has_a_place = cache(self._could_run_elsewhere)
        ledger = context.situation.snapshot.ledger
        actions = (*sorted(ledger.ended, key=ended_at), *ledger.actions)
        self._last = {a.intent.node: a for a in actions if isinstance(a.intent, EvictPods)}
        self.evicting = {name for name in self._last if self._is_evicting(name)}
        # By node.
        self.chosen: dict[str, list[Pod]] = {}
        self.kept: dict[str, Keep] = {}
        self.evictions: list[EvictPods] = []

    def examine(self, name: str, daemons: list[Pod]) -> None:
        situation, row = self._situation, self._simulation.row_of(name)
        for pod in situation.snapshot.pods_on(name):
            if pod.deleted_at is not None:
                self._simulation.lift_pod(pod)
        if name in self.evicting or self._fit(row, daemons, ()):
            return
        purpose = f"to make room for DaemonSet pod {daemons[0].key}"
        found = self._why_wait(name) or self._choose(name, daemons)
        if isinstance(found, Keep):
            self.kept[name] = replace(found, message=f"no pod is moved {purpose}: {found.message}")
            return
        self.chosen[name] = found
        self._budgets.pods.claim(found)
        message = f"{', '.join(f'pod {pod.key}' for pod in found)} is to move, {purpose}"
        self.kept[name] = Keep(NodeReason.MAKING_ROOM, message)
        noted = situation.memory.disrupt.making_room.get(name, {})
        have_room = all(
            pod.key in noted and self._context.mover.has_ready_room_for(pod)
            for pod in found
            if needs_room(situation, pod)
        )
        has_turn = len(self.evicting) < situation.policy.down.max_drain_parallelism
        if have_room and has_turn and not situation.preview:
            self.evicting.add(name)
            uids = {pod.key: pod.uid for pod in found}
            self.evictions.append(EvictPods(name, self._candidate(name).group.name, uids, purpose))

    def _is_evicting(self, name: str) -> bool:
        action, pods = self._last[name], self._situation.snapshot.records[Pod]
        assert isinstance(action.intent, EvictPods)
        left = (pods[key] for key, uid in action.intent.pods.items() if key in pods)
        ending = (pod for pod in left if pod.uid in action.intent.pods.values() and pod.deleted_at)
        return action.outcome is None or any(
            self._situation.now < (p.deleted_at or 0) for p in ending
        )

    def _candidate(self, name: str) -> Candidate:
        group = self._situation.fleet.group_of(name)
        assert group is not None
        return Candidate(self._situation.snapshot.records[Node][name], group, [])

    def _why_wait(self, name: str) -> Keep | None:
        situation, one = self._situation, self._candidate(name)
        return (
            self._context.blocked
            or paused(situation, Activity.SCALE_DOWN, one.group.name)
            or node_protection(one.node)
            or self._context.unrecovered.get(name)
            or self._budgets.over_node_budget([one], None)
            or backed_off(situation, self._last.get(name), "eviction")
        )

    def _choose(self, name: str, daemons: list[Pod]) -> list[Pod] | Keep:
        row, pods = self._simulation.row_of(name), unevicted_pods(self._situation, name)
        blockers = {pod.key: self._blocker(pod) for pod in pods}
        movable = [pod for pod in pods if not blockers[pod.key]]
        hopeful = [one for one in daemons if self._fit(row, [one], movable)]
        if not self._fit(row, hopeful, movable):
            hopeful = hopeful[:1]
        if self._fit(row, hopeful, ()):
            too_large = Keep(NodeReason.BUSY, "it would not fit even on the emptied node")
            helps = any(self._fit(row, [one], pods) for one in daemons if one not in hopeful)
            return next(filter(None, blockers.values()), too_large) if helps else too_large
        # Those that have been bought for stay chosen, for as long as they will do.
        noted = self._situation.memory.disrupt.making_room.get(name, {})
        before = [pod for pod in movable if noted.get(pod.key) == pod.uid]
        refusal = None
        for chosen in chain([before], self._sets(movable), [self._largest(row, hopeful, movable)]):
            if self._fit(row, hopeful, chosen) and not (refusal := self._over_budget(chosen)):
                return chosen
        assert refusal is not None
        return refusal

    def _blocker(self, pod: Pod) -> Keep | None:
        situation, budgets = self._situation, self._budgets.pods
        if keep := pod_blocker(situation, budgets, pod) or budgets.exhausted([pod]):
            return keep
        if budgets.surges.deployment_for(pod) or budgets.surges.why_not(pod):
            return kept_by(pod, NodeReason.SPARED, "is a lone replica")
        if pod.key in situation.snapshot.ledger.jobs_started_at:
            return kept_by(pod, NodeReason.SPARED, "is running a job")
        if needs_room(situation, pod) and not self._has_a_place(
            situation.snapshot.successor_of(pod).shape, pod.node
        ):
            return kept_by(pod, NodeReason.NO_PLACE_TO_MOVE_PODS, "fits on no other node")
        return None

    def _over_budget(self, pods: list[Pod]) -> Keep | None:
        """They go together, so each budget must allow all of its own at once."""
        budgets = self._budgets.pods.copy()
        for pod in pods:
            if keep := budgets.contested([pod]):
                return keep
            budgets.claim([pod])
        return None

    def _could_run_elsewhere(self, shape_key: str, node: str) -> bool:
        shape = self._situation.shape(shape_key)
        accepts = self._simulation.accepts(shape)
        accepts[self._simulation.row_of(node)] = False
        groups = self._situation.fleet.groups.values()
        templates = (
            one.template for one in groups if self._allowance.allows(one.name) or one.growing
        )
        return bool(accepts.any()) or any(
            isinstance(self._simulation.probe([shape], one.node, one.daemon_pods.values())[0], int)
            for one in templates
            if one
        )

    def _sets(self, pods: list[Pod]) -> Iterator[list[Pod]]:
        """The fewest pods first, and of as many the smallest, which are the easiest to place."""
        by_shape = defaultdict(list)
        for pod in sorted(pods, key=self._size):
            by_shape[pod.shape].append(pod)
        sizes = range(1, len(pods) + 1)
        mixes = chain.from_iterable(combinations_with_replacement(by_shape, n) for n in sizes)
        for counts in map(Counter, islice(mixes, _SETS_TO_TRY)):
            if all(count <= len(by_shape[shape]) for shape, count in counts.items()):
                yield [pod for shape, count in counts.items() for pod in by_shape[shape][:count]]

    def _largest(self, row: int, daemons: list[Pod], pods: list[Pod]) -> list[Pod]:
        """All of them, less each that can stay, from the smallest up."""
        chosen = sorted(pods, key=self._size)
        for pod in list(chosen):
            if self._fit(row, daemons, others := [one for one in chosen if one is not pod]):
                chosen = others
        return chosen

    def _size(self, pod: Pod) -> tuple[float, str]:
        requests = self._situation.snapshot.shape_of(pod).requests
        room = self._situation.snapshot.records[Node][pod.node].allocatable
        return sum(requests.get(one, 0) / (room.get(one) or 1) for one in (CPU, MEMORY)), pod.key

    def _fit(self, row: int, daemons: Sequence[Pod], without: Sequence[Pod]) -> bool:
        simulation, before, fit = self._simulation, self._simulation.mark(), True
        for pod in without:
            simulation.lift_pod(pod)
        for shape in map(self._situation.snapshot.shape_of, daemons):
            fit = fit and simulation.room_on(shape, row) > 0
            simulation.place(shape, row)
        simulation.rollback(before)
        return fit


def _as_if_moved(
    context: Context, chosen: dict[str, list[Pod]], daemons: dict[str, list[Pod]]
) -> list[str]:
    situation, simulation = context.situation, context.mover.simulation
    moving = [pod for pods in chosen.values() for pod in pods if needs_room(situation, pod)]
    for pod in moving:
        simulation.lift_pod(pod)
    for pod in (pod for name in chosen for pod in daemons[name]):
        simulation.hold(pod)
    return context.find_room(moving) if moving else []


METHOD = Method(propose)
