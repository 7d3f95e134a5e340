"""CPU time of one grow plan."""

import statistics
import time

import pytest

from nodeherd.model.keys import ZONE
from nodeherd.model.plans import Memory, Scope
from nodeherd.model.policy import Policy
from nodeherd.model.records import Change
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.growing import added
from tests.support.records import NOW, group, node, pod, records_of


def full_cluster(nodes):
    shape, first = pod("web", cpu="130m", on="n0")
    pods = [
        type(first)(f"default/web-{number}", "", shape.key, f"n{number % nodes}", first.owner)
        for number in range(30 * nodes)
    ]
    return records_of(
        [group(f"g{number}", max_size=5000, labels={ZONE: "a"}) for number in range(3)],
        [node(f"n{number}", f"g{number % 3}", labels={ZONE: "a"}) for number in range(nodes)],
        [shape, pods],
    )


@pytest.mark.bench
def test_a_lone_pod(figure):
    times = [f"{median_seconds(nodes) * 1000:.1f}" for nodes in (10, 1000, 5000)]
    figure("Plan for a lone pod: 10, 1,000 and 5,000 nodes", f"{', '.join(times)} ms of CPU")


def median_seconds(nodes):
    snapshot, policy = Snapshot(full_cluster(nodes)), Policy()
    times = []
    for number in range(50):
        shape, lone = pod("lone", cpu=f"{1000 + number}m")
        snapshot.apply(Change((shape, lone)))
        began = time.process_time()
        made = plan(snapshot, Memory(), policy, NOW, Scope.GROW)
        times.append(time.process_time() - began)
        assert added(made) == {"g0": 1}
    return statistics.median(times)
