"""`python -m tests.formats.write` writes this release's samples, with the product's own writers.

Run it for each release. Never edit or delete the samples of one that is out.
"""

import json
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock, patch

import msgspec
from structlog.testing import capture_logs

from nodeherd.kube.cluster import KubeCluster
from nodeherd.kube.cycling.manifests import request_manifest
from nodeherd.model import cycling, cycling_actions
from nodeherd.model import keys as model_keys
from nodeherd.model.actions import Grow
from nodeherd.model.buffers import WINDOW_ANNOTATION
from nodeherd.model.cycling import NewRequest
from nodeherd.model.disruptions import disruption_mark
from nodeherd.model.history import Kind
from nodeherd.model.hosts import Container, Host
from nodeherd.model.keys import PAUSES_CONFIG, PROTECTED_INSTANCES_CONFIG
from nodeherd.model.pause_changes import PauseWork, change_pauses
from nodeherd.model.pauses import Activity, Pause
from nodeherd.model.plans import Scope
from nodeherd.model.records import Config
from nodeherd.model.replays import Replay, ReplayOutcome
from nodeherd.model.retirement import retirement_mark
from nodeherd.model.scale_in_protection import protection_entry
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store.container_ends import record_end
from nodeherd.store.dry_run import DryRunAction, DryRunState, save_dry_run
from nodeherd.store.epoch import end_unreadable_epoch
from nodeherd.store.events import EventWriter, request_poll
from nodeherd.store.history import History
from nodeherd.store.history_inputs import PlanInputs
from nodeherd.store.jobs import publish_jobs_started
from nodeherd.store.locks import ActionLock
from nodeherd.store.progress import Progress, report_progress
from nodeherd.store.requests import Request, answer_request, open_request
from nodeherd.store.store import Store
from nodeherd.store.sweeps import LastSweep, record_sweep
from nodeherd.store.wakeups import wake_once
from nodeherd_chatops.commands import Proposal
from nodeherd_chatops.memory import Memory, Posted
from nodeherd_cli.snapshots.recorded import write_recorded
from nodeherd_janitor.decide.fates import Cause
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.decide.records import History as JobHistory
from nodeherd_janitor.resque.archive import ArchivedJob, archive
from nodeherd_janitor.resque.history import Histories, count_requeue
from nodeherd_janitor.resque.keys import Keys
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.resque.records import parse_job
from nodeherd_janitor.resque.resque_retry import counter_names
from nodeherd_janitor.resque.step import Step
from nodeherd_lab.redis_server import RedisServer
from tests.formats.answers import answers, purchase_id
from tests.formats.dumps import dumped
from tests.formats.schemas import current_schemas
from tests.simulation.cycle_stories import busy_group, cycling_world, new_image
from tests.simulation.setting import Setting
from tests.support.cycling import request_spec
from tests.support.records import NOW

SAMPLES = Path(__file__).parent / "samples"
PAYLOAD = b'{"class":"Mail","args":[7]}'


def write_samples(folder, redis_url):
    store = Store.connect(redis_url, "lab")
    replaced = _node_awaiting_a_cheaper_one(store)
    store.redis.flushdb()
    world = _cycle_half_way(store)
    cluster = _cluster(world) | {"replacedNode": replaced}
    plan_id = purchase_id(store)
    recorded, records = PlanInputs(store).read(plan_id)
    write_recorded(folder / "exported-plan.json", plan_id, recorded.input, records)
    _reports(store)
    _requests(store, redis_url)
    _janitor(store.redis)
    _work_in_hand(world)
    with Memory(store).turn("notices"):
        _chat(Memory(store))
        _save(folder / "redis.json", dumped(store.redis))
    _save(folder / "cluster.json", cluster)
    _save(folder / "schemas.json", current_schemas())
    exported = folder / "exported-plan.json"
    _save(folder / "answers.json", answers(store, cluster["node"].key, exported))


def _node_awaiting_a_cheaper_one(store):
    world = cycling_world(store, Setting(dear_size=1, web=8, replacing=True, boot_time=60))
    while not (node := next(filter(disruption_mark, world.cluster.nodes.values()), None)):
        world.run(1)
    return node


def _cycle_half_way(store):
    """Pods have had a node bought for them, and a cycle is now draining an old one."""
    world = cycling_world(store, busy_group(reporting=True))
    world.cluster.apps["web"].replicas += 6
    world.run(30)
    new_image(world)
    while not (world.cluster.evicted and _marked(world)):
        world.run(1)
    return world


def _marked(world):
    return next(filter(retirement_mark, world.cluster.nodes.values()), None)


