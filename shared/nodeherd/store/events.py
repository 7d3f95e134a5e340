"""The event stream: the watcher writes it, and planners mirror it.

The records at any position are a checkpoint plus the changes after it. docs/watcher.md has the
keys and their bounds.
"""

from typing import cast

from nodeherd.store.events_checkpoints import Position, stream_key
from nodeherd.store.events_reader import CatchUp, EventReader
from nodeherd.store.events_writer import EventWriter, Fenced
from nodeherd.store.store import Store, redis_errors

__all__ = [
    "CatchUp",
    "EventReader",
    "EventWriter",
    "Fenced",
    "Position",
    "decided_on_event_at",
    "poll_request_key",
    "request_poll",
    "take_poll_request",
]

_REQUEST_SECONDS = 60


@redis_errors()
def decided_on_event_at(store: Store, decision: str) -> float | None:
    """When the last event that a decision saw was published. None if the stream has lost it."""
    place = decision.rpartition("-")[2]
    rows = store.redis.xrange(stream_key(store), place, place)
    found = cast(list[tuple[bytes, dict[bytes, bytes]]], rows)
    return float(found[0][1][b"at"]) if found else None


def poll_request_key(store: Store) -> str:
    return store.key("poll-requested")


@redis_errors()
def request_poll(store: Store) -> None:
    """Asks the watcher to poll the cloud soon, as after a write to a group."""
    store.redis.set(poll_request_key(store), 1, ex=_REQUEST_SECONDS)


@redis_errors()
def take_poll_request(store: Store) -> bool:
    return bool(store.redis.delete(poll_request_key(store)))
