"""CPU time of a plan for DRA pods. Each figure includes building the indexes and compiling CEL."""

import os
import time

import pytest

from nodeherd.model.plans import Memory, Scope
from nodeherd.model.pod_verdicts import PodOutcome
from nodeherd.model.policy import Policy
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.scheduling.devices.selectors import selector
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support import manifests
from tests.support.devices import (
    ALL_LISTED,
    DRIVER,
    claim_template,
    converted,
    device,
    device_class,
    from_template,
    request,
    resource_claim,
    resource_slice,
    running_with_device,
    sharing,
)
from tests.support.growing import added
from tests.support.records import NOW, group, node, records_of
from tests.support.shrinking import removed

pytestmark = pytest.mark.bench

SIZE = int(os.environ.get("LAB_NODES", "1000"))
DEVICES, WORKLOADS = 8, 20


def wanted(workload):
    memory = f"device.capacity['{DRIVER}'].memory"
    return request(f"{memory}.compareTo(quantity('{workload + 1}Gi')) >= 0")


def cluster(devices_in_use):
    objects = [device_class(), claim_template()]
    objects += [claim_template(f"t{number}", wanted(number)) for number in range(WORKLOADS)]
    for name in (f"n{number}" for number in range(SIZE)):
        devices = [device(f"{name}-{index}") for index in range(DEVICES)]
        objects.append(resource_slice(name, devices))
        for one in devices[:devices_in_use]:
            objects += running_with_device(f"old-{one['name']}", name, one["name"])
    return objects


def from_templates():
    kinds = (f"t{number % WORKLOADS}" for number in range(SIZE))
    return [
        manifests.pod(f"{kind}-{n}", "100m", **from_template(kind)) for n, kind in enumerate(kinds)
    ]


def with_named_claims():
    claims = [resource_claim(f"c{n}", wanted(n % WORKLOADS)) for n in range(SIZE)]
    return claims + [manifests.pod(f"t-{n}", "100m", **sharing(f"c{n}")) for n in range(SIZE)]


def timed(objects):
    nodes = [node(f"n{number}") for number in range(SIZE)]
    records = records_of(group(max_size=2 * SIZE), nodes, ALL_LISTED, converted(*objects))
    selector.cache_clear()
    began = time.process_time()
    made = plan(Snapshot(records), Memory(), Policy(), NOW, Scope.PREVIEW)
    seconds = time.process_time() - began
    assert PodOutcome.UNPLACEABLE not in {verdict.outcome for verdict in made.pods}
    return made, f"{seconds:.2f} s of CPU"


@pytest.mark.parametrize("pods", [from_templates, with_named_claims])
@pytest.mark.parametrize("in_use", [DEVICES - 1, DEVICES])
def test_pending_pods(figure, pods, in_use):
    made, measured = timed(cluster(in_use) + pods())
    bought = added(made).get("general", 0)
    assert bought == (-(-SIZE // DEVICES) if in_use == DEVICES else 0)
    work = f"{SIZE:,} DRA pods {pods.__name__.replace('_', ' ')} on {SIZE:,} nodes"
    figure(f"{work}: {bought} bought", measured, "3 s")


def test_moves(figure):
    made, measured = timed(cluster(1))
    assert removed(made)
    figure(f"{SIZE:,} DRA pods on {SIZE:,} nodes: {len(removed(made))} removed", measured, "3 s")
