"""This release reads, whole, what every release has stored."""

import json

import msgspec
import pytest

from nodeherd.kube.cycling.convert import request_of
from nodeherd.model.actions import Grow, Outcome
from nodeherd.model.cycling import WAITING_TAINT, CycleRequest, NodePhase, Phase, Stage
from nodeherd.model.disruptions import disruption_mark
from nodeherd.model.groups import Group
from nodeherd.model.history import Kind
from nodeherd.model.hosts import Container
from nodeherd.model.keys import (
    DISRUPTION_MARK,
    PAUSES_CONFIG,
    PROTECTED_INSTANCES_CONFIG,
    RETIREMENT_MARK,
    TEMPLATES_CONFIG,
)
from nodeherd.model.nodes import Node
from nodeherd.model.pauses import Activity, Pause, read_pauses
from nodeherd.model.plans import Scope
from nodeherd.model.pods import Pod
from nodeherd.model.policy import Policy
from nodeherd.model.replays import Replay, ReplayOutcome
from nodeherd.model.retirement import Cause, RetirementMark, retirement_mark
from nodeherd.model.scale_in_protection import read_protected
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app
from nodeherd.store.container_ends import read_ends
from nodeherd.store.dry_run import DryRunAction, DryRunState, read_dry_run
from nodeherd.store.history import History
from nodeherd.store.history_inputs import PlanInputs
from nodeherd.store.jobs import read_jobs_started
from nodeherd.store.ledger import Ledger
from nodeherd.store.progress import Progress, read_progress
from nodeherd.store.queues import QUEUES
from nodeherd.store.requests import Request, answer_request, listen_for_answer
from nodeherd.store.sweeps import LastSweep, read_last_sweeps
from nodeherd.store.timers import Timers
from nodeherd.store.verdicts import read_last_purchase, read_overview, read_verdicts
from nodeherd_chatops.memory import Memory, Posted
from nodeherd_cli.snapshots.recorded import read_recorded
from nodeherd_janitor.resque.archive import ArchivedJob, replay_archived
from nodeherd_janitor.resque.history import Histories
from nodeherd_janitor.resque.keys import Keys
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.resque.records import parse_job
from nodeherd_planner.decide.fleet.learned import read_learned
from nodeherd_planner.decide.snapshot import Snapshot
from tests.formats.answers import answers, installation_of, purchase_id
from tests.formats.write import PAYLOAD, plain_marks
from tests.support.records import NOW


def dropped(stored, read, path=""):
    """Where a value that was read differs from what was stored."""
    if isinstance(read, Policy):
        return
    if isinstance(read, msgspec.Struct):
        fields = msgspec.structs.fields(read)
        tag = {"is": read.__struct_config__.tag}
        read = tag | {field.encode_name: getattr(read, field.name) for field in fields}
    elif isinstance(stored, list):
        stored, read = dict(enumerate(stored)), dict(enumerate(read))
    if isinstance(stored, dict):
        for name, member in stored.items():
            at = f"{path}.{name}"
            yield from dropped(member, read[name], at) if name in read else [at]
    elif stored != read:
        yield path


@pytest.fixture(autouse=True)
def _all_is_read_whole(monkeypatch, caplog):
    decode = msgspec.msgpack.decode

    def checking(stored, **how):
        read = decode(stored, **how)
        assert list(dropped(decode(stored), read)) == []
        return read

    monkeypatch.setattr(msgspec.msgpack, "decode", checking)
    yield
    assert [record.message for record in caplog.get_records("call")] == []


def id_under(store, *parts):
    (key,) = store.redis.keys(store.key(*parts, "*"))
    return key.decode().rpartition(":")[2]


def test_a_field_that_is_no_longer_read_is_noticed():
    stored = {"version": 1, "group": "a", "zone": "b"}
    assert list(dropped(stored, Pause(1, group="other"))) == [".group", ".zone"]


def test_the_stream_and_its_checkpoint(restored, release):
    records = installation_of(restored).records()
    assert sorted(records[Node]) == [f"cheap-{number}" for number in range(1, 8)]
    assert records[Node]["cheap-1"].allocatable == {"cpu": 4000, "memory": 2**34, "pods": 110}
    assert (records[Group]["cheap"].target_size, records[Group]["cheap"].max_size) == (7, 12)
    assert sum(pod.deleted_at is None for pod in records[Pod].values()) >= 10
    assert records.config(TEMPLATES_CONFIG) == release["cluster"]["configMaps"][TEMPLATES_CONFIG]
    assert [one.standing.phase for one in records[CycleRequest].values()] == ["WaitingTermination"]


