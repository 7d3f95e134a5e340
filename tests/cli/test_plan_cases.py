from pathlib import Path

import pytest
import yaml

from tests.support.manifests import plan_of, run_plan

CASES = sorted((Path(__file__).parents[1] / "cases" / "plan").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    expected = yaml.safe_load((case / "expect.yaml").read_text())
    flags = ["-f", case / "cluster.yaml", "--groups", case / "groups.yaml", *expected["flags"]]

    plan = plan_of(*flags)

    assert {row["group"]: row["add"] for row in plan["scaleUp"]} == expected["add"]
    removed = [row["node"] for row in plan["nodes"] if row["outcome"] == "remove"]
    assert expected["remove"] in (sorted(removed), len(removed))
    messages = " ".join(row["message"] for row in plan["pods"] + plan["nodes"])
    for shown in (messages, run_plan(*flags).stdout, run_plan(*flags, "-o", "html").stdout):
        assert shown
        assert [word for word in expected.get("mentions", []) if word not in shown] == []
