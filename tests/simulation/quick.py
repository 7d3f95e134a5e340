"""The histories of `make test`. Two files share them, since xdist hands out whole files."""

from collections import Counter

import pytest

from tests.simulation.stories import check_seed
from tests.simulation.tally import EVERY_KIND


def histories(seeds):
    """A class of tests: each seed keeps the guarantees, and between them they do everything."""
    played = {}

    class Histories:
        @pytest.mark.parametrize("seed", seeds)
        def test_no_guarantee_breaks(self, store, seed):
            played[seed] = check_seed(store, seed)

        def test_every_kind_of_action_is_carried_out(self, store):
            exercised = Counter()
            for seed in seeds:
                exercised += played[seed] if seed in played else check_seed(store, seed)
            assert EVERY_KIND - exercised.keys() == set()

    return Histories