def test_the_ledger_and_its_timers(restored):
    reading = Ledger(restored).read(NOW + 100)
    view = reading.view
    assert [(a.intent.node, a.intent.cause) for a in view.actions] == [
        ("cheap-1", Cause.CYCLED),
        ("cheap-2", Cause.CYCLED),
    ]
    assert {(a.intent.target, a.outcome) for a in view.ended} == {(5, "done"), (7, "done")}
    assert all(view.approvals[action.id].approved for action in view.actions)
    assert view.targets["cheap"].size == 7
    assert reading.memory.grow.templates_checked_at > NOW
    assert reading.memory.disrupt.cycle.next_round_at > NOW
    steps = {Wakeup(Task.STEP, action.id) for action in view.actions}
    assert set(Timers(restored).take_due(NOW + 1000)) >= {*steps, Wakeup(Task.TICK, "grow")}


def test_history_and_each_recorded_input(restored):
    history = History(restored)
    entries = list(history.newest_first())
    assert len(entries) == restored.redis.xlen(restored.key("history", "entries"))
    grown = [entry for entry in entries if entry.action and isinstance(entry.action.intent, Grow)]
    assert (grown[-1].summary, grown[-1].outcome) == ("grow cheap by 1 to 5", Outcome.DONE)
    assert history.find(grown[-1].id) == grown[-1]
    assert history.replayers(["job-1"]) == {"job-1": "ann"}
    inputs = {e.id: PlanInputs(restored).read(e.id) for e in entries if e.kind is Kind.PLAN}
    recorded, records = inputs[purchase_id(restored)]
    assert Grow("cheap", 1, 5) in recorded.plan.intents
    assert recorded.input.policy.health.cloud_read_lag == 3
    assert sum(not pod.node for pod in records[Pod].values()) == 2


def test_verdicts(restored):
    assert read_overview(restored, Scope.GROW).groups[0].target_size == 7
    assert read_overview(restored, Scope.DISRUPT).cycles[0].nodes == 5
    reasons = {one.node: one.reason for one in read_verdicts(restored, Scope.DISRUPT).nodes}
    assert (reasons["cheap-1"], reasons["cheap-3"]) == ("Retiring", "ScaleDownDisabled")
    assert read_last_purchase(restored, Scope.GROW).added_per_hour == 0.2


def test_what_services_report(restored):
    progress = Progress("actuator", "pod/1", "1.0", NOW, NOW - 1, ("slow",), dry_run=True)
    assert read_progress(restored) == [progress]
    sweep = LastSweep("shop", NOW, {"requeued": 2}, "dry run", "it stopped")
    assert read_last_sweeps(restored, NOW) == [sweep]
    assert read_jobs_started(restored, NOW) == {"shop/worker": NOW - 5}
    (ended,) = read_ends(restored, NOW)
    assert (ended.key, ended.containers) == ("shop/worker", (Container("main", NOW - 9, NOW - 1),))
    wish = DryRunAction(Grow("cheap", 1, 5), NOW - 9, NOW, overdue=True)
    assert read_dry_run(restored, Scope.GROW) == DryRunState({"grow cheap": wish}, {"cheap": 4})


def test_a_request_and_a_reply(restored):
    reply = listen_for_answer(restored, id_under(restored, "reply"), Replay)
    assert reply == Replay("job-1", Kind.ACTION, ReplayOutcome.DONE, "put it back")
    asked = []
    answer_request(restored, id_under(restored, "request"), asked.append)
    assert asked == [Request("ann", "plan-1", ("--expander=price",))]


@pytest.mark.usefixtures("restored")
def test_tasks(redis_url):
    with celery_app(ServiceSettings("lab", redis_url)) as app, app.connection() as connection:
        found = {}
        for queue in QUEUES:
            while message := connection.default_channel.basic_get(queue, no_ack=True):
                arguments, keywords, _ = message.decode()
                assert (arguments, keywords) == (["grow"], {})
                found[Task(message.headers["task"])] = queue
    assert found[Task.PLAN] == found[Task.TICK] == "planner-grow"
    assert (found[Task.STEP], found[Task.REPLAY]) == ("actuator", "planner-disrupt")
    assert found[Task.SWEEP] == found[Task.SWEEP_NOW] == found[Task.REPLAY_JOB] == "janitor"


def test_chats_memory(restored):
    memory = Memory(restored)
    assert (memory.cursor(), memory.posted("uid")) == ("1-0", Posted("C1", "1.5", 7))
    assert not memory.is_first_delivery("trigger")
    proposal = memory.take_proposal("U1", id_under(restored, "slack", "proposal"))
    assert (proposal.replays, proposal.cycles[0].name) == (("job-1",), "cheap-1")


