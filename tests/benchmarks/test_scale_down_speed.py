"""How long a disrupt plan takes at 5,000 nodes and 150,000 pods."""

import time

import pytest
from msgspec.structs import replace

from nodeherd.model.groups import CloudPoll
from nodeherd.model.ledger import LedgerView
from nodeherd.model.plans import Memory, Scope
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.records import LONG_AGO, NOW, group, node, pod, records_of
from tests.support.shrinking import pdb, policy_of, removed

pytestmark = pytest.mark.bench

NODES, PODS_PER_NODE, APPS = 5000, 30, 1000


def cluster(underused):
    """Nodes are 75% or 19% full, each with pods of 30 different workloads."""
    apps = {
        cpu: [pod(f"app{n}-0", cpu, on="x", labels={"app": f"app{n}"}) for n in range(APPS)]
        for cpu in ("400m", "100m")
    }
    parts = [group(cpu=16, memory="64Gi", price=0.8, max_size=9999), group("small"), CloudPoll(NOW)]
    parts += [pdb(f"app{n}", 15) for n in range(APPS)]
    for n in range(NODES):
        parts.append(node(f"n{n}", cpu=16, memory="64Gi"))
        for m in range(PODS_PER_NODE):
            shape, one = apps["100m" if n < underused else "400m"][(n * 37 + m) % APPS]
            key = f"default/p{n}-{m}"
            parts += [shape, replace(one, key=key, uid=key, node=f"n{n}")]
    return Snapshot(records_of(parts), LedgerView(LONG_AGO, NOW))


@pytest.mark.parametrize(
    ("underused", "scope", "cheaper"),
    [
        (0, Scope.DISRUPT, False),
        (250, Scope.DISRUPT, False),
        (5000, Scope.DISRUPT, False),
        (250, Scope.DISRUPT, True),
        (250, Scope.PREVIEW, False),
    ],
)
def test_plan_time(underused, scope, cheaper, figure):
    snapshot, policy = cluster(underused), policy_of(replace_with_cheaper=cheaper)
    memory, times = Memory(), []
    for _ in range(2):
        began = time.process_time()
        made = plan(snapshot, memory, policy, NOW, scope)
        times.append(time.process_time() - began)
        memory = made.memory
    unneeded = len(made.memory.disrupt.unneeded_since) + len(removed(made))
    figure(
        f"A {scope} plan, {underused:,} of 5,000 nodes underused" + ", with replacement" * cheaper,
        f"{times[0]:.2f} s of CPU, the next {times[1]:.2f} s",
        beside=f"{unneeded} found unneeded",
    )
    assert bool(unneeded) == bool(underused)
