import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as reference

from nodeherd.model.quantities import LARGEST_AMOUNT, format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "500m", 500),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", ".5", 500),
        ("cpu", "1n", 1),
        ("cpu", "1e-05", 1),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "100m", 1),
        ("memory", "1e3", 1000),
        ("memory", "129M", 129_000_000),
        ("memory", "1E", LARGEST_AMOUNT),
    ],
)
def test_reads_as_kubernetes_does(resource, quantity, amount):
    assert parse_quantity(resource, quantity) == amount


@pytest.mark.parametrize("quantity", ["", "1GB", "1gi", "1K", "-1", "1 Gi", "1,5", "nan", "1e9999"])
def test_refuses_what_is_no_quantity(quantity):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity("memory", quantity)


@given(st.text("0123456789.eE+-KMGimnk ", max_size=8))
def test_agrees_with_the_kubernetes_client_on_whatever_it_accepts(text):
    try:
        amount = parse_quantity("memory", text)
    except ValueError:
        return
    exact = reference(text.strip())
    assert amount == LARGEST_AMOUNT <= exact or amount - 1 < exact <= amount


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [("cpu", 3770, "3.77"), ("cpu", 10_000, "10"), ("cpu", 0, "0"), ("memory", 3 << 29, "1.5Gi")],
)
def test_formats_for_people(resource, amount, text):
    assert format_quantity(resource, amount) == text
