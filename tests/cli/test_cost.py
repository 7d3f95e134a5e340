import csv
import io
import json
import random

import pytest

from nodeherd.model.plans import Memory
from nodeherd.model.policy import Policy
from nodeherd.model.quantities import GPU
from nodeherd_cli.render.cost import CostReport
from nodeherd_planner.decide.situation import Situation
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support import devices, records
from tests.support.catalogs import save_catalog
from tests.support.commands import Commands
from tests.support.manifests import container, file_flags, group, node, pod, run_plan

nodeherd = Commands({})


def sized(name, cpu, memory, on, labels=None, namespace="shop", owner="ReplicaSet"):
    asks = container(resources={"requests": {"cpu": cpu, "memory": memory}})
    about = {"namespace": namespace, "labels": labels or {}}
    return pod(name, on=on, owner=owner, metadata=about, containers=[asks])


# Of a node's 0.192, its 4 CPUs are 0.128 and its 16Gi are 0.064.
CLUSTER = [
    *(node("n1"), node("n2"), node("stray", labels={})),
    sized("web-1", "2", "4Gi", "n1", {"team": "red"}),
    sized("db-1", "1", "8Gi", "n2", namespace="data", owner="StatefulSet"),
    sized("logs-1", "500m", "1Gi", "n1", owner="DaemonSet"),
    sized("elsewhere-1", "1", "1Gi", "stray"),
    sized("pending-1", "1", "1Gi", ""),
]


@pytest.fixture
def flags(tmp_path):
    return file_flags(tmp_path, CLUSTER, [group(price=0.192, prepaid=3)])


def parts_of(answer):
    return {(part["use"], part["name"]): part["perHour"] for part in answer["parts"]}


@pytest.mark.parametrize(
    ("by", "web", "db"),
    [
        ("namespace", "shop", "data"),
        ("owner", "ReplicaSet shop/web", "StatefulSet data/db"),
        ("label:team", "red", ""),
    ],
)
def test_a_pod_pays_for_what_it_requests(flags, by, web, db):
    answer = nodeherd.json("cost", *flags, "--by", by)

    assert (answer["perHour"], answer["estimated"]) == (0.576, False)
    assert parts_of(answer) == {
        ("workloads", web): 0.08,
        ("workloads", db): 0.064,
        ("daemonSets", ""): 0.02,
        ("idle", ""): 0.22,
        ("noNode", ""): 0.192,
    }


def test_the_table_by_group_and_the_nodes_that_are_left_out(flags):
    result = nodeherd.run("cost", *flags, "--by=group")
    row = next(line for line in result.stdout.splitlines() if line.startswith("general"))
    assert row.split()[:7] == ["general", "2", "$0.144", "$0.020", "$0.220", "$0.192", "$0.576"]
    assert "in no group are left out: stray" in result.stderr


