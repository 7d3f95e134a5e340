"""The model's scheduler and ReplicaSets do as Kubernetes's own do."""

from random import Random

import numpy as np
from msgspec.structs import replace

from nodeherd.kube.convert import Converter
from nodeherd.model.keys import CANDIDATE_TAINT, DELETION_COST, HOLD_TAINT, ZONE
from nodeherd.model.pods import Pod
from nodeherd.model.selectors import Taint
from nodeherd_lab.control_plane import ControlPlane
from nodeherd_lab.workloads import PODS, create_workload, pod_template
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_simulator.cluster import ModelCluster
from nodeherd_simulator.controllers import deletion_order
from nodeherd_simulator.scores import Scorer
from tests.support import manifests
from tests.support.records import NOW, flatten, node, pod
from tests.support.waiting import wait_for

HELD = (Taint(HOLD_TAINT, "NoSchedule"),)


def waiting(name, **fields):
    return pod(name, unschedulable=None, **fields)


def after(*parts, cluster=None):
    cluster = cluster or ModelCluster(lambda: NOW)
    for record in flatten(parts):
        cluster.put(record)
    cluster.advance()
    return cluster


def places(cluster):
    return {one.name: one.node for one in cluster.pods.values()}


def test_the_real_scheduler_picks_a_node_that_we_score_highest(tmp_path):
    dice, model, converter = Random(0), ModelCluster(lambda: NOW), Converter()

    def create(path, kind, made):
        records = converter.convert(kind, api.request("POST", path, made)).records
        after(*records[:-1], cluster=model)
        return records[-1]

    with ControlPlane(tmp_path, controllers=False) as plane:
        api, sizes = plane.api, {"a": ("250m", "2Gi"), "b": ("1", "512Mi"), "c": ("500m", "1Gi")}
        for app in sizes:
            create_workload(api, "replicasets", app, 0, pod_template(app))
        for number in range(7):
            made = manifests.node(
                f"n{number}", dice.choice(("4", "8", "16")), {ZONE: "xxy"[number % 3]}
            )
            api.request("POST", "/api/v1/nodes", made)
            taints = [{"key": CANDIDATE_TAINT, "effect": "PreferNoSchedule"}] * (number == 0)
            # This also lifts the taint that the API server gives every new node.
            raw = api.patch(f"/api/v1/nodes/n{number}", {"spec": {"taints": taints}})
            after(*converter.convert("Node", raw).records, cluster=model)
        for number in range(7):
            # The scheduler has seen a node once it has bound a pod to it.
            made = manifests.pod(
                f"probe-{number}", "100m", nodeSelector={"kubernetes.io/hostname": f"n{number}"}
            )
            made["spec"]["containers"][0]["resources"]["requests"]["memory"] = "1Mi"
            model.put(replace(create(PODS, "Pod", made), node=bound(api, f"probe-{number}")))

        choices = []
        for number in range(45):
            app = dice.choice(list(sizes))
            made = manifests.pod(f"{app}-{number}", **pod_template(app, *sizes[app])["spec"])
            new = create(PODS, "Pod", made)
            rows = np.flatnonzero(Simulation(model.snapshot).accepts(model.snapshot.shape_of(new)))
            scores = Scorer(model.snapshot).score(new, rows)
            best = [model.snapshot.node_names()[row] for row in rows[scores == scores.max()]]
            chosen = bound(api, new.name)
            assert chosen in best, (number, scores)
            model.put(replace(new, node=chosen))
            choices.append(len(best))
    assert choices.count(1) > 30


def bound(api, name):
    return wait_for(lambda: api.get(f"{PODS}/{name}")["spec"].get("nodeName"), f"{name}'s node")


def test_replicas_are_spread_within_one_pass_and_avoid_soft_taints():
    unwanted = node("n0", taints=(Taint(CANDIDATE_TAINT, "PreferNoSchedule"),))
    pods = [waiting(f"web-{n}", labels={"app": "web"}) for n in range(4)]
    cluster = after(unwanted, node("n1"), node("n2"), pods)
    assert sorted(places(cluster).values()) == ["n1", "n1", "n2", "n2"]


def test_a_nominated_node_is_taken_though_another_scores_higher():
    cluster = after(node("n1"), node("n2"), pod("old-1", 3, on="n1"))
    assert places(after(waiting("web-1", nominated_node="n1"), cluster=cluster))["web-1"] == "n1"


def test_a_nomination_reserves_room_against_all_but_a_higher_priority():
    nominee = waiting("big-1", cpu=4, nominated_node="n1", created_at=NOW)
    assert places(after(node("n1"), waiting("old-1"), nominee)) == {"old-1": "", "big-1": "n1"}
    urgent = waiting("old-1", priority=1)
    assert places(after(node("n1"), urgent, nominee)) == {"old-1": "n1", "big-1": ""}


def test_a_nomination_lasts_until_its_pod_is_tried_in_vain():
    cluster = after(node("n1", taints=HELD), node("n2", 1, taints=HELD), waiting("big-1", cpu=4))
    cluster.put(replace(cluster.pods["default/big-1"], nominated_node="n1"))
    assert after(waiting("other-1"), cluster=cluster).pods["default/big-1"].nominated_node == "n1"
    assert after(node("n2", 1), cluster=cluster).pods["default/big-1"].nominated_node == ""


def test_the_order_in_which_a_replica_set_drops_pods():
    def replica(name, on, age, **fields):
        return pod(name, on=on, started_at=NOW - age, **fields)[1]

    in_order = [
        replica("pending", "", 0),
        replica("unready", "n1", 9000, ready=False),
        replica("cheap", "n2", 9000, annotations={DELETION_COST: "-1"}),
        replica("crowded-young", "n3", 10),
        # Within a power of two, the UID decides and the age does not.
        replica("crowded-a", "n3", 1000),
        replica("crowded-b", "n3", 900),
        replica("alone", "n4", 1),
    ]
    shuffled = Random(0).sample(in_order, len(in_order))
    assert deletion_order(shuffled, NOW) == in_order


def test_pods_go_with_their_node():
    cluster = after(node("n1"), pod("web-1", on="n1"))
    cluster.delete_node(cluster.nodes["n1"])
    assert after(cluster=cluster).records[Pod] == {}
