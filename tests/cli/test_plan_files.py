"""Files as people have them give the plan of the clean file, or a message that names the fault."""

import gzip
import json
import os
import subprocess
import sys

import pytest
import yaml

from nodeherd_cli.supervisor import NODEHERD
from tests.support.manifests import (
    NOW,
    file_flags,
    group,
    listed,
    manifest,
    node,
    plan_of,
    pod,
    run_plan,
    save,
    workload,
)

NODES = [node("n1"), node("n2", cpu="2")]
PODS = [pod("web-1", "3", on="n1"), pod("web-2", "3"), pod("big-1", "6")]
OBJECTS = NODES + PODS
JSON = json.dumps(listed(OBJECTS), indent=4)
YAML = yaml.safe_dump(listed(OBJECTS))
LOGS = "==== START logs for container app ====\n{ oops: [==== END logs for container app ====\n"
STRANGERS = [
    manifest("Service", "web"),
    manifest("Node", "disk", "longhorn.io/v1beta2", status={"conditions": {}}),
    manifest("AllowList", "ours", "example.com/v1"),
]


def typed_list(kind, objects):
    bare = [{k: v for k, v in each.items() if k not in ("kind", "apiVersion")} for each in objects]
    return {"kind": f"{kind}List", "apiVersion": "v1", "items": bare}


TYPED = [typed_list("Node", NODES), typed_list("ReplicaSet", []), typed_list("Pod", PODS)]
FORMS = {
    "yaml": YAML.encode(),
    "documents": yaml.safe_dump_all(OBJECTS).encode(),
    "helm": "".join(
        f"---\n# Source: a.yaml\n---\n{yaml.safe_dump(each)}" for each in OBJECTS + STRANGERS
    ).encode(),
    "json lines": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "json array": json.dumps(OBJECTS).encode(),
    "nested lists": json.dumps(listed([listed(NODES), None, TYPED[2]])).encode(),
    "flow yaml": yaml.safe_dump(listed(OBJECTS), default_flow_style=True).encode(),
    "dump": ("\n".join(json.dumps(each, indent=4) for each in TYPED) + f"\n{LOGS}").encode(),
    "yaml dump": (yaml.safe_dump_all(TYPED) + LOGS).encode(),
    "byte-order mark": JSON.encode("utf-8-sig"),
    "powershell json": JSON.replace("\n", "\r\n").encode("utf-16"),
    "powershell yaml": YAML.replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(JSON.encode()),
    "numbers": JSON.replace('"3"', "3.0").replace('"110"', "110").encode(),
    "reversed": json.dumps(listed(OBJECTS[::-1])).encode(),
}


@pytest.fixture
def groups(tmp_path):
    return ["--groups", save(tmp_path / "groups.yaml", {"groups": [group()]})]


@pytest.fixture
def clean(groups):
    return plan_of("-f", "-", *groups, stdin=JSON)


def test_the_clean_plan(clean):
    assert clean["scaleUp"] == [{"group": "general", "add": 1}]
    big, web = sorted(clean["pods"], key=lambda row: row["pod"])
    assert (big["outcome"], big["reason"]) == ("unplaceable", "NoGroupFits")
    assert (web["outcome"], web["group"], web["node"]) == ("new-node", "general", "general-new-1")
    assert {row["node"]: row["outcome"] for row in clean["nodes"]} == {"n1": "keep", "n2": "remove"}
    assert (clean["cost"]["addedPerHour"], clean["cost"]["savedPerHour"]) == (0.2, 0.2)


@pytest.mark.parametrize("form", FORMS)
def test_another_form_gives_the_same_plan(form, tmp_path, groups, clean):
    (tmp_path / "cluster").write_bytes(FORMS[form])
    assert plan_of("-f", tmp_path / "cluster", *groups) == clean


def test_gzip_through_a_real_pipe(groups, clean):
    command = [sys.executable, "-m", "nodeherd_cli", "plan", "-f", "-", "--now", NOW, "-o", "json"]
    done = subprocess.run([*command, *groups], input=FORMS["gzip"], capture_output=True, check=True)
    assert json.loads(done.stdout) == clean


