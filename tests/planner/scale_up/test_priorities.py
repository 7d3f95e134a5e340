"""The priority expander reads its patterns as Go does."""

import pytest

from nodeherd.model.keys import PRIORITIES_CONFIG
from nodeherd.model.records import Config
from tests.support import manifests
from tests.support.growing import added, grow
from tests.support.records import group, pod


def bought_with(text):
    groups = [group("dear", price=1), group("cheap")]
    config = Config(PRIORITIES_CONFIG, {"priorities": text})
    made = grow(groups, config, pod("web"), expander="priority")
    return *added(made), made.pods[0].message


@pytest.mark.parametrize("pattern", [r"^dear\z", r"\Qdear\E", r"^[[:lower:]]{4}$", r"^\pL(?i)EAR"])
def test_patterns_that_only_go_accepts(pattern):
    assert bought_with(f"50: ['{pattern}']\n10: ['.*']") == ("dear", "needs a new node of dear")


@pytest.mark.parametrize("pattern", ["*cheap*", "(?=cheap)", r"(c)\1"])
def test_a_bad_pattern_is_named_and_the_others_count(pattern):
    name, message = bought_with(f"90: ['{pattern}']\n50: [dear]\n10: ['.*']")
    assert name == "dear"
    assert f"the pattern '{pattern}' in {PRIORITIES_CONFIG} is skipped" in message


def test_a_map_that_cannot_be_read_is_named():
    name, message = bought_with("high: [dear]")
    assert (name, f"{PRIORITIES_CONFIG} cannot be read" in message) == ("cheap", True)


def test_plan_warns_of_a_bad_pattern_only_if_the_expander_is_used(tmp_path):
    config = manifests.manifest("ConfigMap", PRIORITIES_CONFIG, data={"priorities": "1: ['*']"})
    flags = manifests.file_flags(tmp_path, [config])
    assert "Warning: The pattern '*'" in manifests.run_plan(*flags, "--expander=priority").stderr
    assert "pattern" not in manifests.run_plan(*flags).stderr
