"""With the recommended settings, a load that has fallen once and then stays as it is."""

from itertools import pairwise
from random import Random

import pytest

from scripts.write_docs import DOCS
from tests.support.manifests import group
from tests.support.traces import Row, simulated

PRICES = {"small": 0.2, "medium": 0.37, "large": 0.7}
GROUPS = [group(name, str(cpu), PRICES[name]) for name, cpu in zip(PRICES, (4, 8, 16), strict=True)]
FALL, QUIET_FROM, END = 600, 4 * 3600, 8 * 3600
# New nodes boot, and the old ones drain, well within this time of the purchase.
REPLACEMENT_TIME = 400


def falling_load(seed):
    dice = Random(seed)
    return [
        Row(f"app{app}-{n}", 0, FALL if dice.random() < 0.45 else None, cpu, memory=memory)
        for app, cpu in enumerate(
            dice.sample(["300m", "700m", "1100m", "1900m", "2600m", "3500m"], 4)
        )
        for memory in [dice.choice(["256Mi", "1Gi", "3Gi"])]
        for n in range(dice.randint(4, 12))
    ]


def run(folder, seed, *flags):
    settings = f"--config={DOCS / 'recommended.yaml'}", f"--for={END}s"
    return simulated(folder, falling_load(seed), *settings, *flags, groups=GROUPS)


def per_hour(result, at):
    running = (one for one in result.machines if one["from"] < at <= one["to"])
    return round(sum(PRICES[one["group"]] for one in running), 6)


def evictions(result):
    return [stay for stay in result.stays if stay["evicted"]]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.soak) for n in range(6, 100))]
)
def test_the_bill_never_rises_but_while_new_nodes_overlap_old_and_evictions_end(tmp_path, seed):
    result = run(tmp_path, seed, "--replace-min-saving=0.01", f"--set-pod-deletion-cost={seed % 2}")
    purchases = {one["from"] for one in result.machines if one["from"] > FALL}
    calm = [
        at
        for at in range(FALL, END + 1, 20)
        if not any(0 < at - bought < REPLACEMENT_TIME for bought in purchases)
    ]
    bills = [per_hour(result, at) for at in calm]
    assert all(later <= earlier for earlier, later in pairwise(bills))
    assert bills[-1] < bills[0]
    assert all(bought < QUIET_FROM for bought in purchases)
    for stay in evictions(result):
        assert stay["to"] < QUIET_FROM
        assert stay["to"] in [began for began, _, _ in result.stays_of(stay["pod"])], "stranded"


def test_deletion_costs_spare_evictions(tmp_path):
    counts = [
        sum(len(evictions(run(tmp_path, seed, f"--set-pod-deletion-cost={on}"))) for seed in (0, 1))
        for on in ("true", "false")
    ]
    assert counts[0] < counts[1]
