import msgspec
import pytest

from nodeherd.kube.cluster import KubeCluster
from nodeherd.model.actions import Nomination
from nodeherd_lab.workloads import PODS, pod_template


@pytest.fixture
def create(control_plane, request):
    """Makes a pod that no scheduler touches, and gives its UID."""
    api = control_plane.api

    def make(name, **spec):
        pod = pod_template("app", schedulerName="none", **spec) | {"metadata": {"name": name}}
        made = msgspec.json.decode(api.request("POST", PODS, pod))
        now = {"gracePeriodSeconds": 0}
        request.addfinalizer(lambda: api.request("DELETE", f"{PODS}/{name}", now))
        return made["metadata"]["uid"]

    return make


def test_only_the_very_pod_is_nominated_and_only_while_it_has_no_node(control_plane, create):
    api = control_plane.api
    uids = {
        "free": create("free"),
        "taken": create("taken"),
        "bound": create("bound", nodeName="b"),
    }
    create("reborn")
    api.patch(f"{PODS}/taken/status", {"status": {"nominatedNodeName": "theirs"}})

    wanted = uids | {"reborn": "an-older-uid", "gone": "uid"}
    KubeCluster(api, "default").nominate(
        [Nomination(f"default/{name}", uid, "ours") for name, uid in wanted.items()]
    )

    statuses = {name: api.get(f"{PODS}/{name}")["status"] for name in [*uids, "reborn"]}
    nominated = {name: status.get("nominatedNodeName") for name, status in statuses.items()}
    assert nominated == {"free": "ours", "taken": "theirs", "bound": None, "reborn": None}
