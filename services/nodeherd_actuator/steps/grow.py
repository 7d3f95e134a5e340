"""Raises a group to the size that the ledger holds for it."""

from nodeherd.clouds.cloud import LiveGroup
from nodeherd.model.actions import GIVING_UP, Grow, Outcome
from nodeherd.model.ledger import Target
from nodeherd.model.sizes import settle
from nodeherd_actuator.work import Done, GiveUp, Wait, Work

_FOR_ROOM = 1.0


def advance(work: Work, grow: Grow) -> Done | Wait:
    world, lock = work.world, work.lock
    with lock.group_lock(grow.group, work.now):
        target = lock.target(grow.group)
        if work.action.id not in target.promised:
            return Done(f"{grow.group} has grown already, by another write")
        stale_since = work.now - world.read_lag
        removing = any(change < 0 for change in target.promised.values())
        live = world.cloud.look(grow.group, instances=removing)
        looked_at = work.now
        wanted = target.size + _removals_to_come(target, live)
        if max(live.target_size, wanted) > target.size and _lately_lowered(target, stale_since):
            # Writing the larger size would buy back what we removed, if this read is stale.
            return Wait(world.read_lag, f"waiting for {grow.group} to show our last removal")
        is_full = live.target_size >= live.max_size
        growth = {name: change for name, change in target.promised.items() if change > 0}
        # A stale read may not show yet that our own last write filled the group.
        has_room = not is_full and wanted - sum(growth.values()) < live.max_size
        # Pods can use a part of their nodes, but a disruption needs all of its replacements.
        if target.size <= live.max_size < wanted and (grow.batch or not has_room):
            return Wait(_FOR_ROOM, f"waiting for a removal to make room in {grow.group}")
        if is_full and wanted > live.max_size and not work.action.failures:
            raise GiveUp(f"{grow.group} is at its maximum of {live.max_size}", Outcome.FAILED)
        # Never less than either size: lowering lets the cloud pick machines to terminate.
        size = max(min(wanted, live.max_size), live.target_size)
        if live.target_size <= min(wanted, live.max_size):
            work.confirm_resize(grow.group, looked_at)
            world.cloud.grow(live, size, work.action.id)
        lock.change_target(
            grow.group, lambda latest: settle(latest, growth, work.now, size - wanted)
        )
    world.cloud_changed(grow.group)
    return Done(f"grew {grow.group} by {grow.add} to {size}")


def undo(work: Work, grow: Grow, _why: str) -> bool:
    # Or a plan would see neither the purchase nor its failure, and try the same group at once.
    work.reach(GIVING_UP)
    work.withdraw_pending_write(grow.group, work.action.id)
    return True


def _removals_to_come(target: Target, live: LiveGroup) -> int:
    """Terminations that the target counts, and that will lower the size again after this write."""
    return sum(change < 0 and live.holds(name) for name, change in target.promised.items())


def _lately_lowered(target: Target, since: float) -> bool:
    return any(at >= since for at in target.removed.values())
