"""`SEEDS=2000-2999 make soak` plays a range of histories, and `SEEDS=17` shrinks one."""

import os
import time
from collections import Counter

import pytest

from tests.simulation.shares import Shares
from tests.simulation.stories import check_seed, parts_of, play_strictly, setting_of, story_of


def soak_seeds():
    first, _, last = os.environ.get("SEEDS", "0-9999").partition("-")
    return range(int(first), int(last or first) + 1)


def cpu_seconds(store):
    used = store.redis.info("cpu")
    return time.process_time() + used["used_cpu_sys"] + used["used_cpu_user"]


def soak(store, seeds):
    """Plays every seed, whatever fails. Returns the failures by seed, the counts and the shares."""
    failures, counts, shares = {}, Counter(), Shares()
    for seed in seeds:
        counts.update(f"histories with the part {part}" for part in parts_of(seed))
        try:
            world = play_strictly(store, story_of(seed), setting_of(seed))
        except Exception as error:  # noqa: BLE001 - the other seeds must still be played
            failures[seed] = error
            print(f"\nseed {seed}: {error!r}", flush=True)
        else:
            shares.add(world)
            counts.update({f"action {kind}": n for kind, n in world.exercised.items()})
            counts.update(f"move {move[0]}" for move in story_of(seed))
    return failures, counts, shares


@pytest.mark.soak
def test_no_guarantee_breaks_in_many_histories(store):
    seeds, before = soak_seeds(), cpu_seconds(store)
    if len(seeds) == 1:
        check_seed(store, seeds[0])
    failures, counts, shares = soak(store, seeds)
    each = (cpu_seconds(store) - before) / len(seeds)
    print("", *(f"{count:9,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    print("Checked to the end, of the histories that each applies to:", *shares.lines(), sep="\n")
    print(f"{len(seeds) - len(failures):,} of {len(seeds):,} histories broke no guarantee")
    print(f"{each:.2f} s of CPU each, with Redis's")
    assert list(failures) == [], "run each alone, with SEEDS=N, to have its story shrunk"


def test_a_soak_goes_on_after_a_failure_and_names_every_seed(store, monkeypatch):
    monkeypatch.setattr("nodeherd_planner.planner.plan_from", None)
    failures, *_ = soak(store, range(3))
    assert list(failures) == [0, 1, 2]


def test_a_seed_plays_the_same_every_time(store):
    store.redis.script_flush()
    first, second = (play_strictly(store, story_of(1), setting_of(1)) for _ in range(2))
    assert (first.now, first.aws.calls) == (second.now, second.aws.calls)
