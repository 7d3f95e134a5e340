import pytest
from msgspec.structs import replace
from structlog.testing import capture_logs

from nodeherd.model.errors import BadInput, NotFound, Unavailable
from nodeherd.model.history import Kind, Topic
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.operations.installation import Installation
from nodeherd.operations.replay import failures, replay
from nodeherd.operations.why import why
from nodeherd.runtime.reporting import failed_task
from nodeherd.store.history import History
from nodeherd.store.history_inputs import PlanInputs
from nodeherd.store.requests import Request, open_request
from nodeherd_lab.faults import ALWAYS
from nodeherd_planner.decision import RELEASE
from nodeherd_planner.replay.plans import replay_plan
from tests.simulation import stories
from tests.simulation.world import GROUPS
from tests.support.commands import Commands
from tests.support.operating import OperatedWorld
from tests.support.records import group


@pytest.fixture
def one_group(store):
    world = OperatedWorld(store, groups=GROUPS[:1])
    world.run(10)
    return world


def fail_to_grow(world):
    world.aws.faults.fail("SetDesiredCapacity", "AccessDenied", "no", 403)
    world.cluster.apps["web"].replicas = 6
    return world.until(lambda: world.history(failed=True))[0]


@pytest.mark.parametrize("seed", range(2))
def test_every_plan_of_a_story_with_faults_replays_the_same(store, seed):
    story = [move for move in stories.story_of(seed) if move[0] != "wipe_redis"]
    with capture_logs() as logs:
        stories.play(store, [("scale", "web", 14), ("wait", 25), *story, ("scale", "web", 1)])
    plans = [entry.id for entry in History(store).newest_first() if entry.kind is Kind.PLAN]
    kept = set(plans) - PlanInputs(store).expired(plans)
    assert len(kept) >= 3
    assert [plan for plan in kept if not replay_plan(store, plan).same] == []
    assert not [line for line in logs if line.get("exc_info")]


def test_other_flags_show_what_would_have_differed_and_change_nothing(world):
    world.scale("web", 9)
    purchase = world.history(kind=Kind.PLAN, matching="grow cheap")[0]
    before = world.ledger.read(world.now)

    result = replay(world.nodeherd, purchase.id, by="ann", flags=["--max-nodes-total=2"])

    assert result.same is False
    assert (result.differences[0].then, result.differences[0].now) == (
        "grow cheap by 2 to 3",
        "grow cheap by 1 to 2",
    )
    assert world.ledger.read(world.now) == before
    assert replay(world.nodeherd, purchase.id, by="ann").same


@pytest.mark.parametrize("output", ["json", "table", "html"])
def test_plan_decides_the_same_from_an_export(world, redis_url, tmp_path, output):
    world.scale("web", 12)
    world.scale("web", 2)
    removal = world.until(lambda: world.history(kind=Kind.PLAN, matching="retire "))[-1]
    nodeherd = Commands({"NODEHERD_REDIS_URL": redis_url, "NODEHERD_CLUSTER_NAME": "lab"})
    file = tmp_path / "bug.json"
    nodeherd.run("replay", removal.id, "--export", file)

    recorded, _ = PlanInputs(world.store).read(removal.id)
    going = [verdict.node for verdict in recorded.plan.nodes if verdict.outcome == "remove"]
    assert going[0] in nodeherd.text("plan", "-f", file, "-o", output)
    nodes = nodeherd.json("plan", "-f", file)["nodes"]
    assert [node["message"] for node in nodes] == [one.message for one in recorded.plan.nodes]
    patient = nodeherd.json("plan", "-f", file, "--scale-down-unneeded-time=1h")["nodes"]
    assert {node["outcome"] for node in patient} == {"keep"}


def test_a_failed_purchase_is_made_again_at_once_and_only_once(one_group):
    world = one_group
    failed = fail_to_grow(world)
    assert failed.topic is Topic.LAUNCH_FAILED
    world.run(3)
    assert world.aws.desired("cheap") == 1
    waiting = why(world.nodeherd, f"pod/{world.cluster.pods_on('')[0].key}")
    assert waiting.until == failed.at + 30

    assert replay(world.nodeherd, failed.id, by="ann").outcome == "done"
    assert world.aws.desired("cheap") == 2
    again = replay(world.nodeherd, failed.id, by="bob")
    assert (again.outcome, again.message[:3]) == ("already-replayed", "ann")
    assert failures(world.nodeherd, 3600) == []
    action, plan, *_ = world.history()
    assert (action.requested_by, plan.requested_by) == ("ann", "ann")
    assert replay(world.nodeherd, plan.id, by="ann").same
    world.run(40)
    assert world.aws.desired("cheap") == 2


def test_a_purchase_whose_pods_another_group_has_served_is_refused(world):
    failed = fail_to_grow(world)
    world.until(lambda: world.aws.desired("dear"))
    result = replay(world.nodeherd, failed.id, by="ann")
    assert (result.outcome, result.message) == (
        "refused",
        "no pod needs a new node now, so cheap need not grow",
    )
    assert world.aws.desired("cheap") == 1