def _cluster(world):
    pause = Pause(1, Activity.SCALE_DOWN, "cheap", "a launch", "ann", NOW, NOW + 3600)
    pauses, _ = change_pauses({}, PauseWork(pause), NOW)
    shields = {"cheap": protection_entry(["aws:///a/i-2", "aws:///a/i-1"])}
    (live,) = world.cluster.requests.values()
    api = Mock(**{"get.return_value": {"items": [], "metadata": {}}})
    writer = KubeCluster(api, "kube-system")
    writer.cancel_request(live.key, "ann")
    writer.update_request(msgspec.structs.replace(live, held=False), live.standing)
    cancellation, update = (call.args[1] for call in api.patch.call_args_list)
    request = request_manifest(NewRequest(live.namespace, live.name, live.spec, "cheap", "a test"))
    request["metadata"] |= update["metadata"]
    request["metadata"]["annotations"] |= cancellation["metadata"]["annotations"]
    nodes = world.cluster.nodes.values()
    configs = {name: found.data for name, found in world.cluster.records[Config].items()}
    return {
        "node": _marked(world),
        "names": plain_marks(),
        "otherNodes": [node for node in nodes if not retirement_mark(node)],
        "request": request | {"status": update["status"]},
        "configMaps": configs | {PAUSES_CONFIG: pauses, PROTECTED_INSTANCES_CONFIG: shields},
    }


def plain_marks():
    """Those that are a name and nothing more."""
    endings = ("_TAINT", "_MARKER", "_LABEL", "_LEASE", "_COST", "HOME_GROUP")
    constants = vars(model_keys) | vars(cycling) | vars(cycling_actions)
    ours = [value for name, value in constants.items() if name.endswith(endings)]
    return sorted([*ours, model_keys.SURGE, WINDOW_ANNOTATION])


def _reports(store):
    report_progress(store, Progress("actuator", "pod/1", "1.0", NOW, NOW - 1, ("slow",), True))
    record_sweep(store, LastSweep("shop", NOW, {"requeued": 2}, "dry run", "it stopped"))
    publish_jobs_started(store, "shop", {"shop/worker": NOW - 5}, NOW)
    ended = (Container("main", NOW - 9, NOW - 1),)
    record_end(store, Host("shop/worker", "uid", ("worker",), containers=ended), NOW)
    wish = DryRunAction(Grow("cheap", 1, 5), NOW - 9, NOW, overdue=True)
    save_dry_run(store, Scope.GROW, DryRunState({"grow cheap": wish}, {"cheap": 4}))
    History(store).claim_replay("job-1", "ann")


def _requests(store, redis_url):
    open_request(store, Request("ann", "plan-1", ("--expander=price",)))
    answer = Replay("job-1", Kind.ACTION, ReplayOutcome.DONE, "put it back")
    answer_request(store, open_request(store, Request("ann", "job-1")), lambda _request: answer)
    with (
        celery_app(ServiceSettings("lab", redis_url)) as app,
        patch("celery.app.amqp.anon_nodename", return_value="sample"),
    ):
        for task in Task:
            waker(app)(Wakeup(task, "grow"))


def _janitor(client):
    keys, job, step = Keys("resque"), parse_job("mail", PAYLOAD), Step()
    about = ArchivedJob("job-1", "mail", "Mail", Cause.TOO_MANY_REQUEUES, NOW)
    archive(step, keys, about, job, b'{"payload":%s}' % PAYLOAD, SweepPolicy())
    count_requeue(step, keys, job, JobHistory(requeues=1), "worker:1", NOW, 3600)
    step.run(client)
    counter = keys(min(counter_names(job)))
    client.set(counter, 1)
    histories = Histories(Reader(client, keys))
    histories.read([job])
    histories.store_retried_classes(client)
    client.delete(counter)


def _chat(memory):
    memory.is_first_delivery("trigger")
    memory.set_cursor("1-0")
    memory.set_posted("uid", Posted("C1", "1.5", 7))
    cycle = NewRequest("kube-system", "cheap-1", request_spec(), "slack", "ann asked")
    memory.propose(Proposal("U1", ("job-1",), (cycle,)))


def _work_in_hand(world):
    """What lasts only for moments."""
    store = world.store
    request_poll(store, "general")
    wake_once(store, lambda _wakeup: None, Wakeup(Task.PLAN, "grow"))
    ActionLock.take(world.ledger, retirement_mark(_marked(world)).action, world.now)
    writer = EventWriter(store)
    next(writer.checkpoint_in_steps(writer.take_over()))
    epoch = store.redis.hgetall(store.key("epoch"))
    end_unreadable_epoch(store, ValueError("for the samples"))
    store.redis.hset(store.key("epoch"), mapping=epoch)


def _save(path, document):
    """One line for each member, so that a diff says which has changed."""
    plain = msgspec.to_builtins(document)
    members = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in plain.items())
    path.write_text("{\n" + ",\n".join(members) + "\n}\n")


if __name__ == "__main__":
    release = SAMPLES / version("nodeherd")
    release.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, RedisServer(Path(scratch)) as server, capture_logs():
        write_samples(release, server.url)
