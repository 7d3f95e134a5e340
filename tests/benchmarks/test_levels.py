"""A workload that changes size a few times. After each change, the cluster is left to rest."""

import os
import statistics
import time
from itertools import accumulate

import pytest

from nodeherd_lab.workloads import scale
from tests.support.bursts import (
    CASES,
    KNOWN,
    chosen,
    deploy_idle,
    levels_of,
    priced_groups,
    running_pods,
)
from tests.support.contenders import (
    FIELD,
    PACKING_AUTOSCALER,
    Nodeherd,
    for_each,
    running,
    total_megabytes,
)
from tests.support.meter import metering
from tests.support.traces import Simulated, csv_of, rows_following

pytestmark = pytest.mark.bench

BOOT_TIME = 20
WAIT = 3
DRAINS = 4
# A contender that is still moving pods by then is measured as it stands.
LONGEST_LEVEL = int(os.environ.get("LONGEST_LEVEL", "1200"))
# A simulated level lasts this much longer than the lab's, since it may take other steps to rest.
LEEWAY = 60


def time_to_rest(contender, lab, meter, pods, began):
    """Until the last change before a long pause in which every pod runs. None if it never rests."""
    pause = 2 * WAIT + contender.longest_pause
    while time.time() < began + LONGEST_LEVEL:
        meter.check()
        changed_at = max(meter.last_change(), began)
        if running_pods(lab) == pods and time.time() > changed_at + pause:
            return changed_at - began
        time.sleep(0.5)
    return None


def simulated_costs(levels, lengths, flags, scratch):
    """Dollars an hour at the end of each level, according to `nodeherd simulate`."""
    ends = list(accumulate(round(seconds) + LEEWAY for seconds in lengths))
    timed = [
        (start, [one["spec"]["replicas"] for one in level.deployments])
        for start, level in zip([0, *ends[:-1]], levels, strict=True)
    ]
    (trace := scratch / "levels.csv").write_text(
        csv_of(rows_following(levels[0].deployments, timed))
    )
    run = Simulated(
        scratch,
        *("--trace", trace, f"--for={ends[-1]}s", f"--boot-time={BOOT_TIME}s"),
        *("--groups", CASES / "small" / "groups.yaml", "-f", CASES / "small" / "cluster.yaml"),
        *flags,
    )
    prices = {group.key: group.price.per_hour for group in priced_groups()}
    return [
        sum(prices[one["group"]] for one in run.machines if one["from"] < end <= one["to"])
        for end in ends
    ]


def side_by_side(levels, simulated, real):
    """The cells of a row that compares the two lists of costs."""
    rows = list(zip(levels, simulated, real, strict=True))
    gaps = [model / lab - 1 for _, model, lab in rows]
    return {
        "measured": f"{statistics.mean(map(abs, gaps)):.1%} apart on average, "
        f"or {statistics.mean(gaps):+.1%} with signs",
        "beside": "; ".join(
            f"{level.pods} pods: {model / level.bound:.3f} simulated, {lab / level.bound:.3f} lab"
            for level, model, lab in rows
        ),
    }


@for_each(*FIELD, PACKING_AUTOSCALER)
@pytest.mark.parametrize("case", chosen(KNOWN))
def test_levels(case, contender, start_lab, tmp_path, figure):
    groups, levels = priced_groups(), levels_of(case, tmp_path)
    lab = start_lab(groups, BOOT_TIME)
    deploy_idle(lab, levels[0].deployments)
    costs, lengths = [], []
    with running(contender, lab, wait=WAIT, drains=DRAINS) as child, metering(lab, groups) as meter:
        for level in levels:
            began = time.time()
            for one in level.deployments:
                scale(lab.api, one["metadata"]["name"], one["spec"]["replicas"])
            seconds = time_to_rest(contender, lab, meter, level.pods, began)
            child.check()
            costs.append(meter.cost_per_hour())
            lengths.append(time.time() - began)
            rest = (
                f"**not at rest** after {LONGEST_LEVEL} s, with {running_pods(lab)} pods running"
                if seconds is None
                else f"at rest after {seconds:.0f} s"
            )
            figure(
                f"Cost at rest over its lower bound, `{case}` at {level.pods} pods: "
                + contender.name,
                f"{costs[-1] / level.bound:.3f}",
                beside=f"{len(lab.cloud.machines())} nodes; {meter.evictions(began)} evictions; "
                f"{meter.pending_seconds(began):,.0f} pod-seconds pending; {rest}; "
                f"{total_megabytes(contender.processes(lab, child)):.0f} MB",
            )
    if isinstance(contender, Nodeherd):
        with contender.prepared(lab, WAIT, DRAINS) as timers:
            simulated = simulated_costs(levels, lengths, [*contender.flags, *timers], tmp_path)
        figure(
            f"Simulated cost at rest over the bound, beside the lab's, `{case}`: {contender.name}",
            target="4%",
            **side_by_side(levels, simulated, costs),
        )
