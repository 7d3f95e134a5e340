from itertools import product

import pytest

from nodeherd_lab.default_groups import DEFAULT_GROUPS
from tests.support.growing import added, grow, pods
from tests.support.records import group


@pytest.mark.parametrize("count", [4, 5, 7])
def test_one_large_node_beats_two_small_ones_that_cost_more(count):
    assert added(grow(list(DEFAULT_GROUPS), pods("web", count))) == {"compute": 1}


@pytest.mark.parametrize("count", [2, 3, 6, 9, 11, 17, 23, 37])
def test_no_other_mix_is_cheaper(count):
    offers = {3: 0.19, 7: 0.34, 16: 0.8}
    cheapest = min(
        sum(bought * price for bought, price in zip(mix, offers.values(), strict=True))
        for mix in product(range(14), repeat=3)
        if sum(bought * cpu for bought, cpu in zip(mix, offers, strict=True)) >= count
    )
    groups = [group(f"cpu{cpu}", cpu=cpu, price=price) for cpu, price in offers.items()]
    assert grow(groups, pods("web", count)).cost.added_per_hour == pytest.approx(cheapest)
