"""Selectors in kubectl's form."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeherd.model.selectors import Requirement, parse_selector, selects

keys = st.sampled_from(["app", "example.com/tier", "in", "notin", "a_1"])
words = st.sampled_from(["web", "1", "v1.2-rc_3", "in"])
spaces = st.sampled_from(["", " ", " \t"])


@st.composite
def terms(draw):
    """A requirement, and one way to write it."""
    key, word, gap = draw(keys), draw(words), draw(spaces)
    several = tuple(draw(st.lists(words, min_size=1, max_size=3)))
    listed = f"{gap}({gap}{f'{gap},{gap}'.join(several)}{gap})"
    forms = [
        (key, "Exists", ()),
        (f"!{gap}{key}", "DoesNotExist", ()),
        (f"{key}{gap}={gap}{word}", "In", (word,)),
        (f"{key}{gap}=={gap}", "In", ("",)),
        (f"{key}{gap}!={gap}{word}", "NotIn", (word,)),
        (f"{key} in{listed}", "In", several),
        (f"{key} notin{listed}", "NotIn", several),
        (f"{key}{gap}>{gap}7", "Gt", ("7",)),
        (f"{key}{gap}<{gap}7", "Lt", ("7",)),
    ]
    text, operator, values = draw(st.sampled_from(forms))
    return f"{gap}{text}{gap}", Requirement(key, operator, values)


@given(st.lists(terms(), max_size=4))
def test_what_is_written_is_read(written):
    text = ",".join(text for text, _ in written)
    assert parse_selector(text) == tuple(requirement for _, requirement in written)


@given(st.lists(st.sampled_from([*"a1=!<>(), \n\0é²", " in ", " notin ", "9" * 5000])).map("".join))
def test_any_text_is_refused_or_read_term_by_term(text):
    with suppress(ValueError):
        selector = parse_selector(text)
        assert bool(selector) == bool(text.strip())
        assert all(requirement.key in text for requirement in selector)
        assert not selects(selector, {}) or all(
            requirement.operator in ("NotIn", "DoesNotExist") for requirement in selector
        )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a=1,", "not a label selector"),
        ("a in (1", "not a label selector"),
        ("a=" + " " * 1_000_000 + "!", "not a label selector"),
        ("a>x", "needs a whole number after a>"),
        ("a<", "needs a whole number after a<"),
    ],
    ids=lambda text: text[:10],
)
def test_a_bad_selector_is_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_selector(text)
