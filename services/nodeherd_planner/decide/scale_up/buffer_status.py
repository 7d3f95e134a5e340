"""Keeps the status of each CapacityBuffer current, and tells of a new fault in an Event."""

from collections.abc import Callable, Sequence

from nodeherd.model.actions import Intent, KubeEvent, Report
from nodeherd.model.buffers import (
    BUFFER_KIND,
    PROVISIONING,
    RESOLVED,
    BufferCondition,
    BufferReason,
    BufferStatus,
    BufferVerdict,
    WriteBufferStatus,
)
from nodeherd.model.disrupt_memory import Expectation
from nodeherd_planner.decide.buffers import SpareRoom
from nodeherd_planner.decide.expectations import still_expected
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import digest

_FAULTS = (BufferReason.INVALID, BufferReason.NO_ROOM)
# A write that is refused, as for want of a right, is tried no more often than this.
_RETRY_AFTER = 300.0


def write_statuses(
    situation: Situation, verdicts: Sequence[BufferVerdict]
) -> tuple[list[Intent], dict[str, Expectation]]:
    intents: list[Intent] = []
    expected = {}
    for room, verdict in zip(situation.buffers, verdicts, strict=True):
        buffer, wanted = room.buffer, _status(situation, room, verdict)
        found = buffer.status
        sized = found.size == wanted.size or len(wanted.conditions) == 1
        if sized and set(wanted.conditions) <= set(found.conditions):
            continue
        last, seen = situation.memory.grow.expected.get(buffer.key), digest((found, wanted))
        if awaited := still_expected(situation, last, seen, _writes(buffer.key), _RETRY_AFTER):
            expected[buffer.key] = awaited
            continue
        expected[buffer.key] = Expectation(seen, situation.now)
        intents.append(WriteBufferStatus(buffer.key, buffer.uid, wanted))
        is_news = all(one.reason != verdict.reason for one in found.conditions)
        if verdict.reason in _FAULTS and is_news:
            about = BUFFER_KIND, buffer.key, buffer.uid, verdict.reason, verdict.message
            intents.append(Report((KubeEvent(*about, warning=True),)))
    return intents, expected


def _writes(buffer: str) -> Callable[[Intent], bool]:
    return lambda intent: isinstance(intent, WriteBufferStatus) and intent.buffer == buffer


def _status(situation: Situation, room: SpareRoom, verdict: BufferVerdict) -> BufferStatus:
    kept = verdict.reason is BufferReason.ROOM_KEPT
    provisioning = BufferCondition(PROVISIONING, kept, verdict.reason, verdict.message)
    if not situation.policy.buffers.capacity_buffer_controller_enabled:
        # The rest may be another controller's to write.
        return BufferStatus(None, (provisioning,))
    reason = "Invalid" if room.fault else "AttributesSetSuccessfully"
    resolved = BufferCondition(RESOLVED, not room.fault, reason, room.fault or "it is resolved")
    return BufferStatus(room.size, (resolved, provisioning))
