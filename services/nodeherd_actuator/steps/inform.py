"""Writes that only inform: Events, hints to the scheduler, and ConfigMaps. None needs undoing."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import structlog
from msgspec.structs import replace

from nodeherd.kube.api import InternalError
from nodeherd.kube.cluster import NodeEdit, write_each
from nodeherd.model.actions import KubeEvent, Nominate, Outcome, Report, SetConfig, SoftTaint
from nodeherd.model.buffers import WriteBufferStatus
from nodeherd.model.cycling import WAITING_TAINT
from nodeherd.model.errors import Forbidden, NotFound, Refused, Unavailable
from nodeherd.model.keys import CANDIDATE_TAINT
from nodeherd_actuator.work import Done, Wait, Work

log = structlog.get_logger()

T = TypeVar("T")

# Keeps a step short, so that a resize never queues behind thousands of Events.
_WRITES_PER_STEP = 25
# A status 500 that lasts longer comes from a webhook, and would delay other writes for minutes.
_RETRIES_OF_A_500 = 2


def report(work: Work, intent: Report) -> Done | Wait:
    def record(event: KubeEvent) -> None:
        # The pod's namespace may be gone by now.
        with suppress(NotFound):
            _record(work, event)

    return each_in_steps(work, intent.notices, record, "Events")


def tell(work: Work, event: KubeEvent) -> None:
    """An Event on the side of other work, which must not fail for it."""
    try:
        _record(work, event)
    except (Refused, Unavailable) as error:
        log.warning("could not write an Event", cause=str(error))


def nominate(work: Work, intent: Nominate) -> Done | Wait:
    # Each step reads and saves the whole list, so a long one takes larger steps.
    per_step = max(_WRITES_PER_STEP, min(len(intent.nominations) // 20, 250))
    write = work.world.cluster.nominate
    try:
        return in_steps(work, intent.nominations, write, "nominations", per_step)
    except Forbidden:
        return Done("may not write pods/status, so the scheduler gets no hints", Outcome.UNDONE)


def soft_taint(work: Work, intent: SoftTaint) -> Done | Wait:
    cluster, key = work.world.cluster, intent.taint.key
    if intent.taint.repels or key not in (CANDIDATE_TAINT, WAITING_TAINT):
        # A NoExecute taint would empty a node past every budget.
        raise Refused(f"{intent.taint} is not one of our soft taints")

    def retaint(name: str) -> None:
        wanted = name in intent.on
        if (live := cluster.node(name)) and live.node.has_taint(key) != wanted:
            cluster.edit_node(live, NodeEdit(intent.taint) if wanted else NodeEdit(untaint=key))

    return each_in_steps(work, (*intent.off, *intent.on), retaint, f"changes of {key}")


def set_config(work: Work, intent: SetConfig) -> Done:
    work.world.cluster.set_config(intent.name, intent.entries)
    return Done(f"updated ConfigMap {intent.name}")


def write_buffer_status(work: Work, intent: WriteBufferStatus) -> Done:
    work.world.cluster.write_buffer_status(intent, work.now)
    return Done(f"updated the status of CapacityBuffer {intent.buffer}")


def _record(work: Work, event: KubeEvent) -> None:
    about = hashlib.blake2b(f"{event.key} {event.reason} {event.message}".encode(), digest_size=6)
    work.world.cluster.record(event, f"{work.action.id}-{about.hexdigest()}", work.now)


def each_in_steps(
    work: Work, items: Sequence[T], write: Callable[[T], None], what: str
) -> Done | Wait:
    def write_some(some: Sequence[T]) -> None:
        with going_on_if_refused(work):
            write_each(write, some)

    return in_steps(work, items, write_some, what)


@contextmanager
def going_on_if_refused(work: Work) -> Iterator[None]:
    """Keeps the first refusal, with which `in_steps` fails once all the rest is written."""
    try:
        yield
    except (InternalError, Refused) as error:
        if isinstance(error, InternalError) and work.action.failures < _RETRIES_OF_A_500:
            raise
        if not work.action.refusal:
            work.lock.save(replace(work.action, refusal=str(error)))


def in_steps(
    work: Work,
    items: Sequence[T],
    write: Callable[[Sequence[T]], None],
    what: str,
    per_step: int = _WRITES_PER_STEP,
) -> Done | Wait:
    finished = work.action.finished
    write(items[finished : finished + per_step])
    if finished + per_step < len(items):
        work.lock.save(replace(work.action, finished=finished + per_step))
        return Wait(0.0, f"writing {what}: {len(items)}")
    if work.action.refusal:
        raise Refused(f"some {what} were refused: {work.action.refusal}")
    return Done(f"wrote {what}: {len(items)}")