@pytest.mark.parametrize(("resource", "count"), [(GPU, 2), ("nvidia.com/mig-1g.10gb", 14)])
def test_gpus_bear_most_of_their_nodes_price(resource, count):
    size = records.resources(cpu=4, memory="16Gi") | {resource: count}
    train = records.pod("train", requests={resource: count // 2}, on="n1")
    parts = records.group(price=2 * 1.592), records.node("n1", allocatable=size), train
    situation = Situation(Snapshot(records.records_of(*parts)), Memory(), Policy(), records.NOW)
    assert CostReport(situation, "namespace").rows[0].total.per_hour == pytest.approx(1.4)


def test_gpus_that_come_by_dra_are_paid_for_by_the_pods_that_claim_them(tmp_path):
    cluster = [node("n1"), devices.resource_slice("n1", 4)]
    cluster += devices.running_with_device("own-1", "n1", cpu="0")
    cluster += [devices.resource_claim("two", on="n1", holds=["d1", "d2"])]
    cluster += [pod(f"{app}-1", "0", "n1", **devices.sharing("two")) for app in "abcd"]
    flags = file_flags(tmp_path, cluster, [group(price=0.192 + 4 * 0.7)])

    parts = nodeherd.json("cost", *flags, "--by=owner")["parts"]

    paid = [part["perHour"] for part in parts]
    assert paid == pytest.approx([0.7, 0.35, 0.35, 0.35, 0.35, 0.892], abs=0.005)


def test_the_replica_sets_of_a_deployment_are_one_owner(tmp_path):
    rollout = []
    for version in ("5d8f", "77c9"):
        rollout.append(sized(f"web-{version}", "1", "0", "n1", {"pod-template-hash": version}))
        rollout[-1]["metadata"]["ownerReferences"][0]["name"] = f"web-{version}"
    answer = nodeherd.json("cost", *file_flags(tmp_path, [node("n1"), *rollout]), "--by=owner")
    assert (answer["parts"][0]["name"], answer["parts"][0]["pods"]) == ("Deployment shop/web", 2)


def test_only_the_sums_that_rest_on_an_estimate_are_marked_until_a_catalog_prices_them(tmp_path):
    labels = {"pool": "guess", "node.kubernetes.io/instance-type": "m.xlarge"}
    cluster = [node("n1"), node("n2", labels=labels), *CLUSTER[3:5]]
    guess = {"name": "guess", "maxSize": 9, "nodeSelector": {"pool": "guess"}}
    flags = file_flags(tmp_path, cluster, [group(), guess])

    answer = nodeherd.json("cost", *flags)
    marked = {part["name"] or part["use"] for part in answer["parts"] if part["estimated"]}
    assert (answer["estimated"], marked) == (True, {"data", "idle"})
    assert nodeherd.text("cost", *flags).count("about $") == 3
    priced = nodeherd.json("cost", *flags, "--catalog", save_catalog(tmp_path))
    assert (priced["perHour"], priced["estimated"]) == (0.4, False)


def test_names_stay_text(tmp_path):
    formula, markup = '=HYPERLINK("x","y")', "<script>x</script>"
    odd = sized("web-1", "1", "1Gi", "n1", {"team": formula}, namespace=markup)
    flags = file_flags(tmp_path, [node("n1"), odd])

    shown = nodeherd.run("cost", *flags, "--by=label:team", "-o", "csv").stdout
    assert [row["name"] for row in csv.DictReader(io.StringIO(shown))] == [f"'{formula}", ""]
    assert "\n[/X] " in nodeherd.text("cost", *flags, "--by=label:[/x]")
    page = run_plan(*flags, "-o", "html").stdout
    assert "<script>" not in page
    assert "&lt;script&gt;x" in page.partition('id="spend"')[2].partition("</table>")[0]


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ([node("n1")], "has no pods, so all room counts as idle"),
        ([node("n1"), pod("web-1", on="n2")], "not in the input are left out: default/web-1"),
        ([node("n1"), *devices.running_with_device("t", "n1")], "without ResourceSlices"),
    ],
)
def test_what_the_input_lacks_is_said(tmp_path, cluster, words):
    assert words in nodeherd.run("cost", *file_flags(tmp_path, cluster)).stderr


def test_an_unknown_view_is_refused(flags):
    assert "label:KEY" in nodeherd.text("cost", *flags, "--by=team", status=2)


def drawn_cluster(dice):
    """With overcommitted nodes, nodes of no size, and more or fewer nodes than were asked for."""
    parts, bill = [records.node("stray", "none"), records.pod("far", on="stray")], 0.0
    for name in "abc":
        nodes, price = dice.randint(0, 4), dice.choice([0, dice.uniform(0.01, 30)])
        target, prepaid = dice.randint(0, 5), dice.choice([0, 0, 6])
        parts.append(records.group(name, price=price, target_size=target, prepaid=prepaid))
        bill += price * max(nodes, target, prepaid)
        for on in (f"{name}{number}" for number in range(nodes)):
            size = records.resources(cpu=dice.choice([0, 2, 64]), memory=dice.choice(["0", "9Gi"]))
            parts.append(records.node(on, name, allocatable=size | {GPU: dice.choice([0, 0, 4])}))
            for number in range(dice.randint(0, 6)):
                asks = records.resources(cpu=dice.choice([0, 0.3, 5]), memory=dice.randrange(2**33))
                about = {
                    "requests": asks | {GPU: dice.choice([0, 0, 2])},
                    "namespace": dice.choice("xyz"),
                    "labels": dice.choice([{}, {"team": "red"}, {"team": "blue"}]),
                    "daemon": dice.random() < 0.2,
                }
                parts.append(records.pod(f"app{number}-{on}", on=on, **about))
    return records.records_of(parts), bill


@pytest.mark.parametrize("seed", range(60))
def test_the_parts_add_up_to_the_bill(seed):
    cluster, bill = drawn_cluster(random.Random(seed))
    situation = Situation(Snapshot(cluster), Memory(), Policy(), records.NOW)
    by_use = []
    for by in ("namespace", "owner", "group", "label:team"):
        answer = json.loads(CostReport(situation, by).as_json())
        amounts = parts_of(answer)
        assert min(amounts.values(), default=0) >= 0
        assert (sum(amounts.values()), answer["perHour"]) == pytest.approx((bill, bill), abs=1e-6)
        by_use.append(sum(amount for (use, _), amount in amounts.items() if use == "workloads"))
    assert by_use == pytest.approx(4 * by_use[:1], abs=1e-6)
