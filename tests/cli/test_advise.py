import random
from dataclasses import replace
from itertools import combinations

import pytest
import yaml

from nodeherd.catalog_file import read_catalog
from nodeherd.clouds.aws.api import Aws
from nodeherd.clouds.aws.catalog import fetch_catalog
from nodeherd.groups_file import read_groups
from nodeherd.model.keys import INSTANCE_TYPE, ZONE
from nodeherd.model.quantities import CPU, GPU, MEMORY, PODS
from nodeherd_lab.aws.state import REGION
from tests.support import devices, growing, records, traces
from tests.support.aws_account import Account
from tests.support.catalogs import CATALOG, HEADER, save_catalog
from tests.support.commands import Commands
from tests.support.manifests import (
    container,
    file_flags,
    group,
    node,
    plan_of,
    pod,
    template,
    workload,
)

nodeherd = Commands({})
TAINT = {"key": "dedicated", "value": "y", "effect": "NoSchedule"}


def typed(name="general", kind="m.xlarge", price=0.2, labels=None, taints=(), gpus=0, **fields):
    made = group(name, price=price, **fields)
    made["template"] |= {"labels": {INSTANCE_TYPE: kind} | (labels or {}), "taints": list(taints)}
    made["template"]["allocatable"] |= {GPU: gpus} if gpus else {}
    return made


def pods(app, count, cpu="1", memory="1Gi", gpus=0, on="", **spec):
    asks = container(resources={"requests": {"cpu": cpu, "memory": memory, GPU: gpus}})
    return [pod(f"{app}-{n}", on=on, containers=[asks], **spec) for n in range(count)]


# On today's one group, the first need 10 nodes and the second 8.
MIXED = [*pods("web", 40), *pods("cache", 8, memory="16Gi")]


@pytest.fixture
def advise(tmp_path):
    def run(cluster, groups, *flags, catalog=CATALOG, output="json"):
        inputs = [
            *file_flags(tmp_path, cluster, groups),
            "--catalog",
            save_catalog(tmp_path, catalog),
        ]
        if output == "json":
            return nodeherd.json("advise", *inputs, *flags)
        return nodeherd.run("advise", *inputs, *flags, "-o", output)

    return run


def types_in(advice):
    return [one["instanceType"] for one in advice["groups"]]


def test_each_step_saves_what_plan_then_confirms(advise, tmp_path):
    advice = advise(MIXED, [typed()])

    steps = [(one["instanceType"], one["savedPerHour"]) for one in advice["groups"]]
    assert steps == [("r.xlarge", 1.0), ("c.xlarge", 0.5)]
    assert (advice["todayPerHour"], advice["savedPerHour"], advice["estimated"]) == (
        3.6,
        1.5,
        False,
    )
    assert 2.0 < advice["lowerBoundPerHour"] <= 2.1
    assert advice["neverWorthBuying"] == ["general"]
    (tmp_path / "advised.yaml").write_text(advise(MIXED, [typed()], output="groups").stdout)
    plan = plan_of("-f", tmp_path / "cluster.json", "--groups", tmp_path / "advised.yaml")
    assert plan["cost"]["addedPerHour"] == 2.1
    assert types_in(advise(MIXED, [typed()], "--max-groups=1")) == ["r.xlarge"]


def test_the_table_has_the_steps_and_both_kinds_of_entry(advise):
    shown = advise(MIXED, [typed()], output="table").stdout
    assert shown.startswith("Add 2 groups. That saves $1.500 an hour, $1,095 a month: 41.7%")
    for part in ("Never worth buying for these pods: general", "\ngroups:\n", "managedNodeGroups:"):
        assert part in shown


def test_running_pods_count_and_new_nodes_get_their_daemon_sets(advise):
    agent = pod("agent-1", "1", "n1", "DaemonSet")
    advice = advise([node("n1"), agent, *pods("web", 3, on="n1"), *pods("api", 9)], [typed()])
    assert (advice["pods"], advice["groups"][0]["nodes"], advice["savedPerHour"]) == (12, 4, 0.2)


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ((), "c.xlarge"),
        (("--allow=arm",), "cg.xlarge"),
        (("--allow=burstable",), "t.xlarge"),
        (("--exclude=C*",), None),
    ],
)
def test_what_a_new_group_may_be(advise, flags, chosen):
    assert types_in(advise(pods("web", 40), [typed()], *flags)) == [chosen] * bool(chosen)


