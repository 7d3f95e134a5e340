"""Which pods --surge-lone-replicas moves by a restart, and what their drains wait for."""

import msgspec
import pytest
from msgspec.structs import replace

from nodeherd.kube.convert import Admission
from nodeherd.kube.convert.deployments import DeploymentObject
from nodeherd.kube.convert.objects import decode
from nodeherd.model.actions import RESTART_REFUSED, Outcome
from nodeherd.model.deployments import Deployment
from nodeherd.model.keys import RESTART_MARKER, SURGE, ZONE
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pods import Owner, PodTerm, Shape
from nodeherd.model.retirement import Cause
from nodeherd.model.selectors import Requirement
from nodeherd.model.storage import Claim, Volume
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import disrupt, pdb, preview, removed, retiring, verdict

WEB = (Requirement("app", "In", ("web",)),)
TOKEN = f"a@{NOW - 10:.0f}"
ON = {"surge_lone_replicas": True}
OTHER = [group(), node("z"), pod("anchor", cpu=2.5, on="z")]


def deployment(claims=(), **fields):
    return Deployment("default/web", Shape(claims=claims), WEB, **fields)


def replica(name="web-1", on="a", revision="old", **fields):
    owner = Owner("ReplicaSet", f"web-{revision}")
    return pod(name, on=on, labels={"app": "web"}, owner=owner, **fields)


def test_a_lone_replicas_budget_no_longer_keeps_its_node():
    cluster = OTHER, node("a"), replica(), deployment(), pdb("web", 0)
    assert verdict(preview(*cluster), "a").reason is NodeReason.NOT_ENOUGH_PDB
    assert "successor of pod default/web-1" in verdict(preview(*cluster, **ON), "a").message
    assert removed(preview(*cluster, **ON)) == ["a"]


def on_a_claim(mode):
    storage = [Claim("default/data", "disk", access_modes=(mode,)), Volume("disk")]
    return [deployment(("data",)), replica(claims=("data",)), storage]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([deployment(paused=True), replica()], "is paused"),
        ([deployment(rolling=True), replica()], "middle of a rollout"),
        ([deployment(opted_out=True), replica()], f"{SURGE}=false"),
        ([deployment(max_unavailable=1), replica()], "maxUnavailable"),
        (on_a_claim("ReadWriteOnce"), "the claim data"),
    ],
)
def test_the_verdict_says_why_a_successor_cannot_start_first(parts, cause):
    kept = verdict(preview(OTHER, node("a"), parts, pdb("web", 0), **ON), "a")
    assert kept.reason is NodeReason.NOT_ENOUGH_PDB
    assert cause in kept.message
    unguarded = preview(OTHER, node("a"), parts, **ON)
    assert removed(unguarded) == ["a"]
    assert cause in verdict(unguarded, "a").message


@pytest.mark.parametrize(("zones", "surges"), [(("a",), False), (("a", "b"), True)])
def test_one_pod_in_a_zone_needs_a_second_zone_in_which_it_can_run(zones, surges):
    rules = {
        "anti_affinity": (PodTerm(ZONE, WEB, ("default",)),),
        "node_selector": {"pool": "general"},
    }
    nodes = (
        [node(name, labels={ZONE: "a"}) for name in "az"],
        node("x", "other", labels={ZONE: "c"}),
    )
    made = preview(group(zones=zones), *nodes, OTHER[2], deployment(), replica(**rules), **ON)
    assert ("anti-affinity" not in verdict(made, "a").message) == surges


def test_a_shared_volume_is_no_obstacle():
    made = preview(OTHER, node("a"), on_a_claim("ReadWriteMany"), pdb("web", 0), **ON)
    assert removed(made) == ["a"]


def test_a_replica_on_a_node_that_stays_leaves_it_to_the_budget():
    pods = replica(), replica("web-2", "z", cpu=0.1)
    assert removed(preview(OTHER, node("a"), *pods, deployment(), pdb("web", 0), **ON)) == []


def approvals(*parts, leaving="a", cause=Cause.UNDERUSED, **ledger):
    nodes, actions = zip(*(retiring(name, cause) for name in leaving), strict=True)
    ledger = {"actions": actions} | ledger
    return disrupt(OTHER, list(nodes), *parts, ledger=ledger, **ON).approvals


