"""Small hand-written clusters, each with the plan that a user would expect."""

import pytest

from nodeherd.model.keys import HOSTNAME, ZONE
from tests.support.manifests import (
    container,
    file_flags,
    group,
    manifest,
    node,
    plan_of,
    pod,
    template,
    workload,
)

ZONED = group(template={"allocatable": {"cpu": "4"}, "labels": {ZONE: "a"}})
NEVER = manifest("PriorityClass", "batch", "scheduling.k8s.io/v1", preemptionPolicy="Never")
UNREADY = [node(f"down{number}") | {"status": {}} for number in range(4)]


@pytest.fixture
def outcome(tmp_path):
    def nodes_added_and_removed(*cluster, groups=None):
        plan = plan_of(*file_flags(tmp_path, cluster, groups))
        removed = [row["node"] for row in plan["nodes"] if row["outcome"] == "remove"]
        return {row["group"]: row["add"] for row in plan["scaleUp"]}, removed

    return nodes_added_and_removed


def listening(address=""):
    return [container(ports=[{"hostPort": 53, "hostIP": address}])]


def test_a_pending_pod_takes_the_tightest_node(outcome):
    cluster = [node("n1"), node("n2"), pod("big", "3", on="n2"), pod("web")]
    assert outcome(*cluster) == ({}, ["n1"])


def test_one_port_on_two_addresses_shares_a_node(outcome):
    pods = [pod(f"dns-{n}", containers=listening(f"10.0.0.{n}")) for n in (1, 2)]
    assert outcome(*pods) == ({"general": 1}, [])


def test_a_group_without_nodes_counts_what_daemon_pods_request_elsewhere(outcome):
    daemons = [workload("DaemonSet", "log", template("log", "100m"))]
    daemons += [node("n1", "1", labels={}), pod("log-1", "1", on="n1", owner="DaemonSet")]
    assert outcome(*daemons, pod("web-1", "1800m"), pod("web-2", "1800m")) == ({"general": 2}, [])


def test_a_new_node_will_get_its_disk_drivers_zone_label(outcome):
    choosy = pod("db", nodeSelector={"topology.ebs.csi.aws.com/zone": "a"})
    assert outcome(choosy, groups=[ZONED]) == ({"general": 1}, [])


@pytest.mark.parametrize(("others", "grown"), [([], "general"), ([group("dear", price=1)], "dear")])
def test_a_mostly_unready_group_grows_only_if_no_other_can(outcome, others, grown):
    assert outcome(*UNREADY, pod("web"), groups=[group(), *others]) == ({grown: 1}, [])


@pytest.mark.parametrize(
    ("spec", "added"),
    [
        ({}, {}),
        ({"preemptionPolicy": "Never"}, {"general": 1}),
        ({"priorityClassName": "batch"}, {"general": 1}),
    ],
)
def test_a_pending_pod_preempts_expendable_ones_if_it_may(outcome, spec, added):
    filled = [NEVER, node("n1", labels={}), pod("filler", "4", on="n1", priority=-100)]
    assert outcome(*filled, pod("web", **spec)) == (added, [])


@pytest.mark.parametrize(("policy", "removed"), [("PreemptLowerPriority", ["n1"]), ("Never", [])])
def test_a_moved_pod_preempts_expendable_ones_if_it_may(outcome, policy, removed):
    filled = [node("n2", labels={}), pod("filler", "4", on="n2", priority=-100)]
    moved = pod("web", on="n1", preemptionPolicy=policy)
    assert outcome(*filled, node("n1"), moved) == ({}, removed)


@pytest.mark.parametrize("status", [{}, {"phase": "Running"}])
def test_a_budget_guards_a_pod_written_without_its_conditions(outcome, status):
    budget = manifest(
        "PodDisruptionBudget",
        "web",
        "policy/v1",
        spec={"minAvailable": 1, "selector": {}},
        status={"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1},
    )
    guarded = pod("web", on="n1") | {"status": status}
    assert outcome(budget, node("n1"), node("n2", labels={}), guarded) == ({}, [])


def test_a_custom_daemon_set_is_not_looked_for_among_the_built_in_ones(outcome):
    owner = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "DaemonSet", "name": "agent"}
    agent = pod("agent-1", on="n1", metadata={"ownerReferences": [owner | {"controller": True}]})
    assert outcome(workload("DaemonSet", "log"), node("n1"), agent) == ({}, ["n1"])


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"containers": listening()}, "host port 53/TCP is taken by DaemonSet default/dns"),
        ({"nodeSelector": {HOSTNAME: "n1"}}, f"needs {HOSTNAME}=n1, the node has another name"),
    ],
)
def test_why_a_new_node_would_not_do(tmp_path, spec, cause):
    daemons = workload("DaemonSet", "dns", template("dns", containers=listening()))
    plan = plan_of(*file_flags(tmp_path, [daemons, pod("web", **spec)]))
    assert plan["pods"][0]["causes"] == {"general": cause}
