"""Ends one instance by id, and lowers its group's size with it."""

from functools import partial

from msgspec.structs import replace

from nodeherd.clouds.cloud import LiveGroup
from nodeherd.model.actions import TERMINATION_REFUSED, RemoveUnregistered
from nodeherd.model.ledger import Target
from nodeherd.model.pauses import Activity
from nodeherd.model.sizes import believed_size, pending_removal, settle_removal
from nodeherd.operations.node_steps import TerminationRefused, terminate_machine
from nodeherd_actuator.work import Done, GiveUp, Work


def size_of(work: Work, live: LiveGroup, target: Target) -> int:
    return believed_size(target, live.target_size, work.now, work.world.read_lag)


def is_terminated(target: Target, provider_id: str) -> bool:
    return provider_id in target.removed and provider_id not in target.promised


def terminate(
    work: Work, live: LiveGroup, provider_id: str, activity: Activity, *, detached: bool = False
) -> None:
    """The caller holds the group's lock, and has made sure that the machine may go."""
    lock, cloud = work.lock, work.world.cloud

    def pending(target: Target) -> Target:
        if provider_id in target.removed:
            # Any attempt may succeed without a reply, so reads count as stale from the last one.
            return replace(target, removed=target.removed | {provider_id: work.now})
        return pending_removal(target, provider_id, size_of(work, live, target), work.now)

    if live.holds(provider_id):
        lock.change_target(live.name, pending)
    confirm = partial(work.confirm, activity, live.name)
    try:
        kept_size = terminate_machine(cloud, live, provider_id, detached=detached, confirm=confirm)
    except TerminationRefused as error:
        stages = {TERMINATION_REFUSED: work.now} | work.action.stages
        lock.save(replace(work.action, stages=stages, refusal=str(error)))
        raise
    if provider_id in lock.target(live.name).promised:
        lock.change_target(
            live.name,
            lambda target: settle_removal(target, provider_id, work.now, kept_size, live.min_size),
        )
    work.world.cloud_changed(live.name)


def remove_unregistered(work: Work, removal: RemoveUnregistered) -> Done:
    with work.lock.group_lock(removal.group, work.now):
        live = work.world.cloud.look(removal.group)
        if live.holds(removal.provider_id) and work.world.cluster.has_node_for(removal.provider_id):
            raise GiveUp(f"a Node is {removal.provider_id} after all, or could be")
        terminate(work, live, removal.provider_id, Activity.SCALE_DOWN)
    return Done(f"terminated {removal.provider_id}, which never became a node")


def undo_unregistered(work: Work, removal: RemoveUnregistered, _why: str) -> bool:
    work.withdraw_pending_write(removal.group, removal.provider_id)
    return True
