"""Takes one request one step further."""

from msgspec.structs import replace

from nodeherd.model.cycling import Phase, Stage
from nodeherd.model.cycling_faults import request_faults
from nodeherd_planner.decide.cycle.admission import admit
from nodeherd_planner.decide.cycle.batches import has_room_for_batch, note_batch
from nodeherd_planner.decide.cycle.course import Course, Failure, listing
from nodeherd_planner.decide.cycle.healing import begin_healing, heal
from nodeherd_planner.decide.cycle.purchases import settle_purchases
from nodeherd_planner.decide.cycle.replacements import await_replacements
from nodeherd_planner.decide.cycle.retiring import drop_finished, retire_old_nodes

_LINES_SHOWN = 5
_HANDOVER = "nodeherd is handing the cluster over"


def advance(course: Course) -> None:
    request = course.request
    _discount_pause(course)
    if course.phase is Phase.HEALING and course.progress.failure:
        heal(course)
        return
    faults = request.fault or "; ".join(request_faults(request.name, request.spec))
    try:
        if why := faults or request.stopped or (_HANDOVER if course.handing_over else ""):
            raise Failure(why)
        if request.standing.progress is None:
            course.old_nodes = ()
            course.enter(Phase.PENDING, "checking the request")
        elif course.phase is Phase.PENDING:
            admit(course)
        else:
            _cycle(course)
    except Failure as why:
        begin_healing(course, str(why))


def _cycle(course: Course) -> None:
    for name in {swap.group for swap in course.swaps}:
        course.group(name)
    drop_finished(course)
    stages = {swap.stage for swap in course.swaps}
    lines = retire_old_nodes(course)
    obstacle = ""
    if Stage.NOTED in stages:
        settle_purchases(course, may_buy=not course.hold)
    elif Stage.BOUGHT in stages:
        if not course.pause and (waits_for := await_replacements(course)):
            obstacle = f"waiting for {waits_for}"
    elif course.waiting and course.swaps == course.request.swaps and has_room_for_batch(course):
        obstacle = note_batch(course)
    _describe(course, course.pause or obstacle, lines)


def _describe(course: Course, obstacle: str, lines: list[str]) -> None:
    awaiting = [swap.old.name for swap in course.swaps if swap.stage is not Stage.READY]
    if not (course.swaps or course.waiting):
        course.enter(Phase.SUCCESSFUL, f"nodes cycled: {len(course.old_nodes)}")
    elif not course.swaps:
        course.enter(Phase.INITIALISED, obstacle or "picking the next nodes")
    elif awaiting:
        buying = obstacle or f"buying replacements for {listing(awaiting)}"
        course.enter(Phase.SCALING_UP, "; ".join((buying, *lines[:_LINES_SHOWN])))
    else:
        marked = all(swap.report for swap in course.swaps)
        message = "; ".join(lines[:_LINES_SHOWN]) or "the replacements are Ready"
        course.enter(Phase.WAITING_TERMINATION if marked else Phase.CORDONING, message)


def _discount_pause(course: Course) -> None:
    """Time-outs start again when a pause ends."""
    progress = course.progress
    if progress.paused and not course.pause:
        swaps = tuple(
            replace(swap, since=course.now) if swap.stage is Stage.BOUGHT else swap
            for swap in progress.swaps
        )
        healing_since = progress.healing_since and course.now
        progress = replace(progress, swaps=swaps, healing_since=healing_since)
    course.progress = replace(progress, paused=bool(course.pause))
