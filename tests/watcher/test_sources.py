import threading

import msgspec
import pytest
from structlog.testing import capture_logs

from nodeherd.kube.api import KubeApi
from nodeherd.kube.convert import Converter
from nodeherd.kube.kinds import KINDS
from nodeherd.model.errors import Forbidden, Unavailable
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.records import Listed, Records
from nodeherd.model.workloads import Controller
from nodeherd_watcher.list_watch import ListWatch
from nodeherd_watcher.mirror import Mirror
from nodeherd_watcher.sources import KindSink
from tests.support.records import records_of
from tests.support.waiting import wait_for

NEVER = threading.Event()


@pytest.fixture(autouse=True)
def short_watches(monkeypatch):
    monkeypatch.setattr("nodeherd_watcher.list_watch.WATCH_SECONDS", 1)


def sink_of(kind, mirror):
    return KindSink(KINDS[kind], mirror, Converter(lenient=True))


def raw(name, **body):
    return msgspec.Raw(msgspec.json.encode({"metadata": {"name": name, "namespace": "a"}} | body))


def test_after_410_a_paged_relist_publishes_only_differences(space, control_plane, monkeypatch):
    monkeypatch.setattr("nodeherd.kube.api.PAGE_SIZE", 2)
    keys = [space.pod(f"p{index}") for index in range(5)]
    mirror = Mirror(Records())
    source = ListWatch(space.api, space.pods, {}, sink_of("Pod", mirror))
    source.step(NEVER)
    mirror.take()
    assert sorted(mirror.published[Pod]) == keys

    space.delete(f"{space.pods}/p0")
    added = space.pod("added")
    control_plane.restart_api_server()  # which forgets the versions from before
    with capture_logs() as logs:
        source.step(NEVER)
    assert "too old resource version" in logs[0]["cause"]
    assert not source.alive

    source.step(NEVER)
    batch = mirror.take()
    assert ([put.key for put in batch.puts], batch.deletes) == ([added], [("Pod", keys[0])])
    assert source.alive


def test_a_kind_is_absent_until_its_api_appears(space):
    group = f"{space.name}.example.com"
    mirror = Mirror(Records())
    path = f"/apis/{group}/v1/things"
    source = ListWatch(space.api, path, {}, sink_of("Node", mirror), optional=True)
    source.step(NEVER)
    assert source.listed.is_set()
    assert source.alive
    assert mirror.take().is_empty

    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": group,
        "scope": "Cluster",
        "names": {"plural": "things", "kind": "Thing"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    space.create(definitions, f"things.{group}", spec=spec)
    wait_for(lambda: source.step(NEVER) or mirror.wait(0), "the new API")
    assert mirror.take().puts == [Listed("Node")]


def test_a_404_for_a_core_kind_is_a_failure_and_removes_nothing(space):
    mirror = Mirror(records_of(Node("n1")))
    source = ListWatch(space.api, "/api/v0/nodes", {}, sink_of("Node", mirror))
    source.step(NEVER)
    with pytest.raises(Unavailable):
        source.step(NEVER)
    assert not source.listed.is_set()
    assert mirror.take().is_empty


def lister(space, control_plane):
    """An account that may list the space's pods, and not watch them."""
    rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{space.name}"
    space.create(f"/api/v1/namespaces/{space.name}/serviceaccounts", "lister")
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    space.create(f"{rbac}/roles", "lister", rules=rules)
    space.create(
        f"{rbac}/rolebindings",
        "lister",
        roleRef={"kind": "Role", "name": "lister"},
        subjects=[{"kind": "ServiceAccount", "name": "lister", "namespace": space.name}],
    )
    return KubeApi(str(control_plane.kubeconfig_for(space.name, "lister")))


def test_an_optional_kind_is_done_without_until_we_may_list_and_watch_it(space, control_plane):
    api, key, mirror = lister(space, control_plane), space.pod("p"), Mirror(Records())
    source = ListWatch(api, space.pods, {}, sink_of("Pod", mirror), without_it="pods are unknown")
    with capture_logs() as logs:
        for _ in range(3):
            source.step(NEVER)
    assert [entry["event"] for entry in logs] == ["may not read a kind, so pods are unknown"]
    assert source.listed.is_set()
    assert source.alive
    assert mirror.take().is_empty

    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{space.name}/roles/lister"
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]
    space.api.patch(role, {"rules": rules})
    wait_for(lambda: source.step(NEVER) or mirror.wait(0), "the role to apply")
    mirror.take()
    assert (list(mirror.published[Pod]), list(mirror.published[Listed])) == ([key], ["Pod"])


def test_leave_to_list_but_not_to_watch_keeps_failing(space, control_plane):
    api = lister(space, control_plane)
    source = ListWatch(api, space.pods, {}, sink_of("Pod", Mirror(Records())))

    def refused_to_watch():
        try:
            source.step(NEVER)
        except Forbidden as error:
            return "cannot watch" in str(error)

    wait_for(refused_to_watch, "the role to apply")
    assert refused_to_watch()
    assert not source.alive


def test_a_list_that_breaks_off_removes_nothing():
    mirror = Mirror(records_of(Node("n1"), Node("n2")))

    def objects():
        yield raw("n1")
        raise Forbidden("no more")

    with pytest.raises(Forbidden):
        sink_of("Node", mirror).replace(objects())
    assert mirror.take().is_empty


def test_an_odd_object_keeps_its_record_and_kinds_that_share_a_table_keep_theirs():
    kept = [Controller("ReplicaSet/a/odd", 3), Controller("Job/a/other")]
    mirror = Mirror(records_of(kept, Controller("ReplicaSet/a/gone")))
    sink, odd = sink_of("ReplicaSet", mirror), raw("odd", spec={"replicas": "many"})

    sink.replace([odd, raw("fine", spec={"replicas": 2})])
    mirror.take()
    assert list(mirror.published[Controller].values()) == [
        *kept,
        Controller("ReplicaSet/a/fine", 2),
    ]

    sink.update(odd, deleted=True)
    assert mirror.take().deletes == [("Controller", "ReplicaSet/a/odd")]


def test_an_odd_node_still_accounts_for_its_machine_and_takes_no_pods():
    mirror = Mirror(Records())
    odd = raw("n1", spec={"providerID": "aws:///a/i-1"}, status={"capacity": {"cpu": "lots"}})
    sink_of("Node", mirror).update(odd, deleted=False)
    [node] = mirror.take().puts
    assert (node.key, node.provider_id, node.cordoned) == ("n1", "aws:///a/i-1", True)
    assert node.annotations == {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
