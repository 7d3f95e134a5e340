"""One object that the real API server will not let us write affects only itself."""

import secrets
import time
from contextlib import suppress
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from nodeherd.kube.api import KubeApi
from nodeherd.kube.cluster import KubeCluster
from nodeherd.model.actions import (
    Action,
    HoldNodes,
    KubeEvent,
    Nominate,
    Nomination,
    Outcome,
    Report,
    SoftTaint,
)
from nodeherd.model.cycling_actions import Annotate, DeletionCost
from nodeherd.model.errors import NotFound, Refused, Unavailable
from nodeherd.model.keys import CANDIDATE_TAINT, DELETION_COST, HOLD_TAINT
from nodeherd.model.retirement import Cause, DrainRules, Retire
from nodeherd.model.selectors import Taint
from nodeherd_actuator.steps import STEPS
from nodeherd_actuator.steps.drain import drain
from nodeherd_actuator.work import Done, GiveUp, Work
from nodeherd_lab.workloads import pod_template
from tests.support.accounts import NAMESPACE, create_account
from tests.support.webhook import denying_webhook

# A webhook's default status, the usual one of policy engines, and that of a broken webhook.
STATUSES = [400, 403, 500]
RETIRE = Retire("old", "", "", "general", Cause.UNDERUSED, "", DrainRules(eviction_timeout=120))


@pytest.fixture(scope="module")
def webhook(control_plane, tmp_path_factory):
    with denying_webhook(control_plane.api, tmp_path_factory.mktemp("webhook")) as denials:
        yield denials


