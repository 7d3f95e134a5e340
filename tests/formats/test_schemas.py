"""A change to a stored type keeps the rules of docs/upgrading.md."""

from enum import StrEnum

import msgspec
import pytest

from nodeherd.model.base import Tagged, Value
from nodeherd.store.formats import EPOCH_FORMAT
from tests.formats.schemas import EPOCH, OTHERS, Comparison, current_schemas

IF_UNRELEASED = "if these samples' release is not out yet, run: python -m tests.formats.write"


@pytest.fixture(scope="module")
def current():
    return current_schemas()


def test_nothing_that_a_release_stored_would_be_refused_lost_or_misread(release, current):
    old = release["schemas"]
    roots = [name for name in old if name in EPOCH | OTHERS or name.startswith("answer ")]
    lost = [line for root in roots for line in Comparison(old, current, root).lost]
    assert lost == [], IF_UNRELEASED


def test_the_epochs_format_rises_with_each_new_kind_or_value(release, current):
    old = release["schemas"]
    gained = [line for root in EPOCH for line in Comparison(old, current, root).gained]
    assert not gained or old["epochFormat"] < EPOCH_FORMAT, f"{gained}; {IF_UNRELEASED}"


def compared(old, new):
    def schemas(fields):
        kind = msgspec.defstruct("Stored", fields, bases=(Value,), frozen=True)
        (root,), types = msgspec.json.schema_components([kind], ref_template="{name}")
        return {"it": root, **types}

    found = Comparison(schemas(old), schemas(new), "it")
    return found.lost, found.gained


A, B, C = (msgspec.defstruct(name, [], bases=(Tagged,), frozen=True) for name in "ABC")
ONE, TWO = StrEnum("Stage", "a"), StrEnum("Stage", "a b")


@pytest.mark.parametrize(
    ("old", "new", "lost", "gained"),
    [
        ([("a", int)], [("a", int), ("b", int, 0)], [], []),
        ([("a", int)], [("a", int), ("b", int)], ["it.b needs a default"], []),
        ([("a", int, 0)], [("b", int, 0)], ["it.a is gone"], []),
        ([("a", int, 0)], [("a", int, 1)], ["it.a has another default"], []),
        ([("a", list[int])], [("a", list[str])], ["it.a[] has another type"], []),
        ([("a", ONE)], [("a", TWO)], [], ["it.a can be 'b'"]),
        ([("a", TWO | None)], [("a", ONE | None)], ["it.a(an enum) cannot be 'b'"], []),
        ([("a", A | B)], [("a", A | C)], ["it.a cannot be B"], ["it.a can be C"]),
    ],
)
def test_the_comparison_finds_each_kind_of_change(old, new, lost, gained):
    assert compared(old, new) == (lost, gained)
