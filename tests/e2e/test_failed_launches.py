import pytest

from nodeherd_lab.faults import ALWAYS
from nodeherd_lab.workloads import deploy, ready_pods
from tests.support.records import group
from tests.support.waiting import wait_for


@pytest.mark.parametrize("may_protect", [True, pytest.param(False, marks=pytest.mark.soak)])
def test_a_group_out_of_capacity_gives_way_and_costs_no_pod(start_lab, start_services, may_protect):
    lab = start_lab([group("cheap", price=0.2, target_size=2), group("dear", price=0.3)], 4)
    deploy(lab.api, "busy", 8, cpu="1")
    wait_for(lambda: len(ready_pods(lab.api, "busy")) == 8, "the first pods")
    lab.datacenter.run_out_of_capacity("cheap")
    if not may_protect:
        lab.aws.faults.fail("SetInstanceProtection", "AccessDenied", "No.", 403, times=ALWAYS)

    def land_launches_during_the_cancellation(call):
        asked = call.params
        if asked["AutoScalingGroupName"] == "cheap" and asked["DesiredCapacity"] == 2:
            lab.datacenter.restore_capacity("cheap")
            lab.aws.advance()

    lab.aws.faults.before("SetDesiredCapacity", land_launches_during_the_cancellation)
    # No poll comes by the clock, so the one that follows our write must be enough.
    services = start_services(lab, scale_down_enabled=False, scan_interval="1h")
    deploy(lab.api, "web", 8, cpu="1")

    wait_for(lambda: len(ready_pods(lab.api, "web")) == 8, "the pods to run elsewhere")
    assert lab.aws.desired("dear") == 2
    wait_for(
        lambda: any(line["kind"] == "CancelUnmet" for line in services.logs() if "outcome" in line),
        "the cancellation to end",
    )
    if may_protect:
        assert lab.aws.desired("cheap") == 2
        assert len(lab.aws.terminations) == 2
    else:
        lab.datacenter.restore_capacity("cheap")
        assert len(lab.aws.machines("cheap")) == lab.aws.desired("cheap") == 4
    assert not any(ending.pods for ending in lab.aws.terminations)
    assert len(ready_pods(lab.api, "busy")) == 8
    assert not any(member.protected for member in lab.aws.account.group("cheap").members.values())
