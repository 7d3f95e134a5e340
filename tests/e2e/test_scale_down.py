import time

from nodeherd.model.keys import AUTOSCALER, RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.retirement import Retire
from nodeherd_lab.workloads import deploy, events, is_ready, pods_of, ready_pods
from tests.support.lab_clients import create_budget, create_pod, nodes_of
from tests.support.records import group
from tests.support.waiting import wait_for


def is_marked(node):
    taints = [taint["key"] for taint in node["spec"].get("taints", ())]
    return RETIRING_TAINT in taints or RETIREMENT_MARK in node["metadata"].get("annotations", {})


def test_ten_light_nodes_shrink_to_three(start_lab, start_services):
    lab = start_lab([group("general", cpu=4, target_size=10)])
    create_budget(lab.api, "web", maxUnavailable=2)
    deploy(lab.api, "web", 10, cpu="900m")
    wait_for(lambda: len(ready_pods(lab.api, "web")) == 10, "the pods")
    assert len({pod["spec"]["nodeName"] for pod in pods_of(lab.api, "web")}) == 10
    start_services(lab, max_drain_parallelism=3)

    def has_shrunk():
        serving = [
            p for p in ready_pods(lab.api, "web") if "deletionTimestamp" not in p["metadata"]
        ]
        assert len(serving) >= 8
        return len(serving) == 10 and len(nodes_of(lab.api)) == 3

    wait_for(has_shrunk, "three nodes", timeout=200)
    assert lab.aws.desired("general") == 3
    assert len(lab.datacenter.machines(terminated=True)) == 10
    assert {(ending.chosen_by, ending.pods) for ending in lab.aws.terminations} == {("caller", ())}
    told = [event["involvedObject"]["kind"] for event in events(lab.api, "ScaleDown")]
    assert told.count("Node") == 7
    assert told.count("Pod") >= 7


def test_what_changes_after_the_decision_leaves_each_node_as_it_was(start_lab, start_services):
    lab = start_lab([group("general", cpu=4, target_size=4)])
    empty, cordoned, plain, spare = sorted(nodes_of(lab.api))
    lab.api.patch(f"/api/v1/nodes/{cordoned}", {"spec": {"unschedulable": True}})
    evictable = {AUTOSCALER + "safe-to-evict": "true"}
    for node in (cordoned, plain):
        create_pod(lab.api, f"on-{node}", nodeName=node, annotations=evictable)
    create_pod(lab.api, "anchor", nodeName=spare)
    wait_for(lambda: all(ready_pods(lab.api, f"on-{n}") for n in (cordoned, plain)), "the pods")

    # With no actuator, the decisions wait in the ledger.
    services = start_services(
        lab,
        ["watcher", "planner --scope=disrupt"],
        max_drain_parallelism=2,
        max_bulk_soft_taint_count=0,
        max_pod_eviction_time="2s",
    )
    wait_for(lambda: len(services.open_actions(Retire)) == 3, "three decisions to retire")
    create_pod(lab.api, "late", nodeName=empty, annotations={AUTOSCALER + "safe-to-evict": "false"})
    for node in (cordoned, plain):
        create_budget(lab.api, f"on-{node}", minAvailable=1)
    services.start("actuator")

    wait_for(lambda: len(events(lab.api, "ScaleDownFailed")) == 3, "all three to be undone")
    why = {e["involvedObject"]["name"]: e["message"] for e in events(lab.api, "ScaleDownFailed")}
    assert "default/late" in why[empty]
    assert f"default/on-{cordoned}" in why[cordoned]
    nodes = nodes_of(lab.api)
    assert not any(map(is_marked, nodes.values()))
    assert [name for name, node in nodes.items() if node["spec"].get("unschedulable")] == [cordoned]
    assert all(pods_of(lab.api, app) for app in ("late", f"on-{cordoned}", f"on-{plain}"))
    assert lab.aws.terminations == []


def test_nothing_goes_while_the_watcher_is_stopped_or_half_the_nodes_are_unready(
    start_lab, start_services
):
    lab = start_lab([group("general", target_size=8)])
    services = start_services(lab, ["watcher", "actuator"], max_mirror_age="3s")
    wait_for(
        lambda: len(services.logged("epoch")) and len(lab.aws.calls) > 4, "the watcher to publish"
    )
    services.running("watcher").stop()
    stopped_at = time.time()
    wait_for(lambda: time.time() > stopped_at + 3, "the mirror to go stale")
    services.start("planner --scope=disrupt")
    services.plan_for("disrupt", seconds=3)
    assert not services.logged("retire")

    sick = lab.datacenter.machines()[:4]
    for machine in sick:
        machine.healthy = False
    wait_for(lambda: ready_nodes(lab) == 4, "half the nodes to be unready")
    services.start("watcher")
    wait_for(lambda: services.fresh_at() > stopped_at + 3, "the mirror to be fresh")
    services.plan_for("disrupt", seconds=3)
    assert not services.logged("retire")
    assert lab.aws.terminations == []

    for machine in sick:
        machine.healthy = True
    wait_for(lambda: not lab.datacenter.machines(), "the empty nodes to go, once nothing is amiss")


def ready_nodes(lab):
    return sum(map(is_ready, nodes_of(lab.api).values()))
