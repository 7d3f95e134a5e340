"""The waits after a scale-up, a removal and a failure."""

from nodeherd.model.actions import Grow, Outcome
from nodeherd.model.disrupt_memory import LastChanges
from nodeherd.model.durations import format_duration
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.retirement import Cause, Retire
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.retirements import ended_at
from nodeherd_planner.decide.situation import Situation


def last_changes(situation: Situation) -> LastChanges:
    """Remembered as well as read from the ledger, which forgets sooner than a long delay ends."""
    before, ledger = situation.memory.disrupt.last, situation.snapshot.ledger
    grown, removed, failed = (
        {group: at for group, at in times.items() if group in situation.fleet.groups}
        for times in (before.grown_at, before.removed_at, before.failed_at)
    )
    for action in (*ledger.actions, *ledger.ended):
        intent = action.intent
        if isinstance(intent, Grow) and action.outcome in (None, Outcome.DONE):
            times, at = grown, action.created_at
        elif isinstance(intent, Retire) and intent.cause is not Cause.CYCLED:
            times = removed if action.outcome in (None, Outcome.DONE) else failed
            at = ended_at(action)
        else:
            continue
        times[intent.group] = max(at, times.get(intent.group, at))
    return LastChanges(grown, removed, failed)


def cooling_down(situation: Situation, last: LastChanges, group: str) -> Keep | None:
    """Each delay also runs from the start of the epoch, before which nothing is known."""
    policy, started_at = situation.policy.down, situation.snapshot.ledger.epoch_started_at
    waits = []
    for event, times, delay in (
        ("a scale-up", last.grown_at, policy.scale_down_delay_after_add),
        ("a removal", last.removed_at, policy.scale_down_delay_after_delete),
        ("a failed removal", last.failed_at, policy.scale_down_delay_after_failure),
    ):
        local = policy.scale_down_delay_type_local
        at = times.get(group, 0.0) if local else max(times.values(), default=0.0)
        if delay:
            waits.append(
                (max(at, started_at) + delay, delay, event if at > started_at else "start")
            )
    until, delay, event = max(waits, default=(0.0, 0.0, ""))
    if until <= situation.now:
        return None
    message = f"removals wait {format_duration(delay)} after {event}"
    return Keep(NodeReason.COOLING_DOWN, message, until=until)
