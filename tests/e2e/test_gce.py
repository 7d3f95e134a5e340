from nodeherd_lab.workloads import deploy, ready_pods, scale
from tests.support.records import group
from tests.support.waiting import wait_for


def test_a_burst_outlives_a_stock_out_and_its_nodes_go_when_it_ends(start_lab, start_herd):
    lab = start_lab([group("cheap", price=0.1), group("dear", price=0.3)], cloud="gce")
    assert not any(" " in value for value in lab.env.values())
    lab.datacenter.run_out_of_capacity("cheap", after=1)
    start_herd(lab, ["all"], scale_down_delay_after_failure="0s")
    deploy(lab.api, "web", 12, cpu="1")

    wait_for(lambda: len(ready_pods(lab.api, "web")) == 12, "12 pods to run")
    wait_for(lambda: lab.gce.desired("cheap") == 1, "the failed launches to be cancelled")
    assert (lab.gce.desired("dear"), lab.gce.terminations) == (2, [])

    scale(lab.api, "web", 0)
    wait_for(lambda: not lab.api.get("/api/v1/nodes")["items"], "the nodes to go")
    assert [each.chosen_by for each in lab.gce.terminations] == ["caller"] * 3
    assert lab.gce.desired("cheap") == lab.gce.desired("dear") == 0
