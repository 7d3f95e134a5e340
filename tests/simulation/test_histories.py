"""`SEEDS=2000-2999 make soak` plays a range of stories, and `SEEDS=17` one."""

import os

import pytest

from tests.simulation.stories import check_seed

QUICK_SEEDS = 60


def soak_seeds():
    first, _, last = os.environ.get("SEEDS", "0-9999").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("seed", range(QUICK_SEEDS))
def test_no_promise_breaks(store, seed):
    check_seed(store, seed)


@pytest.mark.soak
def test_no_promise_breaks_in_many_histories(store):
    for seed in soak_seeds():
        check_seed(store, seed)
    print(f"\n{len(soak_seeds())} histories broke no promise")
