"""Records the plans that changed something, and the failed launches and interruptions they saw."""

from collections.abc import Iterator

from nodeherd.model.actions import Action, BillChange, Report, describe
from nodeherd.model.durations import format_duration
from nodeherd.model.history import Entry, Kind, is_routine
from nodeherd.model.nodes import Node
from nodeherd.model.pod_verdicts import PodOutcome
from nodeherd.model.retirement import Approval, Retire
from nodeherd.store.formats import pack
from nodeherd.store.history import History
from nodeherd.store.history_inputs import PlanInputs
from nodeherd.store.store import Store
from nodeherd_planner.decision import Decision

_MOST_LISTED = 5
# A plan that only tells pods that no node will come is recorded no more often than this.
_REFUSALS_EVERY = 60.0


class PlanRecorder:
    def __init__(self, store: Store, history_size: int) -> None:
        self._history = History(store)
        self._inputs = PlanInputs(store)
        self._size = history_size
        self._refusal_at = float("-inf")

    def record(self, decision: Decision, by: str = "planner") -> None:
        for entry in (*decision.failed_launches, *_interruptions(decision)):
            self._history.add(entry)
        notable = [*_changes(decision)]
        steps = [*_drain_steps(decision)]
        changes = notable + steps or self._refusals(decision)
        if not changes:
            return
        seen, now = decision.seen, decision.input.now
        plan_id = decision.reading.plan_id(decision.input.scope)
        more = f"; and {len(changes) - _MOST_LISTED} more" if len(changes) > _MOST_LISTED else ""
        summary = "; ".join(changes[:_MOST_LISTED]) + more
        try:
            if self._size:
                packed = pack({"input": decision.input.in_full(), "plan": decision.plan})
                checkpoint = seen.checkpoint_number
                self._inputs.keep(plan_id, packed, checkpoint, seen.position, now, self._size)
        finally:
            self._history.add(
                Entry(
                    plan_id,
                    Kind.PLAN,
                    now,
                    summary,
                    requested_by=by,
                    decision=str(seen.position),
                    bill_change=_bill_change(decision.actions),
                    routine=bool(steps) and not notable,
                )
            )

    def _refusals(self, decision: Decision) -> list[str]:
        now = decision.input.now
        reported = any(isinstance(action.intent, Report) for action in decision.actions)
        if not reported or now < self._refusal_at + _REFUSALS_EVERY:
            return []
        pods = [one.pod for one in decision.plan.pods if one.outcome is PodOutcome.UNPLACEABLE]
        if pods:
            self._refusal_at = now
        return [f"no node for pod {pod}" for pod in pods]


def _changes(decision: Decision) -> Iterator[str]:
    yield from (describe(one.intent) for one in decision.actions if not is_routine(one.intent))
    for node, before, approval in _approvals(decision):
        if _aborts(before, approval):
            yield f"keep {node} after all: {approval.abort_reason}"


def _drain_steps(decision: Decision) -> Iterator[str]:
    for node, before, approval in _approvals(decision):
        if _aborts(before, approval):
            continue
        if fresh := set(approval.approved).difference(before.approved if before else ()):
            yield f"approve evictions from {node}: {len(fresh)}"
        elif before is None:
            yield f"let the removal of {node} go on"


def _approvals(decision: Decision) -> Iterator[tuple[str, Approval | None, Approval]]:
    """For each drain whose approval changes: its node, its last approval, and its new one."""
    ledger = decision.input.ledger
    nodes = {one.id: one.intent.node for one in ledger.actions if isinstance(one.intent, Retire)}
    for action_id, approval in decision.plan.approvals.items():
        yield nodes.get(action_id, action_id), ledger.approvals.get(action_id), approval


def _aborts(before: Approval | None, approval: Approval) -> bool:
    return bool(approval.abort_reason) and not (before and before.abort_reason)


def _bill_change(actions: list[Action]) -> BillChange | None:
    if not (changes := [one.bill_change for one in actions if one.bill_change]):
        return None
    return BillChange(
        round(sum(one.per_hour for one in changes), 6),
        any(one.estimated for one in changes),
        "; ".join(list(dict.fromkeys(one.purpose for one in changes))[:_MOST_LISTED]),
    )


def _interruptions(decision: Decision) -> Iterator[Entry]:
    before, now = decision.input.memory.disrupt.interruptions, decision.input.now
    after = decision.plan.memory.disrupt.interruptions
    for name in sorted(before.keys() ^ after.keys()):
        one = after.get(name) or before[name]
        node = f"{name} of {one.group}" if one.group else name
        gone = name not in decision.snapshot.records[Node]
        if name in after:
            summary = f"the cloud gave notice of {node}; pods that must move: {one.pods}"
        elif gone:
            summary = (
                f"the cloud took {node} back, {format_duration(round(now - one.noticed_at))} after "
                f"its notice; {one.pods_left} of its {one.pods} pods had not been evicted"
            )
        else:
            summary = f"the notice for {node} was withdrawn"
        entry_id = f"{decision.reading.plan_id(decision.input.scope)}-{name}"
        yield Entry(
            entry_id, Kind.ACTION, now, summary, requested_by="cloud", interrupted=name * gone
        )
