import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as reference

from nodeherd.model.quantities import LARGEST_AMOUNT, format_quantity, parse_quantity
from tests.support.fuzzing import odd_text, value_or_complaint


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


@given(
    st.sampled_from(["cpu", "memory"]),
    odd_text(*"0123456789.eE+-kMmn", "Ki", "Ei", "e999", "e-999") | st.integers() | st.floats(),
)
@example("cpu", "9" * 10**6)
@example("cpu", "1e" + "9" * 9)
def test_anything_is_a_bounded_amount_or_is_refused_briefly(resource, quantity):
    amount = value_or_complaint(lambda it: parse_quantity(resource, it), quantity, "not a quantity")
    assert amount is None or (type(amount) is int and 0 <= amount <= LARGEST_AMOUNT)


def test_a_number_too_long_for_python_to_write_is_capped_or_refused():
    assert parse_quantity("cpu", 10**5000) == LARGEST_AMOUNT
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity("cpu", -(10**5000))


def test_true_is_no_quantity_though_it_equals_one_that_was_cached():
    assert parse_quantity("cpu", 1) == 1000
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity("cpu", True)
