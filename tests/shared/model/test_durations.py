from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nodeherd.model.durations import format_duration, parse_duration
from tests.support.fuzzing import odd_text, value_or_complaint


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


def test_the_longest_duration_is_gos():
    assert parse_duration("2562047h47m16s") == 9_223_372_036
    assert parse_duration("9" * 18 + "h") == -parse_duration("-2562048h") == 2**63 / 1e9


SECOND = Fraction(1)
UNITS = {"h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": SECOND / 10**3}
UNITS |= dict.fromkeys(["us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"], SECOND / 10**6)
UNITS |= {"ns": SECOND / 10**9}
NUMBERS = st.builds(
    str.format,
    st.sampled_from(["{0}", "{0}.", "{0}.{1:09}", ".{1}"]),
    st.integers(0, 99_999),
    st.integers(0, 10**9),
)


@given(st.lists(st.tuples(NUMBERS, st.sampled_from(list(UNITS))), min_size=1, max_size=5))
def test_a_duration_is_the_sum_of_its_parts(parts):
    exact = sum(Fraction(number) * UNITS[unit] for number, unit in parts)
    assert parse_duration("".join(map("".join, parts))) == pytest.approx(exact, rel=1e-12, abs=0)


@given(odd_text(*UNITS, *"0123456789.+-"))
@example("1s" * 10**6)
def test_any_text_is_a_usable_duration_or_is_refused_briefly(text):
    if (seconds := value_or_complaint(parse_duration, text, "is not a duration")) is not None:
        assert abs(seconds) < 2**34
        assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, abs=1)
