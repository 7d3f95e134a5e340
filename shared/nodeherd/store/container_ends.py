"""Pods in which the watcher saw a container end. A deleted pod leaves no other trace of that."""

from typing import cast

from nodeherd.model.hosts import Host
from nodeherd.store.formats import pack, unpack_or_skip
from nodeherd.store.store import Store, redis_errors

# By then a dead worker's heartbeat has expired, which is evidence enough.
KEPT_FOR = 900
MOST_KEPT = 10_000


@redis_errors()
def record_end(store: Store, pod: Host, now: float) -> None:
    key = store.key("container-ends")
    pipeline = store.redis.pipeline()
    pipeline.zadd(key, {pack(pod): now})
    pipeline.zremrangebyscore(key, "-inf", now - KEPT_FOR)
    pipeline.zremrangebyrank(key, 0, -MOST_KEPT - 1)
    pipeline.expire(key, KEPT_FOR)
    pipeline.execute()


@redis_errors()
def read_ends(store: Store, now: float) -> list[Host]:
    """Each pod as it was last recorded."""
    latest = {}
    recorded = store.redis.zrangebyscore(store.key("container-ends"), now - KEPT_FOR, "+inf")
    for stored in cast(list[bytes], recorded):
        if pod := unpack_or_skip(stored, Host):
            latest[pod.uid] = pod
    return list(latest.values())