def test_arm_and_spot_are_shown_apart_and_spot_as_an_estimate(advise):
    advice = advise(pods("web", 40), [typed()])
    assert advice["whatIf"] == {
        "arm": {"savedPerHour": 0.3, "estimated": False},
        "spot": {"savedPerHour": 0.9, "estimated": True},
    }
    x86 = {"kubernetes.io/arch": "amd64"}
    pinned = advise(pods("web", 40, nodeSelector=x86), [typed(labels=x86)])
    assert pinned["whatIf"]["arm"]["savedPerHour"] == 0


def test_the_gpu_model_is_kept_unless_asked(advise):
    inputs = pods("train", 8, gpus=1), [typed("gpu", "g.xlarge", 1.006, gpus=1)]
    assert types_in(advise(*inputs)) == ["g.4xlarge"]
    assert types_in(advise(*inputs, "--allow=other-gpus")) == ["old.xlarge"]
    unknown = advise(inputs[0], [typed("gpu", "other", 1.006, gpus=1)], output="table")
    assert "Add no group" in unknown.stdout
    assert "gpu: its GPU model is unknown" in unknown.stderr


def test_a_new_group_has_its_models_labels_taints_and_zones(advise, tmp_path):
    labels = {"team": "1e3", "node-role.kubernetes.io/shop": "", "on": "no"}
    groups = [typed(), typed("shop", labels=labels, taints=[TAINT], zones=["a", "b"])]
    choosy = pods("web", 40, nodeSelector={"pool": "shop"}, tolerations=[TAINT])

    (added,) = advise(choosy, groups)["groups"]

    (tmp_path / "advised.yaml").write_text(text := advise(choosy, groups, output="groups").stdout)
    *_, model, new = read_groups(tmp_path / "advised.yaml")
    assert (added["modelledOn"], new.key, new.zones) == ("shop", added["name"], ("a", "b"))
    assert new.template.taints == model.template.taints
    assert (labels | {"pool": "shop"}).items() <= new.template.labels.items()
    assert not new.node_selector.items() <= model.template.labels.items()
    assert ZONE not in new.template.labels
    assert ('team: "1e3"' in text, 'value: "y"' in text) == (True, True)

    printed = advise(choosy, groups, output="eksctl")
    assert "the labels node-role.kubernetes.io/shop, so" in printed.stderr
    (eksctl,) = yaml.safe_load(printed.stdout)["managedNodeGroups"]
    assert eksctl == added["eksctl"]
    assert eksctl["labels"].keys() == {"team", "on", "pool", "nodeherd/group"}
    assert (eksctl["taints"], eksctl["availabilityZones"]) == ([TAINT], ["a", "b"])
    aws = Account(records.group(price=None))
    aws.lab.drop_node_tags("general")
    aws.tag(eksctl["tags"])
    seen = aws.poll()
    assert (seen.price, seen.template.taints) == (new.price, new.template.taints)
    assert new.template.allocatable.items() <= seen.template.allocatable.items()
    assert eksctl["labels"].items() <= seen.template.labels.items()


def test_a_new_groups_nodes_are_its_own_though_its_model_selects_them_too(advise, tmp_path):
    choosy = pods("cache", 8, memory="16Gi", nodeSelector={"pool": "general"})
    groups = yaml.safe_load(advise(choosy, [typed()], output="groups").stdout)["groups"]
    later = [node("n1", labels=groups[-1]["template"]["labels"])]
    spend = nodeherd.json("cost", *file_flags(tmp_path, later, groups), "--by=group")
    assert [(one["name"], one["perHour"]) for one in spend["parts"]] == [("r-xlarge", 0.3)]


@pytest.mark.parametrize("label", ["eks.amazonaws.com/nodegroup", INSTANCE_TYPE])
def test_pods_that_select_their_groups_name_or_type_are_named(advise, label):
    own = {label: "m.xlarge"}
    result = advise(pods("web", 40, nodeSelector=own), [typed(labels=own)], output="table")
    assert "Add no group" in result.stdout
    assert f"select nodes by {label} may be kept from every new group: default/" in result.stderr


def test_a_new_type_is_not_promised_the_local_disks_of_its_model(advise):
    cluster = [node("n1"), *devices.lvm(), devices.capacity("n1", "400Gi")]
    cluster += [one for n in range(4) for one in devices.with_volume(f"db-{n}", "300Gi", "lvm")]
    advice = advise(cluster, [typed()])
    assert (advice["todayPerHour"], advice["groups"], advice["neverWorthBuying"]) == (0.8, [], [])


