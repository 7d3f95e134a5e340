"""What stops or delays all removals from a group: flags, pauses, a stale view and recent events."""

from nodeherd.model.actions import TERMINATION_REFUSED, Action, Grow, Outcome
from nodeherd.model.disrupt_memory import LastChanges
from nodeherd.model.durations import format_duration
from nodeherd.model.groups import CloudPoll
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity, how_to_lift, is_handing_over, pause_on
from nodeherd.model.pods import Pod
from nodeherd.model.records import Listed
from nodeherd.model.retirement import Retire
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.fleet.leadership import how_to_lead
from nodeherd_planner.decide.situation import Situation


def unsafe_to_remove(situation: Situation) -> Keep | None:
    """Why no removal may start, and no eviction may be approved."""
    if stale := _stale_view(situation) or situation.fleet.awaiting_poll:
        return Keep(NodeReason.STALE_VIEW, stale)
    if situation.fleet.unhealthy:
        return Keep(NodeReason.TOO_MANY_UNREADY, situation.fleet.unhealthy)
    return None


def is_blind(situation: Situation) -> bool:
    return bool(_stale_view(situation) or situation.fleet.awaiting_poll)


def handover(situation: Situation) -> str:
    handing_over = is_handing_over(situation.snapshot.records.config(PAUSES_CONFIG))
    return "nodeherd is handing the cluster over" if handing_over else ""


def _stale_view(situation: Situation) -> str:
    records, fresh_at = situation.snapshot.records, situation.snapshot.ledger.fresh_at
    policy = situation.policy.disruption
    if fresh_at is None or situation.preview:
        return ""
    if situation.now - fresh_at > policy.max_mirror_age:
        return f"the watcher has been silent for over {format_duration(policy.max_mirror_age)}"
    for poll in records[CloudPoll].values():
        if situation.now - poll.started_at > policy.max_cloud_poll_age:
            age = format_duration(policy.max_cloud_poll_age)
            return f"the cloud has not been read for over {age}"
    if not records[Node]:
        return "the list of nodes is empty"
    if not records[Pod] and "Pod" not in records[Listed]:
        return "the pods have not been listed"
    return ""


def scaling_stopped(situation: Situation) -> Keep | None:
    if not situation.policy.up.scaling:
        return Keep(
            NodeReason.DISABLED, "scaling is off (--scaling=false)", remedy="Set --scaling=true."
        )
    if not_leader := situation.fleet.not_leader:
        remedy = how_to_lead(situation.snapshot.records)
        return Keep(NodeReason.LEASE_NOT_HELD, not_leader, remedy=remedy)
    return None


def scale_down_stopped(situation: Situation, group: str) -> Keep | None:
    if keep := scaling_stopped(situation):
        return keep
    if not situation.policy.down.scale_down_enabled:
        message = "scale-down is off (--scale-down-enabled=false)"
        return Keep(NodeReason.DISABLED, message, remedy="Set --scale-down-enabled=true.")
    return paused(situation, Activity.SCALE_DOWN, group)


def paused(situation: Situation, activity: Activity, group: str) -> Keep | None:
    config = situation.snapshot.records.config(PAUSES_CONFIG)
    if pause := pause_on(config, activity, group, situation.now):
        remedy = how_to_lift(pause, config)
        return Keep(NodeReason.PAUSED, f"{activity} is {pause}", until=pause.until, remedy=remedy)
    return None


def look_again_after(situation: Situation) -> float:
    """For work on the whole cluster: 200 s by default, and less where nodes may go sooner."""
    return min(max(situation.policy.down.scale_down_unneeded_time / 3, 1.0), 200.0)


def ended_at(action: Action) -> float:
    return action.created_at if action.ended_at is None else action.ended_at


def backed_off(situation: Situation, last: Action | None, what: str = "removal") -> Keep | None:
    """A node is left alone for a while after an action on it has ended."""
    if last is None:
        return None
    recheck = situation.policy.down.unremovable_node_recheck_timeout
    until = situation.deadline(ended_at(last), recheck)
    message = f"its last {what} ended {last.outcome}: {last.message}"
    return Keep(NodeReason.BACKED_OFF, message, until=until) if situation.now < until else None


def termination_backoff(situation: Situation, group: str) -> Keep | None:
    """After the cloud refuses a termination, more drains would evict pods for nothing."""
    refused = [
        action
        for action in situation.snapshot.ledger.ended
        if TERMINATION_REFUSED in action.stages and action.outcome is Outcome.FAILED
        if isinstance(action.intent, Retire) and action.intent.group == group
    ]
    if not refused:
        return None
    policy, last = situation.policy.health, max(refused, key=ended_at)
    doubled = policy.initial_node_group_backoff_duration * 2.0 ** (len(refused) - 1)
    until = situation.deadline(ended_at(last), min(doubled, policy.max_node_group_backoff_duration))
    message = f"the cloud refused to terminate a machine of group {group}: {last.message}"
    return Keep(NodeReason.BACKED_OFF, message, until=until) if situation.now < until else None


def last_changes(situation: Situation) -> LastChanges:
    """Remembered as well as read from the ledger, which forgets sooner than a long delay ends."""
    before, ledger = situation.memory.disrupt.last, situation.snapshot.ledger
    grown, removed, failed = (
        {group: at for group, at in times.items() if group in situation.fleet.groups}
        for times in (before.grown_at, before.removed_at, before.failed_at)
    )
    for action in (*ledger.actions, *ledger.ended):
        intent, succeeds = action.intent, action.outcome in (None, Outcome.DONE)
        if isinstance(intent, Grow) and succeeds and not intent.cycle:
            times, at = grown, action.created_at
        elif isinstance(intent, Retire) and intent.activity is Activity.SCALE_DOWN:
            times, at = removed if succeeds else failed, ended_at(action)
        else:
            continue
        times[intent.group] = max(at, times.get(intent.group, at))
    return LastChanges(grown, removed, failed)


def cooling_down(situation: Situation, last: LastChanges, group: str) -> Keep | None:
    """Each delay also runs from the start of the epoch, before which nothing is known."""
    policy, started_at = situation.policy.down, situation.snapshot.ledger.epoch_started_at
    waits = []
    for event, flag, times, delay in (
        ("a scale-up", "add", last.grown_at, policy.scale_down_delay_after_add),
        ("a removal", "delete", last.removed_at, policy.scale_down_delay_after_delete),
        ("a failed removal", "failure", last.failed_at, policy.scale_down_delay_after_failure),
    ):
        local = policy.scale_down_delay_type_local
        at = times.get(group, 0.0) if local else max(times.values(), default=0.0)
        if delay:
            until = situation.deadline(max(at, started_at), delay)
            waits.append((until, delay, event if at > started_at else "start", flag))
    until, delay, event, flag = max(waits, default=(0.0, 0.0, "", ""))
    if until <= situation.now:
        return None
    message = f"removals wait {format_duration(delay)} after {event}"
    remedy = f"Wait for --scale-down-delay-after-{flag} to run out."
    return Keep(NodeReason.COOLING_DOWN, message, until=until, remedy=remedy)
