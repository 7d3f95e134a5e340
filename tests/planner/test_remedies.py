"""A verdict gives the one step that applies, and only the times that matter to it."""

import msgspec
import pytest

from nodeherd.model.groups import LaunchFailure
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pauses import HANDED_OVER, Activity, Pause, brake_entry
from nodeherd.model.pods import Owner
from nodeherd.model.policy.scale_up import Bounds
from nodeherd.model.records import Config
from tests.support.growing import grow
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import disrupt, pdb, preview, verdict

STOCK_OUT = {"target_size": 1, "launch_failure": LaunchFailure(NOW, "NoCapacity", "None left.")}
BACK_OFF_ENDS = NOW + 300
GPU_POD = pod("train-1", node_selector={"pool": "gpu"})


def paused(entry, **fields):
    return Config(PAUSES_CONFIG, {entry: msgspec.json.encode(Pause(1, **fields)).decode()})


@pytest.mark.parametrize(
    ("gpu", "others", "flags", "step", "until"),
    [
        ({"max_size": 0}, [], {}, "Raise the maximum size of group gpu.", None),
        (STOCK_OUT, [], {}, "Wait for the back-off of group gpu", BACK_OFF_ENDS),
        ({}, [node("n1")], {"max_nodes_total": 1}, "Raise --max-nodes-total.", None),
        (STOCK_OUT, [], {"cores_total": Bounds(0, 1)}, "Raise --cores-total.", None),
        ({}, [], {"max_price_per_hour": 0.1}, "Raise --max-price-per-hour.", None),
        ({}, [paused("p", group="gpu")], {}, "Run `nodeherd resume --group gpu`.", None),
        ({}, [paused("p", until=NOW + 60)], {}, "Run `nodeherd resume`.", NOW + 60),
        ({"max_size": 0}, [paused("p", until=NOW + 60)], {}, "Raise the maximum size", None),
    ],
)
def test_a_pod_is_told_what_holds_its_own_group_back(gpu, others, flags, step, until):
    made = grow(group("spot", **STOCK_OUT), group("gpu", **gpu), others, GPU_POD, **flags)
    (told,) = made.pods
    assert (told.remedy[: len(step)], told.until) == (step, until)


def test_of_two_groups_the_one_that_comes_free_counts():
    (told,) = grow(group("a", max_size=0), group("b", **STOCK_OUT), pod("web-1")).pods
    assert ("back-off of group b" in told.remedy, told.until) == (True, BACK_OFF_ENDS)


@pytest.mark.parametrize(
    ("parts", "flags", "step"),
    [
        (
            [pod("kafka-0", on="n1", owner=Owner("StrimziPodSet", "kafka"))],
            {},
            "If that controller",
        ),
        ([pod("train-1", on="n1", scheduler="volcano")], {}, "volcano to --allowed-scheduler"),
        ([], {"scale_down_enabled": False}, "Set --scale-down-enabled=true."),
        ([], {"cores_total": "8:100"}, "Lower the minimum in --cores-total."),
        ([paused("p", activity=Activity.SCALE_DOWN)], {}, "Run `nodeherd resume scale-down`."),
        (
            [paused(brake_entry(Activity.SCALE_DOWN), activity=Activity.SCALE_DOWN)],
            {},
            "why those pods did not come back",
        ),
        ([paused(HANDED_OVER)], {}, "outlives a reinstall"),
    ],
)
def test_a_node_is_told_the_step_for_its_own_case(parts, flags, step):
    made = preview(group(), node("n1"), node("n2", "other"), parts, **flags)
    assert step in verdict(made, "n1").remedy


@pytest.mark.parametrize(
    ("healthy", "desired", "step"), [(3, 3, "can never allow"), (2, 2, "Ready: 2 of 3 are")]
)
def test_a_budget_that_is_spent_is_told_from_one_that_allows_nothing(healthy, desired, step):
    budget = pdb("web", 0, current_healthy=healthy, desired_healthy=desired, expected_pods=3)
    web = pod("web-1", on="n1", labels={"app": "web"})
    assert step in verdict(preview(group(), node("n1"), node("n2"), web, budget), "n1").remedy


def test_a_cool_down_names_its_flag():
    made = disrupt(group(), node("n1"), ledger={"epoch_started_at": NOW - 60})
    assert verdict(made, "n1").remedy == "Wait for --scale-down-delay-after-add to run out."