def test_an_on_demand_group_is_worth_keeping_behind_spot_groups(advise):
    groups = [typed(), typed("cheap", price=0.08, spot=True)]
    assert advise(pods("web", 40), groups, "--prefer-spot")["neverWorthBuying"] == ["cheap"]


def test_pods_of_no_group_and_a_pattern_that_matches_nothing_are_named(advise):
    cluster = [node("stray", labels={}), pod("far", on="stray")]
    said = advise(cluster, [typed()], "--exclude=metal", "--exclude=r.*", output="table").stderr
    assert "in no group are left out: default/far" in said
    assert ("--exclude metal matches no" in said, said.count("--exclude")) == (True, 1)


@pytest.mark.parametrize(
    ("flag", "is_named"),
    [
        ("--cores-total=0:39", True),
        ("--cores-total=0:40", False),
        ("--max-price-per-hour=1.4", True),
        ("--max-nodes-per-scaleup=1", False),
    ],
)
def test_a_limit_that_the_mix_would_pass_is_named(advise, flag, is_named):
    result = advise(pods("web", 40), [typed()], flag, output="table")
    assert "saves $0.500 an hour" in result.stdout
    assert (f"10 of c-xlarge, and they would pass {flag[:12]}" in result.stderr) is is_named


def test_a_types_name_stays_text(advise):
    odd = CATALOG.replace("c.xlarge", '"no: [x] #\n- y"')
    for output, key in (("groups", "groups"), ("eksctl", "managedNodeGroups")):
        entry = yaml.safe_load(
            advise(pods("web", 40), [typed()], catalog=odd, output=output).stdout
        )
        new = entry[key][-1]
        kind = new.get("instanceType") or new["template"]["labels"][INSTANCE_TYPE]
        assert (new["name"], kind) == ("no-x-y", "no: [x] #\n- y")


def test_a_group_with_no_price_has_the_catalogs_or_else_marks_the_saving(advise):
    priced = advise(pods("web", 40), [typed(price=None)])
    assert (priced["savedPerHour"], priced["estimated"]) == (0.5, False)
    assert advise(pods("web", 40), [typed(kind="other", price=None)])["estimated"]


def test_both_mixes_are_for_the_same_pods(advise):
    cluster = [*pods("web", 40), *pods("huge", 1, memory="40Gi")]
    result = advise(cluster, [typed(maxSize=2)], output="table")
    assert "saves $0.500 an hour" in result.stdout
    assert "left out: default/huge-0" in result.stderr
    assert "maximum sizes of general" in result.stderr


def test_pods_that_keep_apart_are_not_promised_a_large_node(advise):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "a"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    large = f"{CATALOG}big,amd64,m,5,64,262144,0,,64000,262144,110,0.4\n"
    advice = advise(pods("a", 10, affinity=apart), [typed()], catalog=large)
    assert (types_in(advice), advice["savedPerHour"]) == (["c.xlarge"], 0.5)


def test_pods_that_are_spread_over_zones_stay_so(advise):
    rule = {"topologyKey": ZONE, "maxSkew": 1, "labelSelector": {"matchLabels": {"app": "web"}}}
    cluster = [node(zone, labels={"pool": zone, ZONE: zone}) for zone in "ab"]
    cluster += pods("web", 16, topologySpreadConstraints=[rule])
    advice = advise(cluster, [typed(zone, zones=[zone]) for zone in "ab"], "--max-groups=1")
    assert (advice["groups"][0]["nodes"], len(advice["neverWorthBuying"])) == (2, 1)


