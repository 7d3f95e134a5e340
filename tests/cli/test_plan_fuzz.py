"""However a file is damaged, `nodeherd plan` gives a plan, or a message that names the file."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeherd.model.history import PlanInput
from nodeherd.model.ledger import LedgerView, Target
from nodeherd.model.plans import Memory, Scope
from nodeherd.model.policy import Policy
from nodeherd_cli.cluster_input import ClusterSettings
from nodeherd_cli.snapshots.autoscaler import read_bounds
from nodeherd_cli.snapshots.gather import Sources, gather
from nodeherd_cli.snapshots.recorded import write_recorded
from nodeherd_planner.decide.plan import plan
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.manifests import run_plan, save
from tests.support.mutations import damaged, damaged_texts, written
from tests.support.plan_inputs import ADDED, CLUSTER, GROUPS, SETTINGS

INPUTS = {"-f": CLUSTER, "--groups": GROUPS, "--add": ADDED, "--config": SETTINGS}
STATUS = {"nodeGroups": [{"name": "web", "health": {"minSize": 1, "maxSize": 3}}]}
NOW = 1_780_315_200.0
outputs = st.sampled_from(["json", "table", "html"])


def run_on(texts, output="json"):
    """Each file is named after its flag."""
    with TemporaryDirectory() as folder:
        flags = []
        for flag, text in texts.items():
            path = Path(folder, f"file{flag}")
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
            flags += [flag, path]
        return run_plan(*flags, "-o", output)


def with_the_others(flag, text):
    return {other: written(document) for other, document in INPUTS.items()} | {flag: text}


def is_answered(result, flag):
    if result.exit_code == 0:
        return bool(result.stdout.strip())
    return (result.exit_code, result.stdout) == (2, "") and f"file{flag}: " in result.stderr


@pytest.fixture(scope="module", params=[Scope.GROW, Scope.DISRUPT])
def export(request, tmp_path_factory):
    """With the memory of one plan before it."""
    folder, scope = tmp_path_factory.mktemp("export"), request.param
    cluster, groups = save(folder / "cluster.json", CLUSTER), save(folder / "groups.yaml", GROUPS)
    records = gather(Sources((cluster,), groups, (), ClusterSettings()), NOW).records
    ledger = LedgerView(NOW - 3600, NOW, targets={"general": Target(4, NOW - 5)})
    memory = plan(Snapshot(records, ledger), Memory(), Policy(), NOW - 1, scope).memory
    path = folder / "export.json"
    write_recorded(path, "1-0", PlanInput("1", scope, NOW, Policy(), memory, ledger), records)
    return json.loads(path.read_bytes())


def test_the_whole_inputs_give_a_plan(export):
    plan = json.loads(run_on(with_the_others("-f", written(CLUSTER))).stdout)
    assert {pod["outcome"] for pod in plan["pods"]} >= {"new-node", "existing-node"}
    assert run_on({"-f": written(export)}).exit_code == 0


@pytest.mark.parametrize("flag", INPUTS)
@settings(max_examples=60)
@given(st.data(), outputs)
def test_a_damaged_value(flag, data, output):
    result = run_on(with_the_others(flag, data.draw(damaged_texts(INPUTS[flag]))), output)
    assert is_answered(result, flag), result.stderr


@pytest.mark.parametrize("flag", INPUTS)
@settings(max_examples=20)
@given(st.data(), st.binary(max_size=4), st.booleans())
def test_damaged_bytes(flag, data, noise, as_yaml):
    whole = written(INPUTS[flag], as_yaml).encode()
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(whole))] * 2)))
    result = run_on(with_the_others(flag, whole[:start] + noise + whole[end:]))
    assert is_answered(result, flag), result.stderr


@settings(max_examples=50)
@given(data=st.data(), output=outputs)
def test_a_damaged_export(export, data, output):
    result = run_on({"-f": data.draw(damaged_texts(export))}, output)
    assert is_answered(result, "-f"), result.stderr


def test_an_export_with_numbers_out_of_range(export):
    node = [record["is"] for record in export["records"]].index("Node")
    for path, value, problem in [
        (("input", "now"), NOW * 1000, "input.now: 1780315200000.0 is not a time in seconds"),
        (("input", "now"), "nan", "input.now: nan is not a time"),
        (("records", node, "allocatable", "cpu"), -1, "Node n1: cpu: -1 is out of range"),
        (("input", "ledger", "targets", "general", "size"), 10**400, "was it edited?"),
    ]:
        result = run_on({"-f": written(damaged(export, path, value))}, "html")
        assert result.exit_code == 2
        assert problem in result.stderr


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"max-nodes-total: {10**30}", "max-nodes-total: '1000000000000000000000000000000' is out"),
        ("".join(f"key-{n}: 1\n" for n in range(50_000)), "has 50,000 keys"),
    ],
    ids=["a huge number", "some other file"],
)
def test_bad_settings(text, problem):
    assert problem in run_on(with_the_others("--config", text)).stderr


@given(damaged_texts(STATUS))
def test_a_damaged_status_gives_bounds_or_none(text):
    assert all(0 <= each.min_size < 2**31 for each in read_bounds(text).values())


def test_a_status_that_never_gets_to_its_bounds():
    assert read_bounds("Name: web Health: " * 50_000) == {}
