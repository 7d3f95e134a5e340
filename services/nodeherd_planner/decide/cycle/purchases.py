"""Asks the cloud for the replacements that a request has noted: once, whatever is lost."""

from collections.abc import Iterable

from msgspec.structs import replace

from nodeherd.model.actions import Action, Grow, Outcome
from nodeherd.model.cycling import Raise, Stage, Swap
from nodeherd.model.cycling_actions import Detach
from nodeherd.model.node_verdicts import NodeReason
from nodeherd_planner.decide.cycle.course import Course, Failure
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.fleet import NodeState
from nodeherd_planner.decide.scale_up.allowance import Allowance


def settle_purchases(course: Course, *, may_buy: bool) -> None:
    """Each noted swap is bought, or waits for word of that, or is dropped to be picked again."""
    noted = [swap for swap in course.swaps if swap.stage is Stage.NOTED]
    for swap in noted:
        if swap.detach:
            _settle_detach(course, swap, may_buy)
    for group, note in course.progress.raises.items():
        swaps = [swap for swap in noted if swap.group == group and not swap.detach]
        _settle_raise(course, group, note, swaps, may_buy)


def size_without(course: Course, group: str, leaving: Iterable[str]) -> int:
    """The same before and after any of these instances is removed."""
    return course.group(group).target - sum(course.counts(group, one) for one in leaving)


def _settle_raise(
    course: Course, group: str, note: Raise, swaps: list[Swap], may_buy: bool
) -> None:
    token = f"{course.request.uid}/{course.progress.batch}"
    grow = course.action(lambda i: isinstance(i, Grow) and (i.cycle, i.group) == (token, group))
    size = size_without(course, group, note.leaving)
    ledger_lost = note.epoch != course.situation.snapshot.ledger.epoch_started_at
    if grow and grow.outcome is Outcome.DONE:
        bought = True
    elif not course.polled_after(grow):
        return
    elif grow or (ledger_lost and size >= note.size):
        # A write that failed may have landed, as may one that a lost ledger held.
        bought = size >= note.size
    elif may_buy and size + len(swaps) == note.size and _can_buy(course, group, swaps):
        _buy(course, Grow(group, len(swaps), course.group(group).target + len(swaps), token))
        return
    else:
        bought = False
    raises = {name: other for name, other in course.progress.raises.items() if name != group}
    course.progress = replace(course.progress, raises=raises)
    _conclude(course, swaps, bought, grow if may_buy else None)


def _buy(course: Course, intent: Grow | Detach) -> None:
    course.do(intent)
    # Scale-down must not buy from the same allowance, and a plan holds one Grow for a group.
    course.oversight.hold = Keep(NodeReason.WAITING_ITS_TURN, "a cycle is buying nodes")


def _can_buy(course: Course, group: str, swaps: list[Swap]) -> bool:
    """Asked again, since pods may have taken the room after the swaps were noted."""
    allowance = Allowance.of(course.situation, None)
    for intent in course.oversight.intents:
        if isinstance(intent, Grow | Detach):
            allowance.spend(intent.group, intent.add if isinstance(intent, Grow) else 1)
    for swap in swaps:
        if swap.detach:
            allowance.rooms[group] = 1
        if not (allowance.allows(group) and _is_staying(course, swap)):
            return False
        allowance.spend(group)
    return True


def _settle_detach(course: Course, swap: Swap, may_buy: bool) -> None:
    old, request = swap.old, course.request
    wanted = Detach(request.key, request.uid, old.name, swap.group, old.provider_id)
    last = course.action(lambda intent: intent == wanted)
    if last and last.created_at < swap.since:
        last = None
    course.group(swap.group)
    # An earlier poll may show the instance gone, and the next show it back in its group.
    if not course.polled_after(last):
        return
    if not course.counts(swap.group, old.provider_id):
        ours = last is not None or course.was_detached(old)
        _conclude(course, [swap], ours and old.name not in course.oversight.retirements, None)
    elif last is None and may_buy and _can_buy(course, swap.group, [swap]):
        _buy(course, wanted)
    else:
        _conclude(course, [swap], False, last if may_buy else None)


def _is_staying(course: Course, swap: Swap) -> bool:
    state = course.situation.fleet.state_of(swap.old.name)
    return course.node_of(swap.old) is not None and state is not NodeState.LEAVING


def _conclude(course: Course, swaps: list[Swap], bought: bool, attempt: Action | None) -> None:
    for swap in swaps:
        course.change(swap, replace(swap, stage=Stage.BOUGHT) if bought else None)
    if not bought and attempt and attempt.outcome is Outcome.FAILED:
        raise Failure(f"no replacement could be launched: {attempt.message}")
