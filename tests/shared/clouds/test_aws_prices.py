"""What an AWS group costs."""

import json
from datetime import UTC, datetime

import pytest

from nodeherd.model.groups import Price
from nodeherd_planner.decide.fleet.prices import estimate_price
from tests.support.aws_account import Account
from tests.support.records import group


def priced_account(**flags):
    aws = Account(group(price=None), **flags)

    def products(asked):
        wanted = {each["Field"]: each["Value"] for each in asked["Filters"]}
        assert (wanted["regionCode"], wanted["operatingSystem"]) == ("eu-west-1", "Linux")
        rate = {"a": "0.2000000000", "b": "0.3000000000"}.get(wanted["instanceType"])
        term = {"priceDimensions": {"SKU.TERM.RATE": {"pricePerUnit": {"USD": rate}}}}
        return {
            "PriceList": [json.dumps({"terms": {"OnDemand": {"SKU.TERM": term}}})] if rate else []
        }

    history = [
        {"AvailabilityZone": zone, "SpotPrice": price, "Timestamp": datetime.fromtimestamp(at, UTC)}
        for zone, price, at in [("eu-west-1a", "0.08", 2), ("eu-west-1a", "0.5", 1), ("b", "9", 3)]
    ]
    aws.replies["GetProducts"] = products
    aws.replies["DescribeSpotPriceHistory"] = lambda _: {"SpotPriceHistory": history}
    return aws


@pytest.mark.parametrize(
    ("types", "on_demand", "given", "price"),
    [
        ("a", 100, [], Price(0.2)),
        ("ab", 100, [], Price(0.3, estimated=True)),
        ("a", 0, [], Price(0.08, estimated=True)),
        ("a", 50, [], Price(0.14, estimated=True)),
        ("az", 100, [], None),
        ("a", 100, ["a=0.15"], Price(0.15)),
        ("a", 0, ["a=0.15", "general=0.05"], Price(0.05)),
    ],
)
def test_prices(types, on_demand, given, price):
    aws = priced_account(price=given)
    overrides = ({"InstanceType": name} for name in types)
    aws.mix(*overrides, OnDemandPercentageAboveBaseCapacity=on_demand)
    assert aws.poll().price == price


def test_a_metal_type_that_is_listed_only_as_dedicated_has_that_price():
    aws = priced_account()
    aws.mix({"InstanceType": "a.metal"})
    listed = aws.replies["GetProducts"]

    def products(asked):
        wanted = {each["Field"]: each["Value"] for each in asked["Filters"]}
        wanted["instanceType"] = "a" if wanted["tenancy"] == "Dedicated" else "none"
        return listed({"Filters": [{"Field": f, "Value": v} for f, v in wanted.items()]})

    aws.replies["GetProducts"] = products
    assert aws.poll().price == Price(0.2)


def test_govcloud_has_no_price_list_to_ask():
    aws = Account(group(price=None, zones=("us-gov-west-1a",)))
    assert aws.poll().price is None
    assert aws.lab.calls_to("GetProducts") == []


@pytest.mark.parametrize(("zone", "per_dollar"), [("cn-north-1a", 7), ("eu-west-1a", 1)])
def test_estimates_are_in_the_currency_of_the_regions_price_list(zone, per_dollar):
    general = Account(group(price=None, zones=(zone,))).poll()
    in_dollars = estimate_price(group(), general.template).per_hour
    estimate = estimate_price(general, general.template).per_hour
    assert estimate == pytest.approx(per_dollar * in_dollars, abs=0.001)


def test_a_price_flag_outranks_the_tag_which_outranks_the_price_list():
    for flags, price in (([], 0.4), (["general=0.1"], 0.1)):
        aws = priced_account(price=flags)
        aws.mix({"InstanceType": "a"})
        aws.tag({"nodeherd/price-per-hour": "0.4"})
        assert aws.poll().price == Price(price)


@pytest.mark.parametrize(
    ("tag", "flags", "prepaid"), [("3", [], 3), ("3", ["general=1"], 1), ("3.5", [], 0)]
)
def test_prepaid_nodes_come_from_the_flag_or_else_the_tag(tag, flags, prepaid):
    aws = Account(group(), prepaid=flags)
    aws.tag({"nodeherd/prepaid": tag})
    polled = aws.poll()
    assert polled.prepaid == prepaid
    assert any("not a number of nodes" in one for one in polled.warnings) == (tag == "3.5")
