import re

from hypothesis import given
from hypothesis import strategies as st

from nodeherd_chatops.messages import Message
from tests.support.slack import is_valid, words_of

PIECES = ["<!channel>", "<@U1>", "<http://x|y>", "```", "&" * 900, "\n", "\x00", "*", "\u202e"]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=6).map("".join)


@given(TEXT, st.lists(TEXT, max_size=40))
def test_any_text_stays_text_and_fits(title, lines):
    payload = Message(title, lines).payload("prod")

    assert is_valid(payload)
    heading, *pages = (block["text"] for block in payload["blocks"])
    assert heading["type"] == "plain_text"
    assert re.fullmatch(r"\[prod\] [^<>`]*", heading["text"])
    assert payload["text"] == heading["text"]
    assert all(re.fullmatch(r"```[^<>`]+```", page["text"]) for page in pages)


def test_a_long_answer_says_how_much_it_leaves_out():
    payload = Message("many", [f"line {number:04}" for number in range(5000)]).payload("prod")

    shown = len(re.findall(r"line \d", words_of(payload)))
    assert is_valid(payload)
    assert f"and {5000 - shown} more lines" in words_of(payload)
