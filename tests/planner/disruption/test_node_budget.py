"""The disruption budget and its windows."""

from datetime import datetime

import pytest

from nodeherd.model.disruption_budgets import parse_budget
from nodeherd.model.errors import BadInput
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.retirement import Cause, Retire
from tests.support.records import group, node, pod
from tests.support.shrinking import disrupt, intents, policy_of, preview, removed, retiring, verdict

CLUSTER = [[group(pool), [node(f"{pool}{n}", pool) for n in range(5)]] for pool in "ab"]


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("budgets", "expected"),
    [
        ([], "aaaaabbbbb"),
        (["3"], "aaa"),
        (["11%"], "aa"),
        (["0%"], ""),
        (["nodes=1,group=a"], "abbbbb"),
        (["nodes=40%,group=*"], "aabb"),
        (["nodes=2, group=*", "3"], "aab"),
    ],
)
def test_the_tightest_budget_counts(budgets, expected):
    made = preview(CLUSTER, disruption_budget=budgets)
    assert "".join(name[0] for name in removed(made)) == expected


def test_cycling_draws_on_the_same_budget():
    cycled, action = retiring("a9", Cause.CYCLED, pool="a")
    made = disrupt(CLUSTER, cycled, ledger={"actions": (action,)}, disruption_budget=["2"])
    assert len(intents(made, Retire)) == 1
    assert verdict(made, "b0").blocker == "disruption budget 2"


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("", ["dead"]),
        (",reason=underused", ["dead", "empty"]),
        (",reason=empty", ["dead", "light"]),
        (",reason=Empty+underused", ["dead"]),
        (",reason=unhealthy", ["empty", "light"]),
        (",reason=cheaper+outdated", ["dead", "empty", "light"]),
    ],
)
def test_a_budget_limits_only_its_reasons(reason, expected):
    nodes = node("empty"), node("light"), node("full"), node("dead", ready=False)
    pods = pod("a-1", on="light"), pod("b-1", cpu=3, on="full")
    made = preview(group(), *nodes, *pods, repair_after="5m", disruption_budget=[f"0{reason}"])
    assert removed(made) == expected


def test_a_budget_counts_only_its_reasons():
    cycled, action = retiring("a9", Cause.CYCLED, pool="a")
    budget = ["2,reason=empty"]
    made = disrupt(CLUSTER, cycled, ledger={"actions": (action,)}, disruption_budget=budget)
    assert len(intents(made, Retire)) == 2


@pytest.mark.parametrize(("reason", "goes"), [("cheaper", False), ("underused", True)])
def test_a_cheaper_replacement_has_a_budget_of_its_own(reason, goes):
    cluster = group(), group("dear", price=1), node("n", "dear"), pod("a-1", cpu=3, on="n")
    made = preview(*cluster, replace_with_cheaper=True, disruption_budget=[f"0,reason={reason}"])
    assert removed(made) == ["n"] * goes


def test_a_freeze_holds_removals_until_its_window_closes():
    freeze = ["nodes=0,days=mon-fri,hours=09:00-17:00,zone=America/New_York"]
    closes = at("2026-06-01T21:00Z")
    held = disrupt(CLUSTER, now=closes - 60, disruption_budget=freeze)
    assert {(v.reason, v.until) for v in held.nodes} == {(NodeReason.DISRUPTION_BUDGET, closes)}
    assert held.wake_at == closes
    assert len(removed(disrupt(CLUSTER, now=closes, disruption_budget=freeze))) == 10


@pytest.mark.parametrize(
    ("window", "now", "is_open", "changes"),
    [
        ("days=fri,hours=22:00-06:00", "2026-06-06T05:59Z", True, "2026-06-06T06:00Z"),
        ("days=fri,hours=22:00-06:00", "2026-06-05T05:59Z", False, "2026-06-05T22:00Z"),
        ("days=Sat-Mon", "2026-06-06T00:00Z", True, "2026-06-09T00:00Z"),
        ("days=mon+wed", "2026-06-02T12:00Z", False, "2026-06-03T00:00Z"),
        ("hours=00:00-24:00", "2026-06-02T12:00Z", True, None),
        # Summer time begins at 02:00 that night.
        ("hours=1:00-9:00,zone=Europe/Paris", "2026-03-29T00:30Z", True, "2026-03-29T07:00Z"),
    ],
)
def test_a_window_follows_the_local_clock(window, now, is_open, changes):
    parsed = parse_budget(f"0,{window}").window
    assert parsed.is_open(at(now)) == is_open
    assert parsed.next_change(at(now)) == (changes and at(changes))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("many", "count or a percentage"),
        ("-1", "count or a percentage"),
        ("101%", "count or a percentage"),
        ("group=a", "count or a percentage"),
        ("1,nodes=2", "twice"),
        ("1,reason=drifted", "empty, underused, cheaper, outdated, unhealthy"),
        ("1,grup=a", "grup=a"),
        ("1,days=mon,tue", "'tue'"),
        ("1,days=monday", "mon-fri"),
        ("1,hours=9-17", "09:00-17:00"),
        ("1,hours=09:00-25:00", "09:00-17:00"),
        ("1,days=mon,zone=Paris", "time zone"),
        ("1,days=mon,zone=Europe", "time zone"),
        ("1,days=mon,zone=../x", "time zone"),
        ("1,zone=UTC", "needs days or hours"),
    ],
)
def test_a_mistyped_budget_is_refused_with_its_cause(text, names):
    with pytest.raises(BadInput, match=f"--disruption-budget: .*{names}"):
        policy_of(disruption_budget=[text])
