"""New nodes are kept closed until the scheduler knows which pods they are for."""

import pytest
from msgspec.structs import replace

from nodeherd.model.actions import HoldNodes, Nominate
from nodeherd.model.keys import HOLD_TAINT, PAUSES_CONFIG
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Memory
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.model.pods import Pod
from nodeherd.model.records import Config
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.model.selectors import Taint, Toleration
from nodeherd.model.workloads import DaemonSet
from tests.support.growing import Cluster, added, intents, pods, reasons
from tests.support.records import NOW, group, node, pod

HOLD = Taint(HOLD_TAINT, "NoSchedule")
NOT_READY = Taint("node.kubernetes.io/not-ready", "NoSchedule")
BOTH = ("n1", "n2")
# Two nodes take them only as 3 + 1 and 3 + 1.
TIGHT = (pods("big", 2, cpu=3), pods("small", 2))


def registered(*parts, taints=(NOT_READY,), **flags):
    cluster = Cluster(group(), *parts, **flags)
    for number in range(added(cluster.plan())["general"]):
        cluster.join(f"n{number + 1}", "general", ready=False, taints=taints)
    return cluster


def held():
    """Both nodes carry the hold, and every pod its nomination."""
    cluster = registered(*TIGHT)
    made = cluster.plan()
    assert intents(made, HoldNodes) == [HoldNodes(hold=BOTH)]
    for name in BOTH:
        cluster.change(Node, name, taints=(NOT_READY, HOLD))
    write_nominations(cluster, made)
    return cluster


def write_nominations(cluster, made):
    (hint,) = intents(made, Nominate)
    for one in hint.nominations:
        cluster.change(Pod, one.pod, nominated_node=one.node)


def turn_ready(cluster, *names):
    for name in names:
        cluster.change(Node, name, ready=True, taints=(HOLD,))


def next_release(cluster, after=5):
    """Plans only when a plan has asked for it. Gives the nodes, and how long they waited."""
    made, began = cluster.plan(after), cluster.now
    while not intents(made, HoldNodes):
        assert added(made) == {}
        assert cluster.now < made.wake_at < began + 100
        made = cluster.plan(after=made.wake_at - cluster.now)
    return intents(made, HoldNodes)[0].release, cluster.now - began


def test_nodes_that_are_ready_and_nominated_open_together_at_once():
    cluster = held()
    assert intents(cluster.plan(after=5), HoldNodes) == []
    turn_ready(cluster, *BOTH)
    assert next_release(cluster) == (BOTH, 0)


def test_each_node_is_held_as_soon_as_it_registers_and_again_only_if_that_does_not_show():
    cluster = Cluster(group(), *TIGHT)
    cluster.plan()
    for name in BOTH:
        cluster.join(name, "general", ready=False)
        assert intents(cluster.plan(after=0.25), HoldNodes) == [HoldNodes(hold=(name,))]
    cluster.change(Node, "n2", taints=(HOLD,))
    assert intents(cluster.plan(after=1), HoldNodes) == [HoldNodes(hold=("n1",))]


def test_a_held_node_still_counts_as_on_its_way():
    cluster = held()
    turn_ready(cluster, "n1")
    assert reasons(cluster.plan(after=5)) == {PodReason.NODE_ON_ITS_WAY}


def test_a_late_node_is_waited_for_briefly_and_then_opens_once_its_pods_are_nominated_again():
    cluster = held()
    turn_ready(cluster, "n1")
    assert next_release(cluster) == (("n1",), 3)
    cluster.change(Node, "n1", taints=())
    turn_ready(cluster, "n2")
    assert intents(cluster.plan(after=2), HoldNodes) == []
    for one in cluster.snapshot.unbound_pods():
        cluster.change(Pod, one.key, node="n1" * (one.nominated_node == "n1"), nominated_node="")
    made = cluster.plan(after=1)
    assert intents(made, HoldNodes) == []
    write_nominations(cluster, made)
    assert next_release(cluster, after=1) == (("n2",), 0)


def test_a_nomination_that_never_shows_delays_the_nodes_by_the_longest_hold():
    cluster = held()
    cluster.change(Pod, "default/big-0", nominated_node="")
    turn_ready(cluster, *BOTH)
    assert next_release(cluster) == (BOTH, 15)


def test_a_node_that_does_not_turn_ready_is_released_after_a_minute_and_not_held_again():
    cluster = held()
    assert next_release(cluster) == (BOTH, 55)
    for name in BOTH:
        cluster.change(Node, name, taints=(NOT_READY,))
    assert intents(cluster.plan(after=5), HoldNodes) == []


