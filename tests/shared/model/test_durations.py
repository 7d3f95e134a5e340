import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeherd.model.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("250ms", 0.25), ("0", 0), ("-2m", -120)],
)
def test_reads_as_go_does(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "1d", "1 h", "h", "1h30", "1s\n", "1" * 400 + "s"])
def test_refuses_what_go_refuses(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


@given(st.integers(-(10**7), 10**7))
def test_reads_back_what_it_writes(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
