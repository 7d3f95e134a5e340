"""`nodeherd simulate` on CSV traces, judged by its figures and its timeline."""

import os
import subprocess
from collections import Counter
from itertools import pairwise
from random import Random

import pytest

from nodeherd.model.keys import ZONE
from nodeherd.model.quantities import parse_quantity
from nodeherd_cli.commands import simulate
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_planner.planner import LONGEST_SLEEP
from nodeherd_simulator.world import World
from tests.support.commands import Commands
from tests.support.manifests import group, manifest, template, workload
from tests.support.traces import Row, file_flags, simulated

GROUPS = [group("small", "4", 0.2), group("large", "16", 0.7)]
# Two nodes of which each is left with one pod of four.
STEPPED = [Row(f"web-{n}", end=600 + n if n >= 2 else None) for n in range(8)]


def budget(app, **spec):
    spec |= {"selector": {"matchLabels": {"app": app}}}
    return manifest("PodDisruptionBudget", app, spec=spec)


def random_rows(seed):
    dice, rows = Random(seed), []
    for number in range(40):
        start = dice.choice((0, 0, dice.randrange(5000)))
        end = dice.choice((None, start + dice.randrange(1, 3000), start + dice.randrange(1, 300)))
        app = dice.randrange(4)
        kind = "job" if app == 0 else "service"
        rows.append(Row(f"app{app}-{number}", start, end, ("3", "500m", "1", "2")[app], kind))
    return rows


def test_a_job_waits_for_its_machine_runs_its_time_and_the_machine_goes(tmp_path):
    run = simulated(tmp_path, [Row("train-1", 100, 400, "3", "job")], "--for=1h")
    (machine,) = run.machines
    # Ten minutes unneeded, and a few seconds to taint it.
    assert 520 + 600 < machine.pop("to") == run.answer["nodeHours"] * 3600 // 1 + 100 < 520 + 615
    assert machine == {"machine": "general-1", "group": "general", "from": 100, "ready": 220}
    assert run.stays == [
        {"pod": "train-1", "machine": "general-1", "from": 220, "to": 520, "evicted": False}
    ]
    assert run.answer["bill"] == pytest.approx(run.answer["nodeHours"] * 0.2, abs=1e-6)
    # No two such pods share a machine.
    assert run.answer["lowerBound"] == pytest.approx(0.2 * 300 / 3600, abs=2e-6)
    assert run.answer["pendingPodHours"] == pytest.approx(120 / 3600, abs=1e-6)
    assert (run.answer["hours"], run.answer["evictions"]) == (1, 0)


def test_a_run_begins_with_the_minimum_and_with_what_is_left_of_each_pod(tmp_path):
    rows = [Row("gone-1", 0, 500), Row("job-1", 0, 700, kind="job"), Row("web-1", 100, 800)]
    rows.append(Row("late-1", 850, cpu="4"))
    rows.append(Row("later-1", 860, cpu="4"))
    groups = [group(minSize=1, targetSize=3)]
    run = simulated(tmp_path, rows, "--from=10m", "--for=5m", groups=groups)
    assert [(m["from"], m["ready"], m["to"]) for m in run.machines] == [
        (600, 600, 900),
        (860, None, 900),
    ]
    assert {one["pod"]: (one["from"], one["to"]) for one in run.stays} == {
        "job-1": (600, 700),
        "web-1": (600, 800),
        "late-1": (850, 900),
    }


def test_an_evicted_service_has_a_successor_of_its_name(tmp_path):
    run = simulated(tmp_path, STEPPED, "--for=1h")
    (evicted,) = (stay for stay in run.stays if stay["evicted"])
    assert run.stays_of(evicted["pod"]) == [
        (120, evicted["to"], True),
        (evicted["to"], 3600, False),
    ]
    assert run.answer["evictions"] == 1
    assert sorted(machine["to"] < 3600 for machine in run.machines) == [False, True]


def test_a_pause_by_the_brake_is_reported(tmp_path):
    # The newcomer takes the room that two evicted pods were to have, which wait for a machine.
    rows = [Row(f"app{n}-1", end=600 + n if n % 4 >= 2 else None) for n in range(8)]
    evicted_at = min(
        one["to"] for one in simulated(tmp_path, rows, "--for=1h").stays if one["evicted"]
    )
    rows.append(Row("big-1", evicted_at - 0.1, cpu="2"))
    run = simulated(tmp_path, rows, "--for=1h", "--evicted-pod-return-timeout=30s")
    assert "so scale-down stayed paused by nodeherd: ReplicaSet default/app" in run.stderr


def test_a_job_is_never_evicted(tmp_path):
    rows = [Row("a-1", 0, 500, "3", "job"), Row("b-1", 200, 900, "3", "job")]
    rows += [Row("c-1", 0, None, "1", "job"), Row("d-1", 200, None, "1", "job")]
    run = simulated(tmp_path, rows, "--for=2h")
    assert run.answer["evictions"] == 0
    assert [machine["to"] for machine in run.machines] == [7200, 7200]


