"""The pages of `plan` and `simulate`, on a phone, a tablet and a desktop, and by keyboard."""

import pytest

from tests.support import traces
from tests.support.commands import Commands
from tests.support.layout import cut_off
from tests.support.manifests import file_flags, group, node, pod, run_plan

pytestmark = pytest.mark.soak

PHONE = {"width": 360, "is_mobile": True, "has_touch": True}
each_screen = pytest.mark.parametrize(
    "screen", [PHONE, {"width": 720}, {"width": 1280}], ids=["phone", "tablet", "desktop"]
)
TEXT = "html, .scroll, h1, p, dd, th, td, summary, b"
EKS = [f"ip-10-120-143-{last}.eu-central-1.compute.internal" for last in range(200, 206)]
GKE = [f"gke-production-europe-default-pool-1a2b3c4d-x9z{last}" for last in range(6)]
LONG = "a-namespace-with-a-name-as-long-as-kubernetes-allows-one-to-be1"
ODD = "evil\u202egnp.\x1b[2J<b>"


def saved(folder, html):
    (path := folder / "page.html").write_text(html, encoding="utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    cluster = [*map(node, EKS), *(node(name, labels={"pool": "gke"}) for name in GKE)]
    for number, name in enumerate([*EKS[1:], *GKE]):
        cluster += [
            pod(f"debug{'0' * 40}{number}", on=name, owner="", metadata={"namespace": LONG})
        ]
    cluster += [pod(ODD, "64"), *(pod(f"big{number}-1", "3500m") for number in range(30))]
    flags = file_flags(folder, cluster, [group(), group("gke")])
    return saved(folder, run_plan(*flags, "-o", "html").stdout)


@each_screen
def test_all_of_a_plan_can_be_read(visit, plan, screen):
    page = visit(plan, **screen)
    labels = page.locator("li b").all_text_contents()
    assert len(set(labels)) == len(labels) > len(EKS + GKE)
    assert {"ip-10-120-143-205", "…1a2b3c4d-x9z5"} <= set(labels)
    assert "evil\\u202egnp.\\x1b[2J<b>" in page.locator("#pods").inner_text()
    for tile in page.locator("li summary").all()[::7]:
        tile.tap() if screen is PHONE else tile.click()
    assert page.locator("li p:visible").count() == len(labels[::7])
    assert cut_off(page, TEXT) == []


def test_the_keyboard_reaches_every_row_and_every_nodes_reason(visit, plan):
    page = visit(plan)

    def tab_to(target):
        for _ in range(100):
            page.keyboard.press("Tab")
            if target.evaluate("(one) => one === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {target}")

    pods = page.get_by_role("region", name="Pending pods")
    tab_to(pods)
    page.keyboard.press("End")
    page.wait_for_function("(box) => box.scrollTop > 0", arg=pods.element_handle())

    tile = page.locator("li", has_text=GKE[3])
    assert not tile.locator("p").is_visible()
    tab_to(tile.locator("summary"))
    page.keyboard.press("Enter")
    for fact in (GKE[3], "Before: 25% CPU", "Kept: ", "has no controller"):
        assert fact in tile.inner_text()

    tab_to(page.get_by_label("Only nodes that come or go"))
    page.keyboard.press("Space")
    assert not tile.is_visible()
    assert page.locator("li.add").first.is_visible()


@each_screen
def test_all_of_a_simulation_can_be_read(visit, tmp_path, screen):
    rows = [traces.Row(f"web-{n}", 300 * n, 1500 + 300 * n) for n in range(8)]
    flags = traces.file_flags(tmp_path, [*rows, traces.Row(f"{LONG}{ODD}-1", cpu="64")])
    flags += ["--for=2h", "--compare=--scale-down-utilization-threshold=0.8", "-o", "html"]
    page = visit(saved(tmp_path, Commands({}).run("simulate", *flags).stdout), **screen)
    assert "evil\\u202egnp." in page.inner_text("body")
    assert page.locator("tbody tr:visible").count() == 2
    assert cut_off(page, TEXT) == []
