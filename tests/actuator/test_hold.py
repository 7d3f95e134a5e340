"""Holding and releasing new nodes, on a real API server."""

from types import SimpleNamespace

import pytest

from nodeherd.kube.cluster import KubeCluster, NodeEdit
from nodeherd.model.actions import Action, HoldNodes
from nodeherd.model.errors import Conflict
from nodeherd.model.keys import HOLD_TAINT
from nodeherd_actuator.steps import hold

NODES = "/api/v1/nodes"


@pytest.fixture
def create(control_plane, request):
    def make(name, *taints, ready=False):
        node = {
            "metadata": {"name": name},
            "spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]},
            "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
        }
        control_plane.api.request("POST", NODES, node)
        request.addfinalizer(lambda: control_plane.api.request("DELETE", f"{NODES}/{name}"))

    return make


@pytest.fixture
def cluster(control_plane):
    return KubeCluster(control_plane.api, "default")


def taints(cluster):
    return {live.node.key: [one.key for one in live.node.taints] for live in cluster.nodes()}


def test_only_an_unready_node_is_held_and_other_taints_stay_however_often_it_runs(cluster, create):
    create("starting", "theirs")
    create("serving", ready=True)
    create("due", HOLD_TAINT, "theirs", ready=True)
    intent = HoldNodes(hold=("starting", "serving", "gone"), release=("due", "also-gone"))
    work = SimpleNamespace(
        world=SimpleNamespace(cluster=cluster), action=Action("a", intent, "", 0)
    )
    for _ in range(2):
        hold.advance(work, intent)
        assert taints(cluster) == {
            "starting": ["theirs", HOLD_TAINT],
            "serving": [],
            "due": ["theirs"],
        }


def test_a_node_that_changed_keeps_no_other_closed(cluster, create):
    names = [f"new-{number:02}" for number in range(40)]
    for name in names:
        create(name, HOLD_TAINT)
    nodes = list(cluster.nodes())
    cluster.edit_node(nodes[0], NodeEdit(labels={"changed": "yes"}))
    with pytest.raises(Conflict):
        cluster.edit_nodes(nodes, NodeEdit(untaint=HOLD_TAINT))
    assert [name for name, keys in taints(cluster).items() if keys] == names[:1]
