import pytest

from nodeherd.model.errors import BadInput, Refused
from nodeherd.operations.installation import Installation
from nodeherd.runtime.flags import load_settings
from nodeherd.runtime.settings import ServiceSettings
from nodeherd_chatops.commands import Proposal
from nodeherd_chatops.desk import Desk, User
from nodeherd_chatops.memory import Memory
from nodeherd_chatops.settings import SlackSettings

ORDERS = ["replay a-1", "replay --failed", "cycle a", "cycle cancel a", "cycle retry a"]


def desk_for(redis_url, *allowed):
    installation = Installation.connect(ServiceSettings("lab", redis_url))
    return Desk(installation, Memory(installation.store), SlackSettings(slack_allowed_user=allowed))


@pytest.mark.parametrize("text", [*ORDERS, "sweep", "pause", "resume"])
@pytest.mark.parametrize(("allowed", "cause"), [((), "nobody is in"), (("U1",), "U2 is not in")])
def test_only_a_listed_user_changes_anything(redis_url, text, allowed, cause):
    with pytest.raises(Refused, match=cause):
        desk_for(redis_url, *allowed).command(User("U2", "U1"), text)


def test_a_question_is_answered_only_by_whoever_was_asked(redis_url, store):
    desk = desk_for(redis_url, "U1", "U2")
    proposal_id = Memory(store).propose(Proposal("U1", replays=("gone-1", "gone-2")))
    with pytest.raises(Refused, match="not yours"):
        desk.confirm(User("U2", "bob"), proposal_id)

    results = desk.confirm(User("U1", "alice"), proposal_id).lines

    assert [line.partition(" is not in the history")[0] for line in results] == [
        "gone-1: gone-1",
        "gone-2: gone-2",
    ]


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("slack_bot_token", "xapp-secret"),
        ("slack_app_token", "xoxb-secret"),
        ("slack_allowed_user", "U1,@secret"),
        ("slack_channel", "#secret"),
        ("slack_api_url", "http://secret.invalid/api"),
    ],
)
def test_a_bad_setting_is_named_and_not_repeated(field, text):
    with pytest.raises(BadInput, match=field.replace("_", "-")) as raised:
        load_settings(SlackSettings, {field: [text]}, {})
    assert "secret" not in str(raised.value)