def test_the_janitors_keys(restored):
    client, keys, job = restored.redis, Keys("resque"), parse_job("mail", PAYLOAD)
    known = Histories(Reader(client, keys)).read([job])[job.fingerprint]
    assert (known.requeues, known.class_uses_retry) == (2, True)
    assert known.taken_from == {"worker:1": NOW}
    about = ArchivedJob("job-1", "mail", "Mail", "TooManyRequeues", NOW)
    assert replay_archived(client, keys, "job-1") == about
    assert client.lrange("resque:queue:mail", 0, -1) == [PAYLOAD]


def test_the_marks_on_a_node(release):
    node = msgspec.convert(release["cluster"]["node"], Node)
    mark = retirement_mark(node)
    assert type(mark) is RetirementMark
    assert list(dropped(json.loads(node.annotations[RETIREMENT_MARK]), mark)) == []
    assert (mark.cordoned_by_us, mark.terminating, mark.intent.cause) == (True, False, "cycled")
    assert (mark.intent.node_uid, mark.intent.provider_id) == (node.uid, node.provider_id)
    assert mark.added_labels == ("cyclops.atlassian.com/terminate",)
    assert node.has_taint(WAITING_TAINT)


def test_the_mark_of_a_cheaper_replacement(release):
    if release.folder.name == "0.1.0":
        pytest.skip("that release kept replacements only in Redis")
    node = msgspec.convert(release["cluster"]["replacedNode"], Node)
    mark = disruption_mark(node)
    assert list(dropped(json.loads(node.annotations[DISRUPTION_MARK]), mark)) == []
    assert (mark.cause, [old.name for old in mark.nodes]) == (Cause.REPLACED, [node.key])
    assert {one.group for one in mark.progress.replacements} == {"cheap"}


def test_no_mark_has_changed_its_name(release):
    assert set(release["cluster"]["names"]) <= set(plain_marks())


def test_a_requests_progress(release):
    manifest = release["cluster"]["request"]
    request = request_of(json.dumps(manifest).encode())
    stored = json.loads(manifest["metadata"]["annotations"]["nodeherd/progress"])
    assert list(dropped(stored, request.standing.progress)) == []
    assert (request.fault, request.held, request.cancelled_by) == ("", True, "ann")
    assert request.standing.phase is Phase.WAITING_TERMINATION
    assert [(swap.old.name, swap.stage, swap.report.phase) for swap in request.replacements] == [
        ("cheap-1", Stage.READY, NodePhase.DRAINING),
        ("cheap-2", Stage.READY, NodePhase.DRAINING),
    ]


def test_the_config_maps(restored, release):
    configs = release["cluster"]["configMaps"]
    pause = Pause(1, Activity.SCALE_DOWN, "cheap", "a launch", "ann", NOW, NOW + 3600)
    assert read_pauses(configs[PAUSES_CONFIG], NOW) == {"scale-down.cheap": pause}
    shields = read_protected("cheap", configs[PROTECTED_INSTANCES_CONFIG]["cheap"])
    assert shields == ["aws:///a/i-1", "aws:///a/i-2"]
    records, text = installation_of(restored).records(), configs[TEMPLATES_CONFIG]["cheap"]
    launched = json.loads(text)["launch_spec"].partition(" ")[2]
    group = msgspec.structs.replace(records[Group]["cheap"], launch_spec=launched)
    learned = read_learned(Snapshot(records), group)
    assert list(dropped(json.loads(text), learned)) == []
    assert (learned.node.allocatable["cpu"], learned.node.labels["pool"]) == (4000, "cheap")


def test_an_exported_plan(release):
    stored = release["exported-plan"]
    recorded = read_recorded(json.dumps(stored).encode(), "a sample")
    assert list(dropped(stored, recorded)) == [".kind"]
    assert (recorded.input.scope, recorded.input.policy.health.cloud_read_lag) == (Scope.GROW, 3)


def names_in(answer, path=""):
    if isinstance(answer, list):
        return {name for item in answer for name in names_in(item, f"{path}[]")}
    if isinstance(answer, dict):
        return {found for name in answer for found in names_in(answer[name], f"{path}.{name}")}
    return {f"{path}: {type(answer).__name__}"}


def test_json_output_keeps_every_name_that_programs_may_rely_on(restored, release):
    now = answers(restored, "cheap-1", release.folder / "exported-plan.json")
    assert names_in(release["answers"]) - names_in(now) == set()
    assert now["plan"]["scaleUp"] == [{"group": "cheap", "add": 1}]
    assert (now["why"]["reason"], now["status"]["groups"][0]["targetSize"]) == ("Retiring", 7)
