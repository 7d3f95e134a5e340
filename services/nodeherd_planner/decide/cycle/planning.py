"""Cycling's part of a disrupt plan. It comes before scale-down's, and steers that."""

from msgspec.structs import replace

from nodeherd.model.actions import Notice, Report
from nodeherd.model.cycling import CycleMemory, CycleRequest, CyclopsLock, NodeGroup, Phase
from nodeherd.model.cycling_actions import CreateRequest, DeleteRequest, UpdateRequest
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pauses import is_handing_over
from nodeherd.model.retirement import Retire
from nodeherd_planner.decide.cycle.course import Course
from nodeherd_planner.decide.cycle.phases import advance
from nodeherd_planner.decide.cycle.rounds import observe
from nodeherd_planner.decide.cycle.steering import mark_nodes, steer_scale_down
from nodeherd_planner.decide.disruption.oversight import Oversight
from nodeherd_planner.decide.scale_down import Steering

CYCLOPS_RUNS = "Cyclops holds its lock, the ConfigMap cyclops-lock, so nodeherd cycles nothing"
# A write that the mirror does not show after this long has failed.
_WRITE_LOST_AFTER = 30.0
# A step's progress publishes no event.
_WHILE_RUNNING = 2.0


def plan_cycles(oversight: Oversight) -> tuple[Steering, CycleMemory]:
    """Adds its intents to the oversight's."""
    situation = oversight.situation
    memory, records = situation.memory.disrupt.cycle, situation.snapshot.records
    if not situation.policy.cycle.cycling:
        return Steering(), memory
    requests = sorted(records[CycleRequest].values(), key=lambda one: (one.created_at, one.key))
    courses = [Course(oversight, one) for one in requests if not one.standing.phase.is_final]
    # After a handover, a new request is for whoever comes next.
    courses = [one for one in courses if one.request.held or not one.handing_over]
    if records[CyclopsLock] and not is_handing_over(records.config(PAUSES_CONFIG)):
        skipped = dict.fromkeys(sorted(records[NodeGroup]), CYCLOPS_RUNS)
        memory = _tell_skipped(oversight, memory, replace(memory, skipped=skipped))
    elif not situation.preview and not _is_blind(oversight):
        writes = _Writes(oversight, memory)
        for course in courses:
            _run(course, writes)
        if not records[CyclopsLock]:
            _clean_up(oversight, requests, writes)
            memory = _observe(oversight, mark_nodes(oversight, courses, memory))
        memory = replace(memory, written=writes.unseen)
    return steer_scale_down(oversight, courses), memory


class _Writes:
    """A request is left alone until the mirror shows our last write to it."""

    def __init__(self, oversight: Oversight, memory: CycleMemory) -> None:
        self._oversight = oversight
        situation = oversight.situation
        ledger, requests = situation.snapshot.ledger, situation.snapshot.records[CycleRequest]
        intents = (action.intent for action in ledger.actions)
        sending = {one.request for one in intents if isinstance(one, UpdateRequest | DeleteRequest)}
        self.unseen = {}
        for key, (version, sent_at) in memory.written.items():
            if key in requests and requests[key].resource_version == version:
                deleting = requests[key].standing.phase.is_final and not requests[key].held
                life = situation.policy.cycle.delete_cnr_requeue if deleting else _WRITE_LOST_AFTER
                if key in sending:
                    self.unseen[key] = (version, situation.now)
                elif (ledger.fresh_at or situation.now) < sent_at + life:
                    self.unseen[key] = (version, sent_at)

    def send(self, request: CycleRequest, write: UpdateRequest | DeleteRequest) -> None:
        if request.key not in self.unseen:
            self._oversight.intents.append(write)
            self.unseen[request.key] = (request.resource_version, self._oversight.situation.now)


def _is_blind(oversight: Oversight) -> bool:
    return oversight.doubt is not None and oversight.doubt.reason is NodeReason.STALE_VIEW


def _run(course: Course, writes: _Writes) -> None:
    request, oversight = course.request, course.oversight
    # A newer release's request waits for that release, unless a person wants it ended.
    waits = request.newer and not (request.stopped or course.handing_over)
    if request.key not in writes.unseen and not waits:
        advance(course)
        if (standing := course.standing()) != request.standing:
            version, discard = request.resource_version, tuple(course.discard)
            writes.send(request, UpdateRequest(request.key, version, standing, discard))
    course.wake_at(course.now + _WHILE_RUNNING)
    # What a batch was bought for is not scale-down's to spend.
    retiring = {one.node for one in oversight.intents if isinstance(one, Retire)}
    for swap in request.swaps:
        if swap.old.name not in retiring and swap.old.name not in oversight.retirements:
            oversight.node_budget.take(swap.group)


def _clean_up(oversight: Oversight, requests: list[CycleRequest], writes: _Writes) -> None:
    """A success supersedes the failures before it."""
    now, policy = oversight.situation.now, oversight.situation.policy.cycle
    succeeded_at = {
        (one.namespace, one.spec.groups): one.created_at
        for one in requests
        if one.standing.phase is Phase.SUCCESSFUL
    }
    for request in requests:
        phase, created_at = request.standing.phase, request.created_at
        superseded = created_at < succeeded_at.get((request.namespace, request.spec.groups), 0)
        expired = policy.delete_cnr and now >= created_at + policy.delete_cnr_expiry
        if phase.is_final and request.held:
            # Someone else ended it.
            release = UpdateRequest(request.key, request.resource_version, request.standing)
            writes.send(request, release)
        elif (phase is Phase.FAILED and superseded) or (phase is Phase.SUCCESSFUL and expired):
            writes.send(request, DeleteRequest(request.key, request.uid))


def _observe(oversight: Oversight, memory: CycleMemory) -> CycleMemory:
    if not oversight.situation.snapshot.records[NodeGroup]:
        return replace(memory, next_round_at=0.0, settling=(), skipped={})
    looked = observe(oversight.situation, memory)
    oversight.intents += map(CreateRequest, looked.requests)
    oversight.wake_times.append(looked.wake_at)
    return _tell_skipped(oversight, memory, looked.memory)


def _tell_skipped(oversight: Oversight, before: CycleMemory, after: CycleMemory) -> CycleMemory:
    groups = oversight.situation.snapshot.records[NodeGroup]
    notices = tuple(
        Notice("NodeGroup", name, groups[name].uid, "NotCycled", why)
        for name, why in after.skipped.items()
        if name in groups and before.skipped.get(name) != why
    )
    if notices:
        oversight.intents.append(Report(notices))
    return after
