import re

import pytest

from scripts.write_docs import DOCS, PAGES, current
from tests.compat.test_flags import DEFAULTS


@pytest.mark.parametrize("page", PAGES)
def test_generated_tables_are_current(page):
    assert (DOCS / page).read_text(encoding="utf-8") == current(page), "run `make docs`"


def test_every_flag_of_cluster_autoscaler_is_in_a_table():
    page = (DOCS / "from-cluster-autoscaler.md").read_text(encoding="utf-8")
    first_cells = "".join(re.findall(r"^\|[^|]*", page, re.MULTILINE))
    listed = set(re.findall(r"`(--[a-z0-9-]+)`", first_cells))
    assert {flag.partition("=")[0] for flag in DEFAULTS} - listed == set()
