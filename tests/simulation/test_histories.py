"""`SEEDS=2000-2999 make soak` plays a range of histories, and `SEEDS=17` shrinks one."""

import os

import pytest

from tests.simulation.soak import play_in_parallel, play_seeds
from tests.simulation.stories import check_seed, play_strictly, setting_of, story_of


def soak_seeds():
    first, _, last = os.environ.get("SEEDS", "0-9999").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.soak
def test_no_guarantee_breaks_in_many_histories(store, start_redis):
    seeds = soak_seeds()
    if len(seeds) == 1:
        check_seed(store, seeds[0])
    tally = play_in_parallel([start_redis().url for _ in seeds[: os.cpu_count()]], seeds)
    print("", *(f"{count:9,}  {name}" for name, count in sorted(tally.counts.items())), sep="\n")
    print("Checked to the end, of the histories that each applies to:")
    print(*tally.shares.lines(), sep="\n")
    print(f"{len(seeds) - len(tally.failures):,} of {len(seeds):,} histories broke no guarantee")
    print(f"{tally.cpu_seconds / len(seeds):.2f} s of CPU each, with Redis's")
    assert sorted(tally.failures) == [], "run each alone, with SEEDS=N, to have its story shrunk"


def test_a_soak_goes_on_after_a_failure_and_names_every_seed(redis_url, monkeypatch):
    monkeypatch.setattr("nodeherd_planner.planner.plan_from", None)
    first, rest = (play_seeds(redis_url, seeds) for seeds in ([0, 1], [2]))
    assert list((first + rest).failures) == [0, 1, 2]


def test_a_soak_in_several_processes_counts_as_one_in_a_single_process(start_redis):
    urls = [start_redis().url for _ in range(2)]
    tally = play_in_parallel(urls, range(3))
    assert tally == play_seeds(urls[0], range(3))
    assert tally.shares.applied["nothing is bought twice"] == 3


def test_a_seed_plays_the_same_every_time(store):
    store.redis.script_flush()
    first, second = (play_strictly(store, story_of(1), setting_of(1)) for _ in range(2))
    assert (first.now, first.aws.calls) == (second.now, second.aws.calls)
