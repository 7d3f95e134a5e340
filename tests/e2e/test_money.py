"""The cap, `cost` and `advise`, on a lab with the services up."""

import os

import pytest

from nodeherd.model.keys import INSTANCE_TYPE
from nodeherd.runtime.ports import HOST
from nodeherd_lab.workloads import deploy, events, ready_pods
from tests.support.commands import Commands
from tests.support.prometheus import prometheus
from tests.support.records import group
from tests.support.waiting import wait_for

pytestmark = pytest.mark.soak

GROUPS = [group("general", "3920m", "14Gi", 0.192, {INSTANCE_TYPE: "m5.xlarge"})]


def test_a_cap_holds_and_the_money_shows_everywhere(start_lab, start_services, tmp_path):
    lab = start_lab(GROUPS)
    services = start_services(lab, ["all"], max_price_per_hour=0.4)
    nodeherd = Commands(os.environ | lab.env)
    deploy(lab.api, "web", 4, cpu="3")

    wait_for(lambda: len(ready_pods(lab.api, "web")) == 2, "two pods to run")
    refusal = wait_for(lambda: events(lab.api, "NotTriggerScaleUp"), "an Event")[0]
    assert "--max-price-per-hour=0.4" in refusal["message"]
    purchases = nodeherd.json("history", "--kind=action", "--grep=grow")
    assert sum(one["pricePerHour"] for one in purchases) == 0.384

    spend = nodeherd.json("cost", "--catalog=aws", "--by=owner")
    assert (spend["perHour"], spend["estimated"]) == (0.384, False)
    assert spend["parts"][0]["name"] == "Deployment default/web"
    advice = nodeherd.json("advise", "--catalog=aws")
    assert [one["instanceType"] for one in advice["groups"]] == ["c5.xlarge"]
    assert advice["savedPerHour"] == pytest.approx(4 * (0.192 - 0.17))

    port = next(one["port"] for one in services.logged("serving health") if one["service"] == "all")
    with prometheus(tmp_path, {"all": [f"{HOST}:{port}"]}) as ask:

        def alerts():
            return [one["labels"]["alertname"] for one in ask("alerts")["alerts"]]

        def spent_an_hour():
            found = ask("query", query="3600 * sum(irate(nodeherd_group_spend_total[1m]))")
            return [float(one["value"][1]) for one in found["result"]]

        wait_for(lambda: "NodeherdPriceCapReached" in alerts(), "the alert")
        wait_for(lambda: spent_an_hour() == [pytest.approx(0.384, rel=0.1)], "the counters")
    assert lab.aws.desired("general") == 2
