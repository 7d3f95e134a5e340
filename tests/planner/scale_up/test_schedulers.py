"""Other schedulers' pods, and pods that a scheduler refuses though they seem to fit."""

import pytest

from nodeherd.model.actions import Nominate, Report
from nodeherd.model.groups import Group
from nodeherd.model.keys import ZONE
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.model.pods import Pod, PodTerm
from nodeherd.model.selectors import Requirement
from tests.support.growing import Cluster, added, intents, pods, reasons
from tests.support.records import group, node, pod
from tests.support.shrinking import disrupt, preview, removed, verdict

GKE = "gke.io/optimize-utilization-scheduler"
SAID = "0/1 nodes are available: 1 node(s) have no licence"


@pytest.mark.parametrize(
    ("allowed", "served"),
    [("", "abc"), ("default-scheduler", "a"), ("volcano,default-scheduler", "ab"), (GKE, "c")],
)
def test_any_schedulers_pods_buy_unless_some_are_named(allowed, served):
    waiting = [pod("a", 3), pod("b", 3, scheduler="volcano"), pod("c", 3, scheduler=GKE)]
    made = preview(group(), waiting, allowed_scheduler_names=allowed)
    assert added(made) == {"general": len(served)}
    ignored = [one.pod[-1] for one in made.pods if one.reason is PodReason.OTHER_SCHEDULER]
    assert set(ignored) == set("abc") - set(served)


@pytest.mark.parametrize(
    ("scheduler", "allowed", "moves"),
    [(GKE, "", True), ("volcano", "", False), ("volcano", "volcano", True)],
)
def test_they_move_only_if_their_scheduler_is_named_or_gkes(scheduler, allowed, moves):
    cluster = [node("n1"), node("n2"), pod("a", on="n1", scheduler=scheduler), pod("b", 3, on="n2")]
    made = preview(group(), cluster, allowed_scheduler_names=allowed)
    assert removed(made) == ["n1"] * moves
    assert moves or verdict(made, "n1").reason is NodeReason.UNSUPPORTED_POD


def test_only_kube_schedulers_pods_are_nominated():
    cluster = Cluster(group(), pod("a", scheduler=GKE), pod("b", scheduler="volcano"))
    cluster.plan()
    cluster.join("n1", "general", ready=False)
    made = cluster.plan(after=5)
    assert reasons(made) == {PodReason.NODE_ON_ITS_WAY}
    ((nomination,),) = (one.nominations for one in intents(made, Nominate))
    assert nomination.pod == "default/a"


def events(made):
    return [(one.reason, one.message) for report in intents(made, Report) for one in report.notices]


def refused_beside_an_empty_node(count=1, max_size=100, **fields):
    waiting = pods("web", count, unschedulable=SAID, **fields)
    cluster = Cluster(group(max_size=max_size), node("n1"), waiting)
    made = cluster.plan()
    assert (added(made), reasons(made)) == ({}, {PodReason.FITS_EXISTING_NODE})
    assert made.wake_at == pytest.approx(cluster.now + 120 + count / 10)
    return cluster


def test_a_pod_that_stays_refused_buys_twice_and_then_shows_the_schedulers_message():
    cluster = refused_beside_an_empty_node()
    assert added(cluster.plan(after=119)) == {}
    for name in ("n2", "n3"):
        made = cluster.plan(after=130)
        assert added(made) == {"general": 1}
        assert SAID in made.pods[0].message
        assert reasons(cluster.plan(after=30)) == {PodReason.NODE_ON_ITS_WAY}
        cluster.join(name, "general")
        assert cluster.plan(after=1).pods[0].node == name
    made = cluster.plan(after=130)
    assert (added(made), reasons(made)) == ({}, {PodReason.SCHEDULER_DISAGREES})
    ((reason, message),) = events(made)
    assert (reason, SAID in message) == ("NotTriggerScaleUp", True)
    assert added(cluster.plan(after=7200)) == {}
    assert cluster.snapshot.records[Group]["general"].target_size == 3

    records = list(cluster.snapshot.records)
    assert removed(disrupt(records, memory=cluster.memory, now=cluster.now)) == ["n1", "n2", "n3"]


@pytest.mark.parametrize("fields", [{"max_size": 1}, {"scheduler": "volcano"}])
def test_where_no_purchase_could_help_the_message_is_shown_at_once(fields):
    made = refused_beside_an_empty_node(**fields).plan(after=130)
    assert (added(made), reasons(made)) == ({}, {PodReason.SCHEDULER_DISAGREES})
    assert SAID in made.pods[0].message
    assert SAID in events(made)[0][1]


def test_a_scheduler_that_makes_progress_gets_more_time():
    cluster = refused_beside_an_empty_node(3)
    cluster.change(Pod, "default/web-0", node="n1", unschedulable=None)
    cluster.plan(after=100)
    assert added(cluster.plan(after=100)) == {}
    assert added(cluster.plan(after=30)) == {"general": 1}


def test_a_pod_that_waits_for_anothers_node_is_not_in_dispute():
    term = PodTerm(ZONE, (Requirement("app", "In", ("db",)),), ("default",))
    waiting = [pod("db", 4, labels={"app": "db"}), pod("web", affinity=(term,))]
    zonal = [group(labels={ZONE: "a"}), node("n1", labels={ZONE: "a"}), pod("old", on="n1")]
    cluster = Cluster(zonal, waiting)
    assert added(cluster.plan()) == {"general": 1}
    for _ in range(3):
        made = cluster.plan(after=130)
        assert (added(made), made.pods[1].reason) == ({}, PodReason.FITS_EXISTING_NODE)