@pytest.mark.parametrize("seed", range(4))
def test_no_other_pair_of_types_would_save_much_more(advise, tmp_path, seed):
    dice = random.Random(seed)
    sizes = [(cpu, cpu * ratio) for cpu in (2, 8) for ratio in (2, 4, 8)]
    rows = [
        f"t{cpu}-{gib},amd64,m,5,{cpu},{gib << 10},0,,{cpu}000,{gib << 10},110,"
        f"{(0.03 * cpu + 0.004 * gib) * dice.uniform(0.8, 1.1):.4f}"
        for cpu, gib in sizes
    ]
    apps = [(f"app{n}", dice.randint(2, 6), f"{dice.choice([500, 1500])}m") for n in range(3)]
    apps = [(*app, f"{dice.choice([1, 3, 9])}Gi") for app in apps]

    cluster = [one for app in apps for one in pods(*app)]
    advice = advise(cluster, [typed()], "--max-groups=2", catalog="\n".join([HEADER, *rows]))

    offered = [
        records.group(
            name, one.allocatable[CPU] // 1000, one.allocatable[MEMORY], one.price_per_hour
        )
        for name, one in read_catalog(tmp_path / "types.csv").types.items()
    ]
    waiting = [growing.pods(app, n, cpu=cpu, memory=memory) for app, n, cpu, memory in apps]
    best = min(
        growing.grow(records.group(), *pair, waiting).cost.added_per_hour
        for pair in combinations(offered, 2)
    )
    assert advice["lowerBoundPerHour"] <= best + 1e-6
    assert advice["advisedPerHour"] <= 1.01 * best


@pytest.mark.soak
def test_figures_that_the_solver_cannot_make_tight_are_called_rough(advise):
    dice, teams = random.Random(1), [f"team{number}" for number in range(10)]
    cluster = []
    for number in range(400):
        cpu = dice.randrange(100, 2000, 10)
        selector = {"pool": teams[number % 10]} if number % 3 == 0 else {}
        size = f"{cpu}m", f"{cpu * dice.choice([1, 2, 4, 8])}Mi"
        cluster += pods(f"app{number}", 3, *size, nodeSelector=selector)
    groups = [typed(team, maxSize=900) for team in teams]
    assert "the figures are rough" in advise(cluster, groups, output="table").stderr
    assert "rough" not in advise(MIXED, [typed()], output="table").stderr


def test_from_a_trace_and_checked_by_simulate(tmp_path):
    rows = [traces.Row(f"web-{n}", 0, 3600 if n < 8 else 1800) for n in range(24)]
    rows.append(traces.Row("rare-1", 0, 1, memory="60Gi"))
    roomy = typed("roomy", "r.xlarge", 0.3)
    roomy["template"]["allocatable"]["memory"] = "64Gi"
    agent = workload("DaemonSet", "agent", template("agent", "0"))
    flags = traces.file_flags(tmp_path, rows, [typed(), roomy], [agent])
    asking = ["advise", *flags, "--catalog", save_catalog(tmp_path)]

    average, late = nodeherd.json(*asking), nodeherd.json(*asking, "--at=45m")

    assert (average["pods"], late["pods"], types_in(average)) == (16, 8, ["c.xlarge"])
    assert average["neverWorthBuying"] == ["general"]
    (advised := tmp_path / "advised.yaml").write_text(nodeherd.run(*asking, "-o", "groups").stdout)
    run = nodeherd.json(
        "simulate", *flags, "--from=1m", "--for=10m", "--compare", f"--groups {advised}"
    )
    assert run["compare"][0]["bill"] == pytest.approx(0.75 * run["bill"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--catalog=aws", "--at=1h"], "--at goes with --trace"),
        (["--catalog=aws", "--trace=a.csv"], "--trace needs --groups"),
        (["--catalog=-", "-f", "-"], "standard input can be read only once"),
        (["--catalog=missing.csv"], "missing.csv: cannot be read"),
        ([], "--catalog"),
    ],
)
def test_bad_input(flags, cause):
    assert cause in nodeherd.text("advise", *flags, status=2)


def test_aws_gives_the_catalog_and_is_only_read():
    aws = Account()
    aws.lab.account.instance_types |= {
        f"x{n}.large": replace(aws.lab.account.instance_types["m5.large"], name=f"x{n}.large")
        for n in range(120)
    }
    aws.lab.account.list_prices |= {f"x{n}.large": 1 + n for n in range(120)}

    catalog = fetch_catalog(Aws(aws), REGION, 0.0)

    types = catalog.types
    assert types.keys() == aws.lab.account.list_prices.keys()
    assert types["m5.xlarge"].allocatable == {CPU: 3920, MEMORY: 14_571 * 2**20, PODS: 58}
    assert (types["x119.large"].price_per_hour, types["m6g.xlarge"].architecture) == (120, "arm64")
    assert (types["g5.8xlarge"].gpu_model, types["g5.8xlarge"].allocatable[GPU]) == ("a10g", 1)
    assert [name for name, one in types.items() if one.burstable] == ["t3.medium"]
    assert "Spot prices are estimated" in catalog.warnings[0]
    assert all(call.operation.startswith(("Describe", "Get")) for call in aws.lab.calls)