@pytest.mark.parametrize(
    ("spec", "evictions"), [({"maxUnavailable": 0}, 0), ({"minAvailable": 1}, 1)]
)
def test_a_budget_of_the_files_selects_pods_by_their_owner(tmp_path, spec, evictions):
    run = simulated(tmp_path, STEPPED, "--for=1h", objects=[budget("web", **spec)])
    assert run.answer["evictions"] == evictions


def test_a_daemon_set_takes_its_room_on_every_machine_and_in_the_bound(tmp_path):
    agent = workload("DaemonSet", "agent", template("agent", "1"))
    run = simulated(tmp_path, [Row(f"web-{n}") for n in range(12)], "--for=62m", objects=[agent])
    assert sorted(Counter(stay["machine"] for stay in run.stays).values()) == [3, 3, 3, 3]
    assert run.answer["lowerBound"] == pytest.approx(4 * 0.2, abs=1e-3)


def test_pods_that_must_spread_over_zones_get_a_machine_in_each(tmp_path):
    selector = {"labelSelector": {"matchLabels": {"app": "shop"}}, "topologyKey": ZONE}
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [selector]}}
    shop = workload("Deployment", "shop", template("shop", affinity=rule), replicas=3)
    run = simulated(tmp_path, [], "--for=1h", groups=[group(zones=list("abc"))], objects=[shop])
    assert len({stay["machine"] for stay in run.stays}) == len(run.machines) == 3


def test_workloads_of_the_files_last_throughout(tmp_path):
    objects = [workload("Deployment", "shop", replicas=2)]
    run = simulated(tmp_path, [Row("web-1", 0, 300)], objects=objects)
    assert run.stays_of("default/shop-2") == [(120, 300, False)]


def test_a_replica_set_drops_the_pod_of_its_choice_and_the_names_follow(tmp_path):
    """The trace ends the pod that is alone on the first node. Kubernetes drops one of the pair."""
    rows = [Row("web-1", 0, 1000), Row("filler-1", cpu="3"), Row("web-2", 300), Row("web-3", 300)]
    run = simulated(tmp_path, rows, "--for=20m")
    (renamed,) = (stay for stay in run.stays if "renamedFrom" in stay)
    assert (renamed["renamedFrom"], renamed["machine"]) == ("web-1", "general-1")
    assert run.stays_of(renamed["pod"]) == [(420, 1000, False), (1000, 1200, False)]
    assert run.stays_of("web-1") == [(120, 1000, False)]


def test_a_pod_that_fits_no_group_waits_throughout_and_is_not_in_the_bound(tmp_path):
    run = simulated(tmp_path, [Row("huge-1", cpu="64")], "--for=24h")
    assert (run.answer["bill"], run.answer["lowerBound"]) == (0, 0)
    assert (run.answer["pendingPodHours"], run.answer["neverPlaced"]) == (24, 1)
    assert "1 pod never got a node, and cost nothing: huge-1" in run.stderr
    assert "no node at the end: 1. huge-1: general: needs 64 CPU, a new node has 4" in run.stderr


@pytest.mark.parametrize("seed", range(3))
def test_the_timeline_could_have_happened_and_adds_up_to_the_figures(tmp_path, seed):
    rows, end = random_rows(seed), 7200
    flags = ["--replace-with-cheaper"] * (seed % 2)
    run = simulated(tmp_path, rows, "--for=2h", *flags, groups=GROUPS)
    machines = {machine["machine"]: machine for machine in run.machines}
    cores = {row.pod: parse_quantity("cpu", row.cpu) for row in rows}
    for stay in run.stays:
        machine = machines[stay["machine"]]
        assert machine["from"] + 120 == machine["ready"] <= stay["from"]
        assert stay["to"] <= machine["to"]
        beside = (one for one in run.stays if one["machine"] == stay["machine"])
        used = sum(cores[one["pod"]] for one in beside if one["from"] <= stay["from"] < one["to"])
        assert used <= {"small": 4000, "large": 16000}[machine["group"]]

    waited = 0
    for row in rows:
        stays, due = run.stays_of(row.pod), min(row.end or end, end)
        assert all(first[1] <= second[0] for first, second in pairwise(stays))
        assert all(row.start <= began for began, _, _ in stays)
        if row.kind == "job":
            ((began, ended, evicted),) = stays
            assert (ended, evicted) == (min(began + (row.end or 1e9) - row.start, end), False)
            waited += began - row.start
        else:
            assert all(ended <= due for _, ended, _ in stays)
            waited += due - row.start - sum(ended - began for began, ended, _ in stays)

    prices = {"small": 0.2, "large": 0.7}
    bill = sum(prices[one["group"]] * (one["to"] - one["from"]) for one in run.machines) / 3600
    assert run.answer["bill"] == pytest.approx(bill, abs=1e-5)
    assert run.answer["pendingPodHours"] == pytest.approx(waited / 3600, abs=1e-5)
    assert run.answer["evictions"] == sum(stay["evicted"] for stay in run.stays)
    assert bill / 2 < run.answer["lowerBound"] < bill


