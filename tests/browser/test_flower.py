"""Flower's own pages, beside nodeherd's services on a lab."""

import re

import pytest

from nodeherd.store.history import History
from nodeherd_lab.workloads import create_workload, pod_template, ready_pods
from tests.support.commands import Commands
from tests.support.layout import cut_off
from tests.support.prometheus import status_at
from tests.support.records import group
from tests.support.services import ONE_OF_EACH
from tests.support.waiting import wait_for

pytestmark = pytest.mark.soak


def rows_under(page, state, words):
    def look():
        page.reload()
        with page.expect_response(lambda reply: "datatable" in reply.url):
            page.get_by_role("button", name=state, exact=True).click()
        page.wait_for_load_state("networkidle")
        rows = page.locator("#tasks-table tbody tr").all_inner_texts()
        return [row for row in rows if words in row]

    return wait_for(look, f"a row under {state} with {words!r}")


def test_a_failure_a_retry_and_a_lost_worker_all_show(start_lab, start_services, visit):
    lab = start_lab([group("spot", price=0.1), group("on-demand")], boot_time=0.5)
    services = start_services(lab, ("flower", *ONE_OF_EACH))
    address = lab.env["NODEHERD_FLOWER_ADDRESS"]
    wait_for(lambda: status_at(address, "/") == 200, "Flower")
    workers = visit(f"http://{address}/workers", 1100)
    workers.get_by_role("cell", name="Online").nth(2).wait_for()

    tag = {"ResourceId": "spot", "ResourceType": "auto-scaling-group", "PropagateAtLaunch": False}
    tag |= {"Key": "lab.nodeherd/launches", "Value": "fail"}
    lab.aws.call("autoscaling", "CreateOrUpdateTags", {"Tags": [tag]})
    lab.aws.faults.throttle("SetDesiredCapacity", times=2)
    create_workload(lab.api, "deployments", "web", 1, pod_template("web"))
    wait_for(lambda: ready_pods(lab.api, "web"), "the pod to run on the other group")

    tasks = visit(f"http://{address}/tasks")
    retried = rows_under(tasks, "Retried", "grow spot by 1")[0]
    assert re.search(r"RETRY\s+grow spot by 1.*Throttling", retried)
    (failed,) = rows_under(tasks, "Failed", "launch machines in spot")
    assert "InsufficientInstanceCapacity" in failed
    assert cut_off(tasks, "html, #tasks-table, #tasks-table td.overflow-auto") == []
    nodeherd = Commands(lab.env)
    (entry,) = nodeherd.json("history", "--failed")
    assert entry["id"] in failed
    (bought,) = rows_under(tasks, "Succeeded", ": grow spot by 1")
    assert "grow spot" in History(services.store).find(re.search(r"(\S+): grow", bought)[1]).summary
    rows_under(tasks, "All", "grew on-demand")
    # The headings are a table of their own, which our style must not pull out of line.
    head, cell = tasks.locator("th:visible").nth(4), tasks.locator("#tasks-table td").nth(4)
    assert head.bounding_box()["x"] == pytest.approx(cell.bounding_box()["x"], abs=2)

    # The cloud's prices, for a group that has no nodes too.
    groups = nodeherd.json("plan")["groups"]
    assert {one["group"]: one["pricePerHour"] for one in groups} == {"spot": 0.1, "on-demand": 0.2}

    services.running("actuator").kill()
    workers.get_by_role("row", name=re.compile("actuator.*Offline")).wait_for(timeout=90_000)
    assert workers.get_by_role("cell", name="Online").count() == 2
