import time
from types import SimpleNamespace

from msgspec.structs import replace

from nodeherd.model.history import PlanInput
from nodeherd.model.ledger import LedgerView
from nodeherd.model.plans import Memory, Scope
from nodeherd.model.policy import Policy
from nodeherd_planner.decide.snapshot import Snapshot
from nodeherd_planner.decision import plan_from
from nodeherd_planner.metrics import LatestPlan
from nodeherd_planner.metrics.latest import SHOWN_FOR
from tests.support.prometheus import total
from tests.support.records import group, node, pod, records_of


def samples_after(scope, *parts, ago=0.0):
    snapshot = Snapshot(records_of(*parts))
    policy = Policy()
    policy = replace(policy, up=replace(policy.up, max_nodes_total=7))
    given = PlanInput("1", scope, time.time() - ago, policy, Memory(), LedgerView())
    latest = LatestPlan(scope)
    latest.observe(SimpleNamespace(snapshot=snapshot, input=given, plan=plan_from(snapshot, given)))
    return [sample for family in latest.collect() for sample in family.samples]


def test_pods_are_counted_by_their_verdicts():
    samples = samples_after(
        Scope.GROW,
        group(),
        pod("huge-1", cpu=64, created_at=time.time() - 1000),
        pod("low-1", priority=-100),
        pod("gated-1", gated=True, unschedulable=None),
    )

    pending = {s.labels["reason"]: s.value for s in samples if s.name == "nodeherd_pending_pods"}
    assert {reason for reason, n in pending.items() if n} == {"NoGroupFits", "Expendable", "Gated"}
    assert total(samples, "cluster_autoscaler_unschedulable_pods_count") == 2
    assert 1000 <= total(samples, "nodeherd_oldest_pending_pod_seconds") < 2000


def test_nodes_are_counted_in_the_units_of_cluster_autoscaler():
    samples = samples_after(
        Scope.DISRUPT,
        group(max_size=10),
        [node("busy"), node("empty"), node("stray", pool="none", ready=False)],
        pod("web-1", cpu=3, on="busy"),
    )

    def autoscaler(name, **labels):
        return total(samples, f"cluster_autoscaler_{name}", **labels)

    assert [autoscaler("nodes_count", state=state) for state in ("ready", "unready")] == [2, 1]
    assert autoscaler("cluster_cpu_current_cores") == 12
    assert autoscaler("cluster_memory_current_bytes") == 48 * 2**30
    assert autoscaler("max_nodes_count") == 7
    assert autoscaler("node_group_target_count", node_group="general") == 2
    assert autoscaler("unneeded_nodes_count") == 1
    assert autoscaler("unremovable_nodes_count", reason="Busy") == 1
    assert total(samples, "nodeherd_cost_per_hour") == 0.4
    assert total(samples, "nodeherd_unneeded_cost_per_hour") == 0.2


def test_an_old_plan_shows_only_its_age():
    samples = samples_after(Scope.DISRUPT, group(), node("n1"), ago=SHOWN_FOR)

    assert {sample.name for sample in samples} == {
        "nodeherd_last_plan_timestamp_seconds",
        "cluster_autoscaler_last_activity",
    }
