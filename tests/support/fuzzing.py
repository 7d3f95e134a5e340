"""Text that parsers tend to trip over."""

from hypothesis import strategies as st

AWKWARD = ["\0", "\n", " ", "\\", '"', "\ud83d", "\ude00", "\U0001f600", "\u0661", "\u00b2", "_"]


def odd_text(*words):
    """Mostly `words`, so that much of it nearly parses. A piece may be repeated many times."""
    known = st.sampled_from([*words * 4, *AWKWARD])
    pieces = known | known | st.characters(exclude_categories=())
    runs = st.builds(str.__mul__, pieces, st.sampled_from([1] * 12 + [19, 41, 5000]))
    return st.lists(runs, max_size=6).map("".join)


def value_or_complaint(parse, given, complaint):
    """None for a refusal, which must be the parser's own, short and printable."""
    try:
        return parse(given)
    except ValueError as error:
        message = str(error)
    assert complaint in message
    assert len(message.encode()) < 200
    return None
