from contextlib import suppress

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nodeherd.model.errors import BadInput
from nodeherd.model.history import Kind
from nodeherd.model.pauses import Activity
from nodeherd_chatops import commands
from nodeherd_chatops.parser import LONGEST_TEXT, parse
from tests.support.fuzzing import odd_text


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("", commands.Help()),
        ("pause --help", commands.Help()),
        (" Status\n", commands.ShowStatus()),
        ("why\N{NO-BREAK SPACE}node/n1", commands.ShowWhy("node/n1")),
        ("history --kind plan --since=1h30m -n 3", commands.ShowHistory(3, 5400, Kind.PLAN)),
        ("replay `ab12cd-g1-1`", commands.ReplayOne("ab12cd-g1-1")),
        ("replay \N{EM DASH}failed", commands.ReplayFailed(3600)),
        ("cycle a b --nodes n1,n2 --concurrency 2", commands.Cycle(("a", "b"), ("n1", "n2"), 2)),
        ("cycle cancel a-1", commands.CancelCycle("a-1")),
        ("cycle retry a-1", commands.RetryCycle("a-1")),
        ("pause", commands.Pause()),
        (
            "pause Scale-Down --for 6h --reason “R&amp;D's #1 &lt;sale&gt;”",
            commands.Pause(Activity.SCALE_DOWN, "", "R&D's #1 <sale>", 21600),
        ),
        ("resume --group gpu", commands.Resume(None, "gpu")),
    ],
)
def test_a_command_reads_as_people_type_it(text, command):
    assert parse(text) == command


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("halt", "no command 'halt'"),
        ("pause scale-dwon", "scale-down"),
        ("pause --reason two words", "words"),
        ("pause --for 0s", "not longer than 0s"),
        ("pause --for soon", "not a duration"),
        ('pause --reason "open', "not closed"),
        ("resume everything now", "everything"),
        ("replay", "either an id"),
        ("replay a-1 --failed", "either an id"),
        ("cycle cancel", "one request"),
        ("cycle a --nodes ,", "a name is missing"),
        ('cycle ""', "a name is missing"),
        ("resume --group=", "a name is missing"),
        ("why node/a\0", "not text"),
        ("history -n 5000", "5000"),
        ("why " + "x" * LONGEST_TEXT, "limit of 2000"),
    ],
)
def test_a_mistake_is_named_and_never_guessed_at(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse(text)


VERBS = ["status", "why", "history", "replay", "cycle", "sweep", "pause", "resume", "help"]
FLAGS = ["--for", "--since", "--failed", "--kind", "-n", "--nodes", "--concurrency", "--reason"]
FLAGS += ["--group", "--grep"]
VALUES = ["--", "-", "=", '"', '""', "1h", "-1", "9" * 1500, "cancel", "retry", "janitor", "plan"]
WORDS = st.sampled_from(FLAGS + VALUES) | odd_text("a", ",", "&amp;")


@settings(max_examples=500)
@example("pause", ["--reason", "\ud800"], " ")
@given(st.sampled_from(VERBS) | odd_text(), st.lists(WORDS, max_size=5), st.sampled_from(" =\n"))
def test_any_text_is_a_command_or_bad_input(verb, words, glue):
    with suppress(BadInput):
        command = parse(f"{verb} {glue.join(words)}")
        assert isinstance(command, commands.Question | commands.Order)
        assert msgspec.json.decode(msgspec.json.encode(command), type=type(command)) == command