def test_a_pause_refuses_a_replay_which_can_be_asked_for_again(one_group):
    world = one_group
    failed = fail_to_grow(world)
    world.cluster.set_config(PAUSES_CONFIG, {"all": '{"version": 1, "by": "bob"}'})
    world.run(1)
    assert "paused by bob" in replay(world.nodeherd, failed.id, by="ann").message
    world.cluster.set_config(PAUSES_CONFIG, {"all": None})
    world.run(1)
    assert replay(world.nodeherd, failed.id, by="ann").outcome == "done"


def test_a_replay_that_fails_too_says_so(one_group):
    failed = fail_to_grow(one_group)
    one_group.run(1)
    one_group.aws.faults.fail("SetDesiredCapacity", "AccessDenied", "still no", 403, times=ALWAYS)
    result = replay(one_group.nodeherd, failed.id, by="ann")
    assert result.outcome == "failed"
    assert [item.id for item in failures(one_group.nodeherd, 3600)] == [result.action]


@pytest.mark.parametrize("needed_since", [False, True])
def test_a_failed_removal_runs_again_unless_the_node_is_needed_since(one_group, needed_since):
    world = one_group
    world.scale("web", 8)
    world.until(lambda: len(world.cluster.nodes) == 2)
    edit_node = world.cluster.edit_node

    def forbid(live, edit):
        if edit.taint and edit.taint.effect == "NoSchedule":
            raise NotFound("the webhook said no")
        return edit_node(live, edit)

    world.cluster.edit_node = forbid
    world.scale("web", 1)
    (failed,) = world.until(lambda: world.history(failed=True))
    world.cluster.edit_node = edit_node
    if needed_since:
        world.scale("web", 8)

    result = replay(world.nodeherd, failed.id, by="ann")

    if needed_since:
        assert result.outcome == "refused"
        assert "would not remove" in result.message
    else:
        assert result.outcome in ("done", "started")
        removal = world.until(lambda: world.history(matching=result.action))[0]
        assert (removal.outcome, removal.requested_by) == ("done", "ann")


def test_a_launch_that_fails_in_the_cloud_is_told_once(one_group):
    one_group.aws.datacenter.run_out_of_capacity("cheap")
    one_group.cluster.apps["web"].replicas = 6
    one_group.run(25)
    (failed,) = one_group.history(failed=True)
    assert (failed.summary, failed.topic) == ("launch machines in cheap", Topic.LAUNCH_FAILED)
    one_group.aws.datacenter.restore_capacity("cheap")
    assert replay(one_group.nodeherd, failed.id, by="ann").outcome == "done"


def test_a_failed_task_is_woken_again_unless_its_action_has_ended(world):
    woken = []
    nodeherd = Installation("lab", world.store, woken.append, world.clock)
    error = ValueError("cannot reach redis://:secret@redis")
    plan, step = Wakeup(Task.PLAN, "grow"), Wakeup(Task.STEP, "abc-g1-1")
    for wakeup in (plan, plan, step):
        History(world.store).add(failed_task(wakeup, error, "planner-grow", world.now))

    failed = failures(nodeherd, 60)
    results = [replay(nodeherd, item.id, by="ann").outcome for item in (*failed, failed[0])]

    assert [item.message for item in failed] == ["ValueError: cannot reach redis://:***@redis"] * 2
    assert results == ["started", "refused", "already-replayed"]
    assert woken == [plan]


def test_what_cannot_be_replayed_gets_the_reason(world):
    world.scale("web", 6)
    done = world.history(kind=Kind.ACTION)[0]
    assert "did not fail" in replay(world.nodeherd, done.id, by="ann").message
    with pytest.raises(BadInput, match="are for plans"):
        replay(world.nodeherd, done.id, by="ann", flags=["--max-nodes-total=2"])
    with pytest.raises(NotFound, match="not in the history"):
        replay(world.nodeherd, "nonsense", by="ann")
    with pytest.raises(Unavailable, match=r"janitor .* none is running"):
        replay(world.nodeherd, "job-0123456789ab", by="ann")


def test_a_task_that_arrives_twice_answers_once(one_group):
    request = open_request(one_group.store, Request("ann", fail_to_grow(one_group).id))
    assert "started to grow" in one_group.replayer.run(request)
    assert "already" in one_group.replayer.run(request)


@pytest.mark.parametrize(("release", "same"), [("0.1.0", True), (RELEASE, False)])
def test_advice_that_an_older_release_did_not_give_is_no_difference(
    store, monkeypatch, release, same
):
    world = OperatedWorld(store, groups=[*GROUPS[:1], group("full", max_size=0)])
    world.cluster.apps["web"].replicas = 6
    plan = world.until(lambda: world.history(kind=Kind.PLAN, matching="grow"))[0].id
    recorded, records = PlanInputs(store).read(plan)
    assert any(one.remedy for one in recorded.plan.groups)
    bare = replace(recorded.plan, groups=tuple(replace(g, remedy="") for g in recorded.plan.groups))
    older = replace(recorded, input=replace(recorded.input, release=release), plan=bare)
    monkeypatch.setattr(PlanInputs, "read", lambda _inputs, _id: (older, records))
    assert replay_plan(store, plan).same is same