def test_several_files_and_a_folder(tmp_path, groups, clean):
    (tmp_path / "default").mkdir()
    nodes = save(tmp_path / "nodes.json", TYPED[0])
    pods = save(tmp_path / "default" / "pods.yml", *PODS)
    (tmp_path / "default" / "logs.txt").write_text(LOGS)
    assert plan_of("-f", pods, "-f", nodes, "-f", "-", *groups, stdin=YAML) == clean
    assert plan_of("-f", tmp_path, *groups) == clean


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (JSON.replace('"6"', '"6 cores"'), ["Pod default/big-1", "requests.cpu", "'6 cores'"]),
        (YAML.replace("16Gi", "16GB"), ["Node n1", "memory", "'16GB'"]),
        (JSON[:900], ["cut short"]),
        (YAML[: YAML.rindex("- apiVersion")], ["cut short"]),
        (gzip.compress(JSON.encode())[:200], ["cannot be read"]),
        (FORMS["gzip"][:30] + b"\xff" * 99, ["cannot be read"]),
        (YAML.replace("kind: Pod", "kind: pod"), ["items[2]", "did you mean Pod?"]),
        (YAML.replace("kind: Pod", "kind: \uff30od"), ["did you mean Pod?"]),
        (f"// Saved on Monday\n{JSON}", ["line 1", "JSON is malformed"]),
        (f'["{"é" * 99}",\n oops}}' + "\n" * 200, ["line 2:"]),
        (JSON + "\n==== START logs for container app ====" * 50_000, ["logs have no end"]),
        (JSON.replace('"6"', "1e999"), ["big-1", "requests", "out of range"]),
        ('{"NodeList": [], "TemplateNodes": {}}', ["debugging snapshot", "kubectl get"]),
        (YAML + YAML, ["repeated"]),
        ("", ["no Kubernetes objects"]),
        ("NAME  STATUS\nn1    Ready\n", ["not a Kubernetes object"]),
        ('{"kind": "List", "items": 3}', ["items"]),
        ('{"kind": "Pod", "spec": {}}', ["metadata.name"]),
        ('{"kind": "List", "items": ' + "[" * 100_000 + "]" * 100_000 + "}", ["nesting"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_bad_file_gets_one_message(tmp_path, content, words):
    (tmp_path / "dump").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = run_plan("-f", tmp_path / "dump")
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert [word for word in [f"{tmp_path}/dump", *words] if word not in message] == []


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["-f", "absent.json"], "absent.json: cannot be read"),
        (["-f", "-", "--add", "-"], "only once"),
        (["-f", "-", "--now", "noon"], "--now"),
        (["-f", "-", "--now", "9999-12-31T23:59:59-10:00"], "--now"),
    ],
)
def test_bad_flags(flags, problem):
    result = run_plan(*flags, stdin=JSON)
    assert result.exit_code == 2
    assert problem in result.stderr


def test_only_kinds_that_could_matter_are_missed(tmp_path):
    daemon = pod("agent-1", on="n1", owner="DaemonSet")
    said = run_plan(*file_flags(tmp_path, [node("n1"), daemon])).stderr
    assert "has no DaemonSet objects" in said
    assert "kubectl get nodes,pods," in said
    complete = [node("n1"), daemon, workload("DaemonSet", "agent")]
    assert run_plan(*file_flags(tmp_path, complete)).stderr == ""


def test_after_the_documented_command_no_kind_is_missed(tmp_path):
    """This cluster has no CSINodes and no budgets, so kubectl prints none."""
    disk = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    some = [node("n1"), pod("db-0", on="n1", volumes=[disk]), manifest("Namespace", "default")]
    assert "CSINode objects" in run_plan(*file_flags(tmp_path, some)).stderr
    built_in = manifest("PriorityClass", "system-node-critical", value=2_000_001_000)
    assert run_plan(*file_flags(tmp_path, [*some, built_in])).stderr == ""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_small_file_is_read_under_a_limit_on_address_space(tmp_path):
    flags = file_flags(tmp_path, [pod("web-1")])
    limited = ["sh", "-c", f'ulimit -v {2 * 2**20}; exec "$@"', "sh", *NODEHERD, "plan", *flags]
    # OpenBLAS reserves address space for each core.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(limited, env=env, capture_output=True, text=True)
    assert done.stdout.startswith("Add 1 node"), done.stderr


