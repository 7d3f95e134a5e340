"""Stops a group asking for machines that it cannot get, at no cost to those that it has.

Lowering a size lets the cloud terminate whichever machines it likes, should launches land just
then. So every running machine is protected from scale-in until the group has no surplus.
"""

from nodeherd.clouds.cloud import LiveGroup
from nodeherd.model.actions import CancelUnmet, Outcome
from nodeherd.model.errors import UnreadableFormat
from nodeherd.model.groups import InstanceState
from nodeherd.model.keys import PROTECTED_INSTANCES_CONFIG, config_entry
from nodeherd.model.pauses import Activity
from nodeherd.model.scale_in_protection import protection_entry
from nodeherd.model.sizes import resized
from nodeherd.operations.node_steps import lift_protection, protected_by_us
from nodeherd_actuator.work import Done, GiveUp, Wait, Work

_LONGEST_WAIT = 300.0
_LOOK_AGAIN = 2.0


def advance(work: Work, cancel: CancelUnmet) -> Done | Wait:
    with work.lock.group_lock(cancel.group, work.now):
        if wait := _until_reads_are_fresh(work, cancel):
            return wait
        live = work.world.cloud.look(cancel.group)
        unmet = live.target_size > max(live.machines, live.min_size)
        if unmet and "lowered" not in work.action.stages:
            return _protect_and_lower(work, live)
        if wait := _lift_protection(work, live):
            return wait
    if "resizing" in work.action.stages:
        return Done(f"lowered {cancel.group} to {live.target_size}")
    return Done(f"{cancel.group} has nothing to cancel", Outcome.UNDONE)


def undo(work: Work, cancel: CancelUnmet, _why: str) -> bool:
    try:
        if not protected_by_us(work.world.cluster, cancel.group):
            return True
    except UnreadableFormat:
        # The entry stays, and so plans go on asking for it to be lifted.
        return True
    with work.lock.group_lock(cancel.group, work.now):
        return not (
            _until_reads_are_fresh(work, cancel)
            or _lift_protection(work, work.world.cloud.look(cancel.group))
        )


def _until_reads_are_fresh(work: Work, cancel: CancelUnmet) -> Wait | None:
    written_at = work.lock.target(cancel.group).written_at
    if written_at is None:
        return Wait(_LOOK_AGAIN, f"waiting for other writes to {cancel.group}")
    last_write = max(written_at, work.action.stages.get("resizing", written_at))
    lagging = last_write + work.world.read_lag - work.now
    return Wait(lagging, f"waiting for {cancel.group} to show its size") if lagging > 0 else None


def _protect_and_lower(work: Work, live: LiveGroup) -> Wait:
    looked_at = work.now
    if work.now > work.action.created_at + _LONGEST_WAIT:
        raise GiveUp(f"machines keep arriving in {live.name}")
    exposed = [instance for instance in live.instances if not instance.protected]
    # One that is starting cannot be protected, and may run pods by the time that we write.
    if any(instance.state is InstanceState.ARRIVING for instance in exposed):
        return Wait(_LOOK_AGAIN, f"waiting for the machines that are starting in {live.name}")
    if running := [i.provider_id for i in exposed if i.state is InstanceState.RUNNING]:
        _note_protection(work, live.name, running)
        work.confirm(Activity.SCALE_UP, live.name)
        work.world.cloud.protect(live, running, on=True)
        # If this worker froze in that call, another may have finished and removed the note.
        _note_protection(work, live.name, running)
        return Wait(work.world.read_lag, f"protected the machines of {live.name} from scale-in")
    work.restart("resizing")
    work.confirm_resize(live.name, looked_at)
    _record_size(work, live, work.world.cloud.cancel_unmet(live))
    work.reach("lowered")
    return Wait(work.world.read_lag, f"cancelled what {live.name} could not launch")


def _note_protection(work: Work, group: str, provider_ids: list[str]) -> None:
    noted = protected_by_us(work.world.cluster, group)
    if not set(noted).issuperset(provider_ids):
        entry = {config_entry(group): protection_entry([*noted, *provider_ids])}
        work.world.cluster.set_config(PROTECTED_INSTANCES_CONFIG, entry)


def _lift_protection(work: Work, live: LiveGroup) -> Wait | None:
    def renew() -> None:
        work.lock.renew(work.now)

    def grow_to(size: int) -> None:
        work.restart("resizing")
        renew()
        work.world.cloud.grow(live, size, f"{work.action.id}-{size}")
        _record_size(work, live, size)

    if lift_protection(work.world.cluster, work.world.cloud, live, grow_to, renew):
        return None
    return Wait(_LOOK_AGAIN, f"{live.name} has more machines than its size")


def _record_size(work: Work, live: LiveGroup, size: int) -> None:
    work.lock.change_target(
        live.name, lambda target: resized(target, live.target_size, size, work.now)
    )
    work.world.cloud_changed(live.name)
