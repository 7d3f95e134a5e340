"""Which pods are in the middle of a Resque job. The janitor writes this, and drains wait on it."""

from collections.abc import Mapping
from typing import cast

from nodeherd.model.base import Value
from nodeherd.store.formats import pack, unpack_or_skip
from nodeherd.store.store import Store, redis_errors

# Shorter than the time from a node's taint to its first eviction, so a drain sees every job that
# was running at the taint.
PUBLISH_EVERY = 2.0
# Once the janitor has been silent for this long, drains stop waiting for the jobs that it saw.
BELIEVED_FOR = 60


class _Published(Value, frozen=True):
    at: float
    started_at: dict[str, float]


@redis_errors()
def publish_jobs_started(
    store: Store, server: str, started_at: Mapping[str, float], now: float
) -> None:
    """Replaces what was said of one Resque server. `started_at` is by pod key."""
    key = store.key("jobs")
    both = store.redis.pipeline()
    both.hset(key, server, pack(_Published(now, dict(started_at))))
    both.expire(key, BELIEVED_FOR)
    both.execute()


@redis_errors()
def read_jobs_started(store: Store, now: float) -> dict[str, float]:
    """By pod key: when its oldest running job began, over all Resque servers."""
    oldest: dict[str, float] = {}
    for stored in cast(list[bytes], store.redis.hvals(store.key("jobs"))):
        published = unpack_or_skip(stored, _Published)
        if published and now - published.at <= BELIEVED_FOR:
            for pod, at in published.started_at.items():
                oldest[pod] = min(at, oldest.get(pod, at))
    return dict(sorted(oldest.items()))


@redis_errors()
def janitor_is_running(store: Store) -> bool:
    return bool(store.redis.exists(store.key("jobs")))