def test_a_pod_that_a_later_file_shows_finished_takes_no_room(tmp_path):
    earlier = file_flags(tmp_path, [node("n1"), pod("job-1", "4", "n1"), pod("web-1", "2")])
    later = save(tmp_path / "later.json", pod("job-1", "4", "n1", status={"phase": "Succeeded"}))
    assert plan_of(*earlier)["pods"][0]["outcome"] == "new-node"
    assert plan_of(*earlier, "-f", later)["pods"][0]["outcome"] == "existing-node"


@pytest.mark.parametrize(
    ("kind", "status", "warned"),
    [("ready", "True", True), ("Ready", "true", True), ("Ready", "False", False)],
)
def test_a_mistyped_ready_condition_gets_a_warning(tmp_path, kind, status, warned):
    odd = node("n2")
    odd["status"]["conditions"] = [{"type": kind, "status": status}]
    said = run_plan(*file_flags(tmp_path, [node("n1"), odd])).stderr
    assert ("counts as unready: n2." in said) is warned


@pytest.mark.parametrize(
    ("selector", "warned"),
    [({"pool": "General"}, True), ({"Pool": "general."}, True), ({"pool": "batch"}, False)],
)
def test_a_selector_that_just_misses_gets_a_warning(tmp_path, selector, warned):
    said = run_plan(*file_flags(tmp_path, [node("n1")], [group(nodeSelector=selector)])).stderr
    assert ("Node n1 spells that otherwise" in said) is warned


def reason_of_n2(tmp_path, *more):
    cluster = [node("n1"), node("n2"), pod("web-1", "2100m", "n1"), pod("web-2", "1", "n2"), *more]
    return plan_of(*file_flags(tmp_path, cluster))["nodes"][1]["reason"]


def test_owners_are_believed_unless_the_input_has_their_kind(tmp_path):
    assert reason_of_n2(tmp_path, workload("Job", "other")) == "Underused"
    assert reason_of_n2(tmp_path, workload("ReplicaSet", "other")) == "ControllerNotFound"


@pytest.mark.parametrize(
    ("rule", "replicas", "reason"),
    [
        ({"minAvailable": 1}, 2, "Underused"),
        ({"minAvailable": 2}, 2, "NotEnoughPdb"),
        ({"minAvailable": "51%"}, 2, "NotEnoughPdb"),
        ({"maxUnavailable": "1%"}, 2, "Underused"),
        ({"maxUnavailable": 0}, 2, "NotEnoughPdb"),
        ({"maxUnavailable": 1}, 3, "NotEnoughPdb"),
    ],
)
def test_a_budget_with_no_status_gets_its_controllers(tmp_path, rule, replicas, reason):
    spec = {"selector": {"matchLabels": {"app": "web"}}} | rule
    budget = manifest("PodDisruptionBudget", "web", "policy/v1", spec=spec)
    assert (
        reason_of_n2(tmp_path, budget, workload("ReplicaSet", "web", replicas=replicas)) == reason
    )


def test_groups_are_inferred_from_labels():
    zone, kind = "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"
    labels = [
        {"eks.amazonaws.com/nodegroup": "web", zone: "a", kind: "m5.large"},
        {"eks.amazonaws.com/nodegroup": "web", zone: "b", kind: "m5.large"},
        {"cloud.google.com/gke-nodepool": "batch", zone: "a"},
        {"cloud.google.com/gke-nodepool": "batch", zone: "b"},
        {kind: "c5.large"},
        {kind: "r5.large", "karpenter.sh/nodepool": "default"},
        {kind: "t3.large", "node-role.kubernetes.io/control-plane": ""},
        {},
    ]
    cluster = listed(node(f"n{index}", labels=each) for index, each in enumerate(labels))
    plan = plan_of("-f", "-", stdin=json.dumps(cluster))
    found = [row.get("group") for row in plan["nodes"]]
    assert found == ["web", "web", "batch-a", "batch-b", "c5.large", None, None, None]