def test_nodes_that_turn_ready_at_the_end_of_that_minute_still_wait_for_their_nominations():
    cluster = held()
    cluster.change(Pod, "default/big-0", nominated_node="")
    turn_ready(cluster, *BOTH)
    assert next_release(cluster, after=60) == (BOTH, 15)


def test_a_release_that_does_not_show_is_asked_for_again():
    cluster = held()
    turn_ready(cluster, *BOTH)
    next_release(cluster)
    assert next_release(cluster, after=0) == (BOTH, 1)


def test_a_lost_memory_keeps_no_node_closed():
    cluster = held()
    turn_ready(cluster, *BOTH)
    cluster.memory = Memory()
    assert next_release(cluster) == (BOTH, 0)


@pytest.mark.parametrize("flags", [{"max_node_hold": 0}, {"nominate_pods": False}])
def test_turned_off_it_holds_none_and_releases_any_that_it_finds(flags):
    assert intents(registered(*TIGHT, **flags).plan(), HoldNodes) == []
    left = node("n1", pool="in-no-group", ready=False, taints=(HOLD,), created_at=NOW)
    assert next_release(Cluster(group(), left, **flags)) == (("n1",), 0)


@pytest.mark.parametrize("burst", [pods("web", 8), [pod("big", cpu=3), pod("small")]])
def test_pods_that_cannot_take_each_others_room_are_not_kept_waiting(burst):
    assert intents(registered(burst).plan(), HoldNodes) == []


@pytest.mark.parametrize(("key", "holds"), [(NOT_READY.key, False), ("", True), ("other", True)])
def test_no_hold_shuts_out_a_daemon_that_the_node_may_need_to_turn_ready(key, holds):
    tolerations = (Toleration(key, "Exists", "", ""),)
    agent = DaemonSet("default/network", pod("network", cpu=0, tolerations=tolerations)[0])
    assert bool(intents(registered(agent, *TIGHT).plan(), HoldNodes)) == holds


def daemon(*tolerations):
    return DaemonSet("default/agent", pod("agent", cpu=0, tolerations=tolerations)[0])


def test_no_hold_shuts_out_a_daemon_that_lifts_a_no_execute_taint():
    waiting = Taint("ebs.csi.aws.com/agent-not-ready", "NoExecute")
    driver = daemon(Toleration(waiting.key, "Exists", "", "NoExecute"))
    assert intents(registered(driver, *TIGHT, taints=(NOT_READY, waiting)).plan(), HoldNodes) == []


@pytest.mark.parametrize("key", ["not-ready", "unreachable"])
def test_the_tolerations_that_every_daemon_is_given_prevent_no_hold(key):
    taint = Taint(f"node.kubernetes.io/{key}", "NoExecute")
    logs = daemon(Toleration(taint.key, "Exists", "", "NoExecute"))
    made = registered(logs, *TIGHT, taints=(NOT_READY, taint)).plan()
    assert intents(made, HoldNodes) == [HoldNodes(hold=BOTH)]


@pytest.mark.parametrize(("key", "holds"), [("nvidia.com/gpu", False), ("", True)])
def test_no_hold_shuts_out_the_device_plugin_that_a_node_waits_for(key, holds):
    cluster = registered(daemon(Toleration(key, "Exists", "", "")), *TIGHT)
    for name in BOTH:
        labels = cluster.snapshot.records[Node][name].labels
        cluster.change(Node, name, labels=labels | {"k8s.amazonaws.com/accelerator": "t4"})
    assert bool(intents(cluster.plan(), HoldNodes)) == holds


def test_a_restart_with_scaling_off_opens_the_nodes_and_asks_again_until_that_shows():
    cluster = held()
    cluster.policy = replace(cluster.policy, up=replace(cluster.policy.up, scaling=False))
    assert cluster.plan(after=1).intents == (HoldNodes(release=BOTH),)
    assert next_release(cluster, after=0) == (BOTH, 1)
    for name in BOTH:
        cluster.change(Node, name, taints=(NOT_READY,))
    made = cluster.plan(after=1)
    assert (made.intents, made.wake_at) == ((), None)


def test_a_pause_of_everything_keeps_no_node_closed():
    cluster = held()
    cluster.put(Config(PAUSES_CONFIG, {"all": '{"version": 1}'}))
    turn_ready(cluster, *BOTH)
    assert next_release(cluster) == (BOTH, 0)


def test_a_lost_lease_opens_the_nodes():
    cluster = held()
    cluster.put(ScalingLease("another autoscaler is running"))
    assert next_release(cluster) == (BOTH, 0)
