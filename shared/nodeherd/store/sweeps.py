"""The janitor's last sweep of each Resque server."""

from typing import cast

from nodeherd.model.base import Value
from nodeherd.store.formats import pack, unpack_or_skip
from nodeherd.store.store import Store, redis_errors

KEPT_FOR = 86_400


class LastSweep(Value, frozen=True):
    server: str
    at: float
    counts: dict[str, int]
    # Why it changed nothing: a dry run or a pause. Empty if it acted.
    held_back: str = ""
    # Why it did not finish. Empty if it did.
    problem: str = ""


@redis_errors()
def record_sweep(store: Store, sweep: LastSweep) -> None:
    key = store.key("sweeps")
    both = store.redis.pipeline()
    both.hset(key, sweep.server, pack(sweep))
    both.expire(key, KEPT_FOR)
    both.execute()


@redis_errors()
def read_last_sweeps(store: Store, now: float) -> list[LastSweep]:
    stored = cast(list[bytes], store.redis.hvals(store.key("sweeps")))
    sweeps = filter(None, (unpack_or_skip(one, LastSweep) for one in stored))
    recent = (sweep for sweep in sweeps if now - sweep.at <= KEPT_FOR)
    return sorted(recent, key=lambda sweep: sweep.server)
