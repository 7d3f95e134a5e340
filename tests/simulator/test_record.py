"""`nodeherd record`, and `nodeherd simulate` of what it wrote."""

import math
import subprocess

import msgspec
import pytest
from msgspec.structs import replace

from nodeherd.model.errors import BadInput
from nodeherd.model.keys import HOSTNAME, ZONE
from nodeherd.model.pods import Owner
from nodeherd.model.records import Change
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_lab.workloads import create_workload, pod_template, ready_pods, scale
from nodeherd_simulator.recording import TRACE_KIND, Entry, Header, read_recording
from tests.support import manifests
from tests.support.commands import Commands
from tests.support.records import NOW, flatten, group, node, pod
from tests.support.traces import Simulated, recording
from tests.support.waiting import wait_for


def entry(at, *puts, gone=()):
    return Entry(at, Change(tuple(flatten(puts)), tuple(gone)))


def text_of(*entries, version=1):
    lines = (Header(TRACE_KIND, version, NOW, "9.0"), *entries)
    return b"".join(msgspec.json.encode(line) + b"\n" for line in lines).decode()


def lives(*entries):
    pods = read_recording(text_of(*entries), "trace").pods
    return {one.name.partition("/")[2]: (one.start, one.end, one.is_job) for one in pods}


def test_a_cluster_is_recorded_until_ctrl_c_and_then_simulated(start_lab, tmp_path):
    lab, trace = start_lab([group(target_size=3)]), tmp_path / "trace.jsonl"
    apart = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    web = pod_template("web", annotations={"note": "hunter2"}, affinity=rule)
    web["spec"]["containers"][0] |= {"env": [{"name": "PASSWORD", "value": "hunter2"}]}
    web["spec"]["containers"][0] |= {"args": ["--password=hunter2"]}
    create_workload(lab.api, "deployments", "web", 1, web)
    create_workload(lab.api, "daemonsets", "agent", None, pod_template("agent"))
    budget = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": "50%"}
    budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
    lab.api.request("POST", budgets, {"metadata": {"name": "web"}, "spec": budget})
    wait_for(lambda: ready_pods(lab.api, "web"), "the first pod")

    def recorded():
        return read_recording(trace.read_text(), "trace")

    with recording(lab, trace) as first_words:
        assert " on 3 nodes" in first_words
        scale(lab.api, "web", 2)
        wait_for(lambda: sum(bool(one.ran_on) for one in recorded().pods) == 2, "the second")
    assert "hunter2" not in trace.read_text()
    assert recorded().budgets["default/web"].min_available == "50%"
    assert "default/agent" in {record.key for record in recorded().objects}

    # The group has no template, and the rule that keeps the pods apart needs a second machine.
    groups = manifests.save(tmp_path / "groups", {"groups": [manifests.group(template=None)]})
    run = Simulated(tmp_path, "--trace", trace, "--groups", groups, "--for=1h")
    assert len({stay["machine"] for stay in run.stays}) == len(run.machines) == 2
    assert run.answer["recorded"] == {"bill": 0.6, "nodeHours": 3}

    commands, kept = Commands({"KUBECONFIG": str(lab.kubeconfig)}), trace.read_text()
    assert "File exists" in commands.text("record", "--trace", trace, status=2)
    assert trace.read_text() == kept


def test_a_recording_ends_by_itself(control_plane, tmp_path):
    trace = tmp_path / "trace.jsonl"
    flags = ["--trace", trace, "--for=300ms", "--kubeconfig", control_plane.kubeconfig]
    subprocess.run([*NODEHERD, "record", *flags], check=True)
    assert read_recording(trace.read_text(), "trace").length == 0.3


def test_a_pod_that_replaces_an_evicted_one_goes_on_with_its_life():
    shape, first = pod("web-1", on="n1")
    assert lives(
        entry(0, shape, first),
        entry(10, pod("web-2"), replace(first, deleted_at=NOW + 40)),
        entry(40, gone=[("Pod", first.key)]),
        entry(50, gone=[("Pod", "default/web-2")]),
        entry(60, pod("web-3")),
    ) == {"web-1": (0, 50, False), "web-3": (60, math.inf, False)}


def test_a_job_needs_the_time_that_it_ran_and_not_the_time_that_it_waited():
    owner = Owner("Job", "train")
    assert lives(
        entry(10, pod("train-1", owner=owner), pod("train-2", owner=owner)),
        entry(70, pod("train-1", owner=owner, on="n1")),
        entry(100, gone=[("Pod", "default/train-1"), ("Pod", "default/train-2")]),
    ) == {"train-1": (10, 40, True), "train-2": (10, 100, False)}


def test_daemons_are_left_to_their_daemon_set_and_a_name_may_come_again():
    assert lives(
        entry(0, pod("agent-1", daemon=True), pod("etcd", static=True), pod("db-0")),
        entry(10, gone=[("Pod", "default/db-0")]),
        entry(90, pod("db-0", uid="another")),
    ) == {"db-0": (0, 10, False), "db-0#2": (90, math.inf, False)}


def test_both_bills_are_for_the_groups_nodes_and_their_pods(tmp_path):
    zoned = pod("web-1", on="n1", node_selector={ZONE: "b"})
    nodes = [node("n1", labels={ZONE: "b"}), node("control", pool="other")]
    (tmp_path / "trace").write_text(
        text_of(
            entry(0, nodes, zoned, pod("dns-1", on="control")),
            entry(900, node("n2", labels={ZONE: "b"})),
            entry(2700, gone=[("Node", "n2")]),
            entry(3600),
        )
    )
    groups = manifests.save(tmp_path / "groups", {"groups": [manifests.group()]})
    run = Simulated(tmp_path, "--trace", tmp_path / "trace", "--groups", groups)
    assert run.answer["recorded"] == {"bill": 0.3, "nodeHours": 1.5}
    assert [stay["pod"] for stay in run.stays] == ["default/web-1"]
    assert "in no group (1, such as control)" in run.stderr
    assert "heard nothing for 15m" in run.stderr


def test_a_last_line_that_was_cut_short_is_left_out():
    trace = read_recording(text_of(entry(0, pod("web-1")), entry(9, pod("web-2")))[:-20], "trace")
    assert [one.name for one in trace.pods] == ["default/web-1"]
    assert trace.warnings == ["trace: line 3 was cut short, and is left out."]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (text_of(version=2), "version 2, from nodeherd 9.0"),
        ('{"kind": "List", "items": []}', "line 1: is not how"),
        (text_of(entry(0)) + "{\n" + text_of(entry(1)), "line 3: "),
        (text_of(entry(5), entry(4)), "line 3: its time"),
        (text_of(entry(0, pod("web-1")[1])), "line 2: no line before it has the shape"),
    ],
)
def test_a_newer_or_damaged_recording_is_refused(text, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_recording(text, "trace")
