import pytest

from nodeherd_lab.gce.project import PROJECT, PROJECT_NUMBER
from nodeherd_lab.workloads import deploy, ready_pods, scale
from tests.support.records import group
from tests.support.waiting import wait_for


def test_a_burst_outlives_a_stock_out_and_its_nodes_go_when_it_ends(start_lab, start_services):
    lab = start_lab([group("cheap", price=0.1), group("dear", price=0.3)], cloud="gce")
    assert not any(" " in value for value in lab.env.values())
    lab.datacenter.run_out_of_capacity("cheap", after=1)
    start_services(lab, ["all"], scale_down_delay_after_failure="0s")
    deploy(lab.api, "web", 12, cpu="1")

    wait_for(lambda: len(ready_pods(lab.api, "web")) == 12, "12 pods to run")
    wait_for(lambda: lab.gce.desired("cheap") == 1, "the failed launches to be cancelled")
    assert (lab.gce.desired("dear"), lab.gce.terminations) == (2, [])

    scale(lab.api, "web", 0)
    wait_for(lambda: not lab.api.get("/api/v1/nodes")["items"], "the nodes to go")
    assert [each.chosen_by for each in lab.gce.terminations] == ["caller"] * 3
    assert lab.gce.desired("cheap") == lab.gce.desired("dear") == 0


@pytest.mark.soak
def test_a_spot_node_is_recreated_or_else_replaced_in_a_project_named_by_number(
    start_lab, start_services
):
    spot = group("spot", price=0.1, spot=True, target_size=1, max_size=1)
    lab = start_lab([spot, group("steady", price=0.3)], cloud="gce")
    lab.env["NODEHERD_NODES"] = lab.env["NODEHERD_NODES"].replace(PROJECT, PROJECT_NUMBER)
    deploy(lab.api, "web", 2, cpu="1")
    wait_for(lambda: len(ready_pods(lab.api, "web")) == 2, "the pods to run")
    services = start_services(lab, ["all"])
    wait_for(services.fresh_at, "the watcher")

    def preempt():
        (machine,) = lab.gce.machines("spot")
        notice = {"metadata": {"annotations": {"lab.nodeherd/interrupt": "0s"}}}
        lab.api.patch(f"/api/v1/nodes/{machine.name}", notice)
        wait_for(lambda: machine not in lab.gce.machines(), "the machine to end")
        return machine

    def serves(group_name):
        return sum(len(machine.pods) for machine in lab.gce.machines(group_name)) == 2

    old = preempt()
    wait_for(lambda: [m.name for m in lab.gce.machines("spot")] == [old.name], "the same name")
    wait_for(lambda: serves("spot") or serves("steady"), "the pods to run again")
    wait_for(lambda: serves("spot") and not lab.gce.desired("steady"), "one node")

    lab.datacenter.run_out_of_capacity("spot")
    preempt()
    wait_for(lambda: serves("steady"), "the pods to fall back")
    wait_for(lambda: lab.gce.desired("spot") == 0, "the failed instance to be cancelled")
    assert lab.gce.desired("steady") == 1
    assert [each for each in lab.gce.terminations if each.pods and each.chosen_by == "caller"] == []
