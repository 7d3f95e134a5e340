import json
import re
from html.parser import HTMLParser

import pytest

from scripts.write_docs import DOCS
from tests.support.manifests import container, file_flags, group, node, pod, run_plan

HOSTILE = "[bold]<script>x</script>\x1b[2J\u202e\"'"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.tiles = set(), {}
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "li":
            name, *lines = dict(attributes)["title"].split("\n")
            self.tiles[name] = [dict(attributes)["class"], *lines[:-1]]


def test_pods_of_one_owner_share_a_row_and_causes_have_numbers(tmp_path):
    pods = [*(pod(f"web-{n}") for n in range(30)), pod("big-1", "6")]
    table = run_plan(*file_flags(tmp_path, pods)).stdout
    assert table.startswith("Add 8 nodes. That costs $1.600 an hour, $1,168 a month.")
    assert re.search(r"^default/web +30 +new-node +on 8 new nodes of general$", table, re.M)
    assert re.search(r"^default/big-1 +1 +unplaceable +general: needs 6 CPU.* 4", table, re.M)
    assert len(table.splitlines()) < 12


def test_names_stay_text(tmp_path):
    flags = file_flags(tmp_path, [node(HOSTILE), pod(HOSTILE, "9")], [group(), group(HOSTILE)])
    table = run_plan(*flags).stdout
    assert table.count("[bold]<script>x</script>\\x1b[2J") >= 3
    assert "\x1b" not in table
    html = run_plan(*flags, "-o", "html").stdout
    assert not {"\x1b", "\u202e"} & set(html)
    assert "\\x1b[2J\\u202e" in html
    page = Page(html)
    assert not page.tags & {"script", "link", "img"}
    assert any(name.startswith("[bold]<script>") for name in page.tiles)


def test_no_output_holds_a_pods_secrets(tmp_path):
    app = container("9", env=[{"name": "TOKEN", "value": "planted"}], args=["--key=planted"])
    flags = file_flags(tmp_path, [node("n1"), pod("web-1", containers=[app])])
    for form in ("table", "json", "html"):
        printed = run_plan(*flags, "-o", form).output
        assert "default/web" in printed
        assert "planted" not in printed


def test_the_page_draws_each_node_before_and_after(tmp_path):
    cluster = [node("n1"), node("n2"), pod("web-1", "2200m", "n1"), pod("web-2", "1", "n2")]
    flags = file_flags(tmp_path, [*cluster, pod("big-1", "3500m")])
    assert Page(run_plan(*flags, "-o", "html").stdout).tiles == {
        "n1": ["keep", "Before: 55% CPU, 0% memory", "After: 80% CPU, 0% memory"],
        "n2": ["remove", "Before: 25% CPU, 0% memory"],
        "general-new-1": ["add", "After: 88% CPU, 0% memory"],
    }


@pytest.mark.parametrize(
    ("pattern", "labels"),
    [
        ("ip-10-0-{}.eu-west-1.compute.internal", ["ip-10-0-12-34", "ip-10-0-12-35"]),
        ("gke-production-europe-default-pool-1a2b3c4d-{}", ["…1a2b3c4d-12-34", "…1a2b3c4d-12-35"]),
        ("aks-nodepool1-12345678-vmss0000{}", ["…vmss000012-34", "…vmss000012-35"]),
        ("10.0.{}", ["10.0.12-34", "10.0.12-35"]),
    ],
)
def test_a_tile_shows_the_part_of_a_name_that_differs(tmp_path, pattern, labels):
    cluster = [node(pattern.format(end)) for end in ("12-34", "12-35")]
    page = run_plan(*file_flags(tmp_path, cluster), "-o", "html").stdout
    assert re.findall("<b>(.*?)</b>", page) == labels


def test_blockers_are_ranked_by_money(tmp_path):
    pinned = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}
    cluster = [
        *(node(name) for name in ("n1", "n2")),
        node("n3", labels={"pool": "dear"}),
        pod("cache-1", on="n1", metadata=pinned),
        pod("cache-2", on="n2", metadata=pinned),
        pod("debug", on="n3", owner=""),
    ]
    flags = file_flags(tmp_path, cluster, [group(), group("dear", price=1)])
    page = run_plan(*flags, "-o", "html").stdout
    assert re.findall(r'"number">(\$[\d,]+)</td>\s*<td>(.*?)</td>', page) == [
        ("$730", "pod default/debug"),
        ("$292", "ReplicaSet default/cache"),
    ]


def test_replacement_says_what_it_would_save_on_estimated_prices(tmp_path):
    groups = [group("general", "16", None), group("small", "4", None)]
    flags = file_flags(tmp_path, [node("n1", "16"), pod("web", "3", on="n1")], groups)
    result = run_plan(*flags, "--replace-with-cheaper")
    assert "No nodes to add or remove" in result.stdout
    assert "it would save about $0.384 an hour more. Give each a pricePerHour" in result.stderr


def test_a_plan_says_what_the_recommended_settings_would_save(tmp_path):
    groups = [group("general", "16", 0.8), group("small", "4", 0.2)]
    flags = file_flags(tmp_path, [node("n1", "16"), pod("web", "3", on="n1")], groups)
    for output in ("table", "html"):
        assert "would save a further $0.600 an hour" in run_plan(*flags, "-o", output).stdout
    given, recommended = (
        json.loads(run_plan(*flags, *more, "-o", "json").stdout)["cost"]
        for more in ([], ["--config", DOCS / "recommended.yaml"])
    )
    assert (given["recommendedSavingPerHour"], recommended["recommendedSavingPerHour"]) == (0.6, 0)
    assert (recommended["addedPerHour"], recommended["savedPerHour"]) == (0.2, 0.8)
