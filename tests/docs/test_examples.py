"""The worked examples come out as their pages say."""

from tests.support.manifests import file_flags, group, node, plan_of, pod, template, workload
from tests.support.manual import ROOT


def text_of(page):
    return " ".join((ROOT / "docs" / page).read_text(encoding="utf-8").split())


def test_adding_nodes(tmp_path):
    cluster = [
        node("one"),
        workload("DaemonSet", "agent", template("agent", "230m")),
        pod("agent-1", "230m", on="one", owner="DaemonSet"),
        pod("busy-1", "1770m", on="one"),
        *(pod(f"web-{number}") for number in range(22)),
    ]
    plan = plan_of(*file_flags(tmp_path, cluster, [group(), group("big", "16", 0.7)]))
    assert {one["group"]: one["add"] for one in plan["scaleUp"]} == {"big": 1, "general": 2}
    assert f"for **{plan['cost']['addedPerHour']:.2f}**" in text_of("scale-up.md")
    assert f"lower bound of {plan['cost']['lowerBoundPerHour']:.2f}" in text_of("scale-up.md")


def test_removing_nodes(tmp_path):
    names = [f"node-{number}" for number in range(10)]
    cluster = [*map(node, names), *(pod(f"web-{name}", "900m", on=name) for name in names)]
    plan = plan_of(*file_flags(tmp_path, cluster))
    kept = [one["reason"] for one in plan["nodes"] if one["outcome"] == "keep"]
    assert kept == ["ReceivesPods"] * 3
    assert f"the saving is {plan['cost']['savedPerHour']:.2f} an hour" in text_of("scale-down.md")
