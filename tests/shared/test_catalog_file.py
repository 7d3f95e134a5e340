import re

import pytest

from nodeherd.catalog_file import LAYOUT, read_catalog
from nodeherd.model.errors import BadInput
from nodeherd.model.quantities import CPU, GPU, MEMORY, PODS
from tests.support.catalogs import CATALOG, HEADER, ROWS, save_catalog

EUROPEAN = re.sub(r"(\d)\.(\d+)$", r"\1,\2", CATALOG.replace(",", ";"), flags=re.MULTILINE)


def test_a_row(tmp_path):
    kind = read_catalog(save_catalog(tmp_path)).types["g.xlarge"]
    assert kind.allocatable == {CPU: 4000, MEMORY: 2**34, PODS: 110, GPU: 1}
    assert (kind.architecture, kind.gpu_model, kind.price_per_hour) == ("amd64", "a10g", 1.006)


@pytest.mark.parametrize(
    "saved",
    [
        CATALOG.replace("\n", "\r\n").encode("utf-8-sig"),
        CATALOG.replace(",", "\t").encode("utf-16"),
        f"Prices of July,,\n,,\n{CATALOG},,,\n",
        CATALOG.replace(HEADER, HEADER.replace("_", " ").title()),
        "\n".join([HEADER, *reversed(ROWS), ROWS[0]]),
        EUROPEAN,
        EUROPEAN.replace(";16384;", ";16.384;"),
        CATALOG.replace(",65536,", ',"65,536",').replace(",110,", ",110.0,$"),
        CATALOG.replace("amd64", "x86_64").replace("a10g", "A10G").replace("0.15", "1.5E-01"),
    ],
)
def test_as_a_spreadsheet_saves_it(tmp_path, saved):
    clean = read_catalog(save_catalog(tmp_path))
    assert read_catalog(save_catalog(tmp_path, saved)) == clean


def test_a_type_with_no_price_is_not_free(tmp_path):
    catalog = read_catalog(save_catalog(tmp_path, CATALOG.replace("0.15", "").replace("3.2", "0")))
    assert not {"c.xlarge", "g.4xlarge"} & catalog.types.keys()
    assert "2, such as c.xlarge" in catalog.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (HEADER, "has no instance type with a price"),
        ("groups: []", "is not a CSV file with the header type,"),
        (CATALOG.replace(",max_pods", ",pods"), "line 1: the header has no column max_pods"),
        (CATALOG.replace("0.15", "0,15"), "line 3, column 13: the row has 13 cells"),
        (CATALOG.replace("0.15", "-1"), "line 3, column price_per_hour: '-1' is not a price"),
        (CATALOG.replace("0.15", "nan"), "'nan' is not a price"),
        (CATALOG.replace("1.006", '"1,006"'), "'1,006' may have a decimal or a thousands"),
        (CATALOG.replace(",2000,", ",2.000,"), "'2.000' may have a decimal or a thousands"),
        (CATALOG.replace(",2000,", ",1.9,"), "line 5, column allocatable_millicpu: '1.9' is not"),
        (CATALOG.replace(",2000,", ",3000,"), "3000 is more than the 2 of vcpus"),
        (CATALOG.replace("arm64", "sparc"), "line 7, column arch: 'sparc' is neither"),
        (CATALOG.replace(",t4,", ",,"), "column gpu_name: is empty"),
        (CATALOG.replace("c.xlarge", "m.xlarge"), "'m.xlarge' is also on line 2, and differs"),
        pytest.param(
            CATALOG + f"{ROWS[0]}\n" * LAYOUT.most_rows, "limited to 10,000 rows", id="too long"
        ),
    ],
)
def test_the_cause_is_named(tmp_path, text, cause):
    with pytest.raises(BadInput, match=f"types.csv: .*{re.escape(cause)}"):
        read_catalog(save_catalog(tmp_path, text))
