"""Plays many histories, whatever fails, and counts what happened in them."""

import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context

from nodeherd.store.store import Store
from tests.simulation.shares import Shares
from tests.simulation.stories import parts_of, play_strictly, setting_of, story_of


@dataclass
class Tally:
    # The error of each seed that failed.
    failures: dict = field(default_factory=dict)
    counts: Counter = field(default_factory=Counter)
    shares: Shares = field(default_factory=Shares)
    cpu_seconds: float = field(default=0.0, compare=False)

    def __add__(self, other):
        return Tally(
            self.failures | other.failures,
            self.counts + other.counts,
            self.shares + other.shares,
            self.cpu_seconds + other.cpu_seconds,
        )


def _cpu_seconds(store):
    used = store.redis.info("cpu")
    return time.process_time() + used["used_cpu_sys"] + used["used_cpu_user"]


def play_seeds(redis_url, seeds):
    store, tally = Store.connect(redis_url, "lab"), Tally()
    with store.redis:
        before = _cpu_seconds(store)
        for seed in seeds:
            tally.counts.update(f"histories with the part {part}" for part in parts_of(seed))
            try:
                world = play_strictly(store, story_of(seed), setting_of(seed))
            except Exception as error:  # noqa: BLE001 - the other seeds must still be played
                tally.failures[seed] = repr(error)
                print(f"\nseed {seed}: {error!r}", flush=True)
            else:
                tally.shares.add(world)
                tally.counts.update({f"action {kind}": n for kind, n in world.exercised.items()})
                tally.counts.update(f"move {move[0]}" for move in story_of(seed))
        tally.cpu_seconds = _cpu_seconds(store) - before
    return tally


def play_in_parallel(redis_urls, seeds):
    """In one process for each Redis, since a history may wipe its own."""
    count = len(redis_urls)
    with ProcessPoolExecutor(count, get_context("spawn")) as pool:
        parts = (seeds[first::count] for first in range(count))
        return sum(pool.map(play_seeds, redis_urls, parts), Tally())
