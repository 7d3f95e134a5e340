"""Computes a recorded plan again from its recorded input, and says what differs."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nodeherd.model.actions import Grow, Intent, describe
from nodeherd.model.history import Kind, is_routine
from nodeherd.model.plans import Plan
from nodeherd.model.replays import Difference, PlanCost, Replay, ReplayOutcome
from nodeherd.model.retirement import Retire
from nodeherd.runtime.flags import with_flags
from nodeherd.store.history_inputs import PlanInputs
from nodeherd.store.store import Store
from nodeherd_planner.decide.bill.changes import bill_changes
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot
from nodeherd_planner.decision import RELEASE, plan_from, situation_of

_MOST_DIFFERENCES = 200
_NOTHING = "nothing"


def replay_plan(store: Store, plan_id: str, flags: Sequence[str] = ()) -> Replay:
    """Changes nothing. Raises InputExpired."""
    recorded, records = PlanInputs(store).read(plan_id)
    given = replace(recorded.input, policy=with_flags(recorded.input.policy, flags))
    snapshot = Snapshot(records)
    again, situation = plan_from(snapshot, given), situation_of(snapshot, given)
    same = again == recorded.plan or (
        recorded.input.release != RELEASE and _decided(again) == _decided(recorded.plan)
    )
    found = [] if same else list(differences(recorded.plan, again))
    verdict = "decides as it did then" if same else "decides otherwise"
    return Replay(
        plan_id,
        Kind.PLAN,
        ReplayOutcome.COMPUTED,
        f"with {' '.join(flags)} it {verdict}" if flags else f"it {verdict}",
        same=same,
        decided_by=recorded.input.release,
        replayed_by=RELEASE,
        differences=tuple(found[:_MOST_DIFFERENCES]),
        more_differences=max(0, len(found) - _MOST_DIFFERENCES),
        cost_then=_cost(situation, recorded.plan),
        cost_now=_cost(situation, again),
    )


def _decided(plan: Plan) -> Plan:
    """Without the advice, which another release words otherwise or does not give."""
    return replace(
        plan,
        pods=tuple(replace(one, remedy="", until=None) for one in plan.pods),
        nodes=tuple(replace(one, remedy="") for one in plan.nodes),
        groups=tuple(replace(one, remedy="", until=None) for one in plan.groups),
        approvals={key: replace(one, waits_for="") for key, one in plan.approvals.items()},
    )


def _cost(situation: Situation, made: Plan) -> PlanCost:
    changes = bill_changes(situation, made).values()
    return PlanCost(
        round(sum((one.per_hour for one in changes if one.per_hour > 0), 0.0), 6),
        round(sum((-one.per_hour for one in changes if one.per_hour < 0), 0.0), 6),
        any(one.estimated for one in changes),
    )


def differences(then: Plan, now: Plan) -> Iterator[Difference]:
    before, after = _statements(then), _statements(now)
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    for key in changed:
        yield Difference(key, before.get(key, _NOTHING), after.get(key, _NOTHING))
    if not changed:
        for field in Plan.__struct_fields__:
            if getattr(then, field) != getattr(now, field):
                yield Difference(f"the plan's {field}", "as recorded", "differs in detail")


def _statements(plan: Plan) -> dict[str, str]:
    """What a plan says, by subject, with what it does first."""
    said = {_subject(one): describe(one) for one in plan.intents if not is_routine(one)}
    for action_id, approval in plan.approvals.items():
        said[f"drain {action_id}"] = (
            approval.abort_reason or f"approve pods: {len(approval.approved)}"
        )
    for pod in plan.pods:
        said[f"pod {pod.pod}"] = f"{pod.outcome} ({pod.reason}): {pod.message or pod.node}"
    for node in plan.nodes:
        said[f"node {node.node}"] = f"{node.outcome} ({node.reason}): {node.message}"
    return said


def _subject(intent: Intent) -> str:
    if isinstance(intent, Grow):
        return f"group {intent.group}"
    return f"removal of {intent.node}" if isinstance(intent, Retire) else describe(intent)