def test_jumping_over_quiet_time_changes_nothing(tmp_path, monkeypatch):
    rows = random_rows(1)
    jumped = simulated(tmp_path, rows, "--for=90m", groups=GROUPS)
    monkeypatch.setattr(World, "longest_sleep", LONGEST_SLEEP)
    stepped = simulated(tmp_path, rows, "--for=90m", groups=GROUPS)
    assert jumped.answer["evictions"]
    assert (jumped.machines, jumped.stays) == (stepped.machines, stepped.stays)


def test_the_result_is_the_same_whatever_the_hash_seed_and_the_order_of_rows(tmp_path):
    results = set()
    for seed in (1, 2):
        rows = Random(seed).sample(random_rows(1), 40)
        flags = [*file_flags(tmp_path, rows, GROUPS), "--replace-with-cheaper", "-o", "json"]
        printed = subprocess.check_output(
            [*NODEHERD, "simulate", *flags, "--timeline", tmp_path / "timeline"],
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
        )
        results.add((printed, (tmp_path / "timeline").read_text()))
    assert len(results) == 1


def test_a_comparison_is_a_run_with_its_flags_added(tmp_path):
    (tmp_path / "quick.yaml").write_text("boot-time: 10s")
    others = ["--scale-down-enabled=false --boot-time 1m", f"--config {tmp_path}/quick.yaml"]
    given = ["--for=1h", "--scale-down-unneeded-time=20m"]
    run = simulated(
        tmp_path, STEPPED, *given, *(word for one in others for word in ("--compare", one))
    )
    for flags, compared in zip(others, run.answer["compare"], strict=True):
        alone = simulated(tmp_path, STEPPED, *given, *flags.split()).answer
        assert compared | {"estimated": False} == alone | {"flags": flags}
        assert compared["pendingPodHours"] < run.answer["pendingPodHours"]


def test_the_table_and_the_page_show_each_run_and_keep_names_as_text(tmp_path):
    rows = [*STEPPED, Row("<b>huge</b>\x1b\u202e-1", cpu="64"), Row("too-late", 4000)]
    flags = [*file_flags(tmp_path, rows), "--for=1h", "--compare", "--scale-down-enabled=false"]
    table = Commands({}).run("simulate", *flags).stdout
    assert table.startswith("9 pods over 1h.")
    assert " ".join(table.split("\n")[4].split()[:6]) == (
        "--scale-down-enabled=false $0.40 +49.7% $0.14 191.9% 2.0"
    )
    page = Commands({}).run("simulate", *flags, "-o", "html").stdout
    assert "&lt;b&gt;huge" in page
    assert "<b>" not in page
    assert "\\x1b\\u202e" in page
    assert (page.count("<polyline"), page.count("<title>1 eviction</title>")) == (6, 1)


def test_a_long_run_shows_its_progress_beside_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(simulate, "_PROGRESS_EVERY", 0)
    assert "Simulated 2m of 4m (50%)" in simulated(tmp_path, [Row("web-1", 0, 240)]).stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "say how long to run with --for"),
        (["--for=0s"], "--for"),
        (["--for=2d"], "not a duration"),
        (["--from=-1h"], "negative"),
        (["--for=99999h"], "limited to 100,000,000 seconds"),
        (["--for=1h", "--compare", "--scale-dawn-enabled"], "did you mean --scale-down-enabled"),
        (["--for=1h", "--compare", "--boot-time 'soon"], "No closing quotation"),
        (["--for=1h", "--compare"], "expected settings"),
        (["--for=1h", "--timeline", "missing/timeline"], "--timeline: missing/timeline"),
        (["--for=1h", "--timeline", "trace.csv"], "is an input"),
    ],
)
def test_bad_flags_are_refused(tmp_path, monkeypatch, flags, complaint):
    monkeypatch.chdir(tmp_path)
    files = file_flags(tmp_path, [Row("web-1")])
    assert complaint in Commands({}).run("simulate", *files, *flags, status=2).stderr


def test_a_group_needs_a_template_and_may_have_its_price_estimated(tmp_path):
    rows = [Row("web-1", 0, 3600)]
    files = file_flags(tmp_path, rows, [group(template=None)])
    assert "group general: template" in Commands({}).run("simulate", *files, status=2).stderr
    run = simulated(tmp_path, rows, groups=[group(price=None)])
    assert (run.answer["bill"], run.answer["estimated"]) == (0.192, True)


def test_prepaid_nodes_are_billed_whether_they_run_or_not(tmp_path):
    groups = [group("reserved", "4", 0.3, prepaid=2), group("cheap", "4", 0.2)]
    run = simulated(tmp_path, [Row("web-1", 1800)], "--for=1h", groups=groups)
    assert [one["group"] for one in run.machines] == ["reserved"]
    assert run.answer["bill"] == pytest.approx(0.6)
