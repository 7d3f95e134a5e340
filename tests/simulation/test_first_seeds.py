"""The histories of `make test`. The soak plays these and the rest."""

from collections import Counter

import pytest

from tests.simulation.stories import check_seed
from tests.simulation.tally import EVERY_KIND

SEEDS = range(100)


@pytest.fixture(scope="module")
def played():
    return {}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_guarantee_breaks(store, played, seed):
    played[seed] = check_seed(store, seed)


def test_every_kind_of_action_is_carried_out(store, played):
    exercised = Counter()
    for seed in SEEDS:
        exercised += played[seed] if seed in played else check_seed(store, seed)
    assert EVERY_KIND - exercised.keys() == set()
