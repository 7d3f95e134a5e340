from pathlib import Path

import pytest
import yaml

from nodeherd.groups_file import read_groups
from nodeherd.model.actions import Action, Nominate
from nodeherd.model.groups import CloudPoll
from nodeherd.model.ledger import LedgerView
from nodeherd.model.plans import Memory
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.model.pods import Pod
from nodeherd.model.workloads import Controller
from tests.support.growing import Cluster, added, grow, intents, pods, reasons
from tests.support.manifests import plan_of
from tests.support.records import group, pod

CASES = Path(__file__).parents[2] / "cases" / "cost"


@pytest.mark.parametrize("size", ["small", "medium", "large"])
def test_a_burst_costs_little_more_than_the_known_bound(size):
    case = CASES / size
    bound = yaml.safe_load((case / "figures.yaml").read_bytes())["lowerBoundPerHour"]
    made = plan_of(
        "-f",
        case / "cluster.yaml",
        "--groups",
        case / "groups.yaml",
        "--add",
        case / "workload.yaml",
    )
    assert {verdict["outcome"] for verdict in made["pods"]} == {"new-node"}
    assert made["cost"]["lowerBoundPerHour"] == pytest.approx(bound, abs=0.001)
    assert made["cost"]["addedPerHour"] <= 1.03 * bound


@pytest.mark.parametrize("forgetful", [False, True])
def test_a_tight_packing_buys_nothing_more_while_its_machines_boot(forgetful):
    workload = yaml.safe_load((CASES / "medium" / "workload.yaml").read_bytes())["items"]
    burst = [
        pods(one["metadata"]["name"], one["spec"]["replicas"], **container["resources"]["requests"])
        for one in workload
        for container in one["spec"]["template"]["spec"]["containers"]
    ]
    cluster = Cluster(read_groups(CASES / "medium" / "groups.yaml"), burst)
    for name, count in added(cluster.plan()).items():
        for number in range(0, count + 1, 7):
            if number < count:
                cluster.join(f"{name}-{number}", name, ready=False)
            if forgetful:
                cluster.memory = Memory()
                cluster.snapshot.ledger = LedgerView(cluster.now, fresh_at=cluster.now)
                assert added(cluster.plan()) == {}
                cluster.put(CloudPoll(cluster.now + 3))
            made = cluster.plan(after=3)
            assert (added(made), reasons(made)) == ({}, {PodReason.NODE_ON_ITS_WAY})


def test_a_purchase_waits_for_missing_replicas_but_not_for_long():
    cluster = Cluster(group(), Controller("ReplicaSet/default/web", 1000))
    for number in range(20):
        cluster.put(pod(f"web-{number}"))
        assert reasons(made := cluster.plan(after=0.5)) == {PodReason.BATCHING}
    assert added(cluster.plan(after=made.wake_at - cluster.now)) == {"general": 5}


def test_a_burst_that_was_seen_growing_is_bought_whole_once_it_pauses():
    cluster = Cluster(group(), Controller("ReplicaSet/default/web", 8), pods("web", 4))
    for more in ([], pods("web", 8), pods("api", 8)):
        cluster.put(more)
        made = cluster.plan(after=0.2)
        assert reasons(made) == {PodReason.BATCHING}
    assert added(cluster.plan(after=made.wake_at - cluster.now)) == {"general": 4}


def test_a_burst_waits_while_the_scheduler_works_its_way_to_the_last_shape():
    unjudged = {"unschedulable": None}
    cluster = Cluster(group(), pods("web", 8, **unjudged), pods("api", 8, **unjudged))
    for key in [*(f"web-{number}" for number in range(8)), "api-0"]:
        cluster.change(Pod, f"default/{key}", unschedulable="no room")
        assert added(cluster.plan(after=0.5)) == {}
    assert added(cluster.plan(after=1)) == {"general": 4}


def test_a_complete_set_of_replicas_is_served_at_once():
    made = grow(group(), Controller("ReplicaSet/default/web", 8), pods("web", 8))
    assert added(made) == {"general": 2}


@pytest.mark.parametrize(("flag", "expected"), [(True, 4), (False, 0)])
def test_pods_are_nominated_once_to_a_node_that_is_starting(flag, expected):
    cluster = Cluster(group(), pods("web", 8), nominate_pods=flag)
    cluster.plan()
    cluster.join("n1", "general", ready=False)
    nodes = [one.node for hint in intents(cluster.plan(), Nominate) for one in hint.nominations]
    assert nodes == ["n1"] * expected
    assert intents(cluster.plan(after=0.1), Nominate) == []


def test_a_round_of_nominations_waits_for_the_last_and_repeats_only_what_was_cleared():
    cluster = Cluster(group(), pods("web", 4))
    cluster.plan()
    cluster.join("n1", "general", ready=False)
    (first,) = intents(cluster.plan(), Nominate)
    cluster.snapshot.ledger = LedgerView(actions=(Action("a", first, "", cluster.now),))
    assert intents(cluster.plan(after=5), Nominate) == []
    cluster.snapshot.ledger = LedgerView()
    made = cluster.plan(after=0.1)
    assert intents(made, Nominate) == []
    for written in first.nominations[1:]:
        cluster.change(Pod, written.pod, nominated_node="n1")
    again = intents(cluster.plan(after=made.wake_at - cluster.now), Nominate)
    assert again == [Nominate(first.nominations[:1])]


def test_a_cleared_nomination_is_written_again_once_its_node_is_ready_but_no_first_one():
    cluster = Cluster(group(), pods("web", 8))
    cluster.plan()
    cluster.join("n1", "general", ready=False)
    first = intents(cluster.plan(), Nominate)
    cluster.join("n1", "general")
    cluster.join("n2", "general")
    assert intents(cluster.plan(after=1), Nominate) == first


def test_our_own_nomination_never_suppresses_a_purchase():
    cluster = Cluster(group(), pod("web"))
    cluster.join("n1", "general")
    cluster.change(Pod, "default/web", nominated_node="n1")
    cluster.put(pod("intruder", cpu=4, on="n1"))
    assert added(cluster.plan()) == {"general": 1}
