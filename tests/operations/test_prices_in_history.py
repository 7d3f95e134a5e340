from dataclasses import replace

import pytest

from nodeherd.model.actions import Grow
from nodeherd.model.cycling_actions import Detach
from nodeherd.model.history import Kind
from nodeherd.store.history import History
from tests.simulation import cycle_stories
from tests.simulation.world import GROUPS
from tests.support.commands import Commands

PRICE = GROUPS[0].price.per_hour


def commands(redis_url):
    return Commands({"NODEHERD_REDIS_URL": redis_url, "NODEHERD_CLUSTER_NAME": "lab"})


def test_purchases_and_removals_have_a_price_and_a_purpose(world, redis_url):
    world.scale("web", 9)
    world.scale("web", 1)
    world.until(lambda: world.history(kind=Kind.ACTION, matching="retire "))
    nodeherd = commands(redis_url)

    items = nodeherd.json("history")
    plan, purchase = (
        next(one for one in items if one["kind"] == kind and "grow cheap by 2" in one["summary"])
        for kind in ("plan", "action")
    )
    removal = next(one for one in items if one["kind"] == "action" and "retire" in one["summary"])
    assert plan["pricePerHour"] == purchase["pricePerHour"] == 2 * PRICE
    assert purchase["purpose"].endswith("pods of ReplicaSet default/web")
    assert (removal["pricePerHour"], removal["priceEstimated"]) == (-PRICE, False)
    assert removal["summary"].endswith(f": {removal['purpose']}")

    table = nodeherd.text("history")
    assert f"+${2 * PRICE:.3f}  grow cheap by 2 to 3 ({purchase['purpose']})" in table
    assert f"-${PRICE:.3f}  {removal['summary']}\n" in table
    steps = [one["id"] for one in items if one["summary"].startswith(("let the", "approve"))]
    assert steps
    assert not [one for one in steps if f"{one} " in table]
    assert f"{steps[0]} " in nodeherd.text("history", "--all")

    replayed = nodeherd.json("replay", plan["id"], f"--max-price-per-hour={2 * PRICE}")
    costs = [replayed[when]["addedPerHour"] for when in ("costThen", "costNow")]
    assert costs == [2 * PRICE, PRICE]
    assert f"then: ${2 * PRICE:.3f} added" in nodeherd.text("replay", plan["id"])


@pytest.mark.parametrize("setting", [cycle_stories.GROWING, cycle_stories.AT_MAXIMUM])
def test_a_cycle_goes_on_above_a_cap_and_says_what_it_buys_for(store, setting):
    world = cycle_stories.cycling_world(
        store, replace(setting, reporting=True), max_price_per_hour=0
    )
    cycle_stories.new_image(world)

    def purchases():
        ended = (entry.action for entry in History(store).newest_first() if entry.action)
        return [one.bill_change for one in ended if isinstance(one.intent, Detach | Grow)]

    for _ in range(cycle_stories.LONGEST_CYCLE):
        if not purchases():
            world.run(1)

    (request,) = world.cluster.requests
    first = purchases()[-1]
    nodes = first.purpose.removeprefix("to replace ").removesuffix(f", for request {request}")
    assert set(nodes.split(", ")) <= world.cluster.nodes.keys()
    assert first.per_hour == pytest.approx(PRICE * len(nodes.split(", ")))