class Scene:
    def __init__(self, api, denials):
        self.api, self.denials = api, denials
        self.cluster = KubeCluster(api, "default")
        self.made, self.now = [], time.time()

    def create(self, path, document):
        made = msgspec.json.decode(self.api.request("POST", path, document))["metadata"]
        self.made.append(f"{path}/{made['name']}")
        return made["uid"]

    def pod(self, name, namespace="default", daemon=False, **spec):
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
        metadata = {"name": name, "ownerReferences": [owner | {"controller": True}] * daemon}
        pod = pod_template("app", schedulerName="none", **spec) | {"metadata": metadata}
        return self.create(f"/api/v1/namespaces/{namespace}/pods", pod)

    def nodes(self, count, *taints):
        names = tuple(f"new-{number:02}" for number in range(count))
        spec = {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]}
        for name in names:
            self.create("/api/v1/nodes", {"metadata": {"name": name}, "spec": spec})
        return names

    def tainted(self, key):
        return tuple(live.node.key for live in self.cluster.nodes() if live.node.has_taint(key))

    def namespace(self):
        name = f"shop-{secrets.token_hex(4)}"
        self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def terminate(self, namespace):
        """With no controller to finish that, it stays terminating."""
        self.api.request("DELETE", f"/api/v1/namespaces/{namespace}")
        probe = (f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": "probe"}})
        with suppress(Refused):
            while True:
                self.api.request("POST", *probe, query={"dryRun": "All"})

    def work(self, intent):
        lock = SimpleNamespace(action=Action(secrets.token_hex(4), intent, "", 0))
        lock.save = lambda action: setattr(lock, "action", action)
        lock.renew = lambda _now: None
        return Work(SimpleNamespace(cluster=self.cluster, clock=lambda: self.now), lock)

    def carry_out(self, intent):
        """As the runner would, without its waits."""
        work, result = self.work(intent), None
        while not isinstance(result, Done):
            try:
                result, failures = STEPS[type(intent)].advance(work, intent), 0
            except Unavailable:
                if (failures := work.action.failures + 1) == 9:
                    raise
            work.lock.save(replace(work.action, failures=failures))
        return result

    def left_on(self, node):
        return [pod.name for pod in self.cluster.pods_on(node) if pod.deleted_at is None]


@pytest.fixture
def scene(control_plane, webhook):
    scene = Scene(control_plane.api, webhook)
    before = dict(webhook)
    yield scene
    webhook.clear()
    webhook.update(before)
    for path in scene.made:
        with suppress(NotFound):
            scene.api.request("DELETE", path, {"gracePeriodSeconds": 0})


@pytest.mark.parametrize("status", STATUSES)
def test_a_denied_eviction_is_quoted_and_tried_again_while_other_pods_go(scene, status):
    for name in ("a-guarded", "b-free"):
        scene.pod(name, nodeName="old")
    scene.denials["a-guarded"] = status
    work = scene.work(RETIRE)
    waiting = drain(work, RETIRE, approved=None).message
    assert waiting.startswith("pod default/a-guarded cannot be evicted")
    assert waiting.endswith("denied the request: not today")
    assert scene.left_on("old") == ["a-guarded"]
    del scene.denials["a-guarded"]
    drain(work, RETIRE, approved=None)
    assert scene.left_on("old") == []


def test_an_eviction_in_a_terminating_namespace_is_tried_until_the_eviction_time_out(scene):
    namespace = scene.namespace()
    scene.pod("web", namespace, nodeName="old")
    scene.terminate(namespace)
    work = scene.work(RETIRE)
    for _ in range(2):
        assert "being terminated" in drain(work, RETIRE, approved=None).message
        scene.now += 119
    with pytest.raises(GiveUp, match="being terminated"):
        drain(work, RETIRE, approved=None)


def test_a_cycle_never_deletes_an_unready_pod_past_a_webhook(scene):
    scene.pod("guarded", nodeName="old")
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": "2001-01-01T00:00:00Z"}
    status = {"status": {"conditions": [unready]}}
    scene.api.patch("/api/v1/namespaces/default/pods/guarded/status", status)
    scene.denials["guarded"] = 403
    cycled = replace(RETIRE, cycle=SimpleNamespace(force_after=1.0))
    assert "not today" in drain(scene.work(cycled), cycled, approved=None).message
    assert scene.left_on("old") == ["guarded"]


@pytest.mark.parametrize("status", STATUSES)
def test_a_daemon_set_pod_that_cannot_be_evicted_keeps_no_node(scene, status):
    for name in ("a-guarded", "b-free"):
        scene.pod(name, daemon=True, nodeName="old")
    scene.denials["a-guarded"] = status
    work = scene.work(RETIRE)
    drain(work, RETIRE, approved=None)
    assert scene.left_on("old") == ["a-guarded"]
    scene.api.request("DELETE", "/api/v1/namespaces/default/pods/b-free", {"gracePeriodSeconds": 0})
    assert drain(work, RETIRE, approved=None) is None


def test_an_event_in_a_terminating_namespace_drops_only_itself(scene):
    going, staying = scene.namespace(), scene.namespace()
    scene.terminate(going)
    keys = [f"{going}/web", *(f"{staying}/web-{number}" for number in range(30))]
    notices = tuple(KubeEvent("Pod", key, "uid", "TriggeredScaleUp", "grew") for key in keys)
    assert scene.carry_out(Report(notices)).outcome is Outcome.DONE
    assert len(scene.api.items(f"/api/v1/namespaces/{staying}/events")) == 30


@pytest.mark.parametrize("status", [403, 500])
def test_a_denied_nomination_drops_only_itself(scene, status):
    names = [f"web-{number:02}" for number in range(27)]
    wanted = tuple(Nomination(f"default/{name}", scene.pod(name), "new") for name in names)
    scene.denials[names[0]] = status
    assert scene.carry_out(Nominate(wanted)).outcome is Outcome.DONE
    nominated = {"fieldSelector": "status.nominatedNodeName=new"}
    assert len(scene.api.items("/api/v1/pods", nominated)) == 26


def test_a_deletion_cost_is_written_and_removed_only_where_it_is_ours(scene):
    uids = {name: scene.pod(name) for name in ("renewed", "ours", "theirs", "taken-over")}
    pods = "/api/v1/namespaces/default/pods"

    def set_costs(cost):
        costs = tuple(DeletionCost(f"default/{name}", uid, cost) for name, uid in uids.items())
        scene.carry_out(Annotate(costs=(*costs, DeletionCost("default/gone", "uid", cost))))
        found = {name: scene.api.get(f"{pods}/{name}")["metadata"] for name in uids}
        return [one.get("annotations", {}).get(DELETION_COST) for one in found.values()]

    def set_by_hand(name):
        scene.api.patch(f"{pods}/{name}", {"metadata": {"annotations": {DELETION_COST: "7"}}})

    set_by_hand("theirs")
    assert set_costs("-5") == ["-5", "-5", "7", "-5"]
    set_by_hand("taken-over")
    uids["renewed"] = "that of an earlier pod"
    assert set_costs("-6") == ["-5", "-6", "7", "7"]
    assert set_costs(None) == ["-5", None, "7", "7"]


def test_without_the_right_to_nominate_it_stops_at_once_and_says_so(scene, control_plane):
    create_account(scene.api, "no-hints", [])
    api = KubeApi(str(control_plane.kubeconfig_for(NAMESPACE, "no-hints")))
    scene.cluster = KubeCluster(api, "default")
    intent = Nominate(tuple(Nomination(f"default/web-{n}", "uid", "new") for n in range(100)))
    result = STEPS[Nominate].advance(scene.work(intent), intent)
    assert (result.outcome, "pods/status" in result.message) == (Outcome.UNDONE, True)


@pytest.mark.parametrize("status", [400, 500])
def test_a_denied_soft_taint_drops_only_itself_and_fails_the_action(scene, status):
    names = scene.nodes(27)
    scene.denials[names[0]] = status
    with pytest.raises(Refused, match="not today"):
        scene.carry_out(SoftTaint(Taint(CANDIDATE_TAINT, "PreferNoSchedule"), names, ()))
    assert scene.tainted(CANDIDATE_TAINT) == names[1:]


def test_a_node_that_may_not_be_opened_stops_no_other_hold_or_release(scene):
    stuck, due = scene.nodes(2, HOLD_TAINT)
    scene.create("/api/v1/nodes", {"metadata": {"name": "starting"}})
    scene.denials[stuck] = 403
    with pytest.raises(Refused, match="not today"):
        scene.carry_out(HoldNodes(hold=("starting",), release=(stuck, due)))
    assert scene.tainted(HOLD_TAINT) == (stuck, "starting")