@pytest.mark.parametrize("cause", [Cause.UNDERUSED, Cause.CYCLED])
def test_a_drain_restarts_the_deployment_in_place_of_evicting(cause):
    found = approvals(deployment(), replica(), pod("x", cpu=0.1, on="a"), cause=cause)["a"]
    assert (found.restarts, found.approved) == (("default/web",), ("uid-x",))


def test_of_two_drains_one_restarts_and_neither_evicts():
    pods = replica(cpu=0.5), replica("web-2", "b", cpu=0.5)
    for state in (deployment(), deployment(rolling=True, restarted_for=TOKEN)):
        found = approvals(state, *pods, leaving="ab")
        assert [(one.restarts, one.approved) for one in found.values()] == [
            (("default/web",), ()),
            ((), ()),
        ]


def test_the_restart_waits_for_a_job_of_any_replica():
    pods = replica(cpu=0.5), replica("web-2", "b", cpu=0.5)
    jobs = {"default/web-2": NOW - 60}
    found = approvals(deployment(), *pods, leaving="ab", jobs_started_at=jobs)
    assert [(one.restarts, one.approved) for one in found.values()] == [((), ())] * 2


def test_room_is_not_counted_twice_once_the_successor_has_taken_it():
    successor = replica("web-2", "z", "new", annotations={RESTART_MARKER: TOKEN}, ready=False)
    rolling = deployment(rolling=True, restarted_for=TOKEN)
    found = approvals(rolling, replica(), successor)["a"]
    assert (found.abort_reason, found.approved) == ("", ())
    stalled = approvals(replace(rolling, stalled=True), replica(), successor)["a"]
    assert "progress deadline" in stalled.abort_reason


def test_room_stays_planned_for_successors_that_are_yet_to_be_made():
    old = [replica(f"web-{n}") for n in range(3)]
    new = replica("web-9", "z", "new", annotations={RESTART_MARKER: TOKEN})
    leaving, action = retiring("a")
    rolling = deployment(replicas=3, rolling=True, updated=1, restarted_for=TOKEN)
    made = disrupt(
        OTHER, leaving, node("y"), old, new, rolling, ledger={"actions": (action,)}, **ON
    )
    assert verdict(made, "a").moves == {"default/web-1": "y", "default/web-2": "y"}


@pytest.mark.parametrize(("ready", "approved"), [(False, ()), (True, ("uid-web-1",))])
def test_the_last_ready_replica_waits_for_another(ready, approved):
    other = replica("web-2", "z", cpu=0.1, ready=ready)
    assert approvals(deployment(replicas=2), replica(), other)["a"].approved == approved


def test_a_refused_restart_falls_back_on_eviction():
    _, action = retiring("earlier")
    stages = {RESTART_REFUSED + "default/web": NOW}
    ended = replace(action, stages=stages, outcome=Outcome.DONE, ended_at=NOW)
    found = approvals(deployment(), replica(), ended=(ended,))["a"]
    assert (found.restarts, found.approved) == ((), ("uid-web-1",))


def read(spec, status=None, **metadata):
    manifest = {"metadata": {"name": "web", **metadata}, "spec": spec, "status": status}
    return decode(msgspec.json.encode(manifest), DeploymentObject).record(Admission())


@pytest.mark.parametrize(
    ("replicas", "strategy", "unavailable"),
    [
        (1, {}, 0),
        (3, {}, 0),
        (4, {}, 1),
        (1, {"type": "Recreate"}, 1),
        (1, {"rollingUpdate": {"maxUnavailable": 1}}, 1),
        (9, {"rollingUpdate": {"maxUnavailable": 0}}, 0),
        (1, {"rollingUpdate": {"maxUnavailable": "50%", "maxSurge": 0}}, 1),
    ],
)
def test_max_unavailable_is_resolved_as_the_controller_does(replicas, strategy, unavailable):
    assert read({"replicas": replicas, "strategy": strategy}).max_unavailable == unavailable


@pytest.mark.parametrize(
    ("observed", "replicas", "updated", "rolling"),
    [(2, 1, 1, False), (1, 1, 1, True), (2, 2, 1, True), (2, 0, 0, True)],
)
def test_a_rollout_lasts_until_only_new_pods_are_left(observed, replicas, updated, rolling):
    status = {"observedGeneration": observed, "replicas": replicas, "updatedReplicas": updated}
    assert read({}, status, generation=2).rolling == rolling
