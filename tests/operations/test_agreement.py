"""`status`, `why`, `history`, `doctor`, Slack and Events tell of the same trouble alike."""

import time

import msgspec
import pytest
from msgspec.structs import replace

from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.actions import SetConfig, describe
from nodeherd.model.groups import CloudPoll
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.pauses import HANDED_OVER, Activity, Pause, brake_entry
from nodeherd.model.plans import Scope
from nodeherd.model.records import Records
from nodeherd.model.scaling_lease import ScalingLease
from nodeherd.operations.doctor.cloud import check_writes
from nodeherd.operations.doctor.own_redis import check_redis, check_services
from nodeherd.operations.findings import Level
from nodeherd.operations.installation import Installation
from nodeherd.operations.replay import replay
from nodeherd.operations.reports import Reports
from nodeherd.operations.status import status
from nodeherd.operations.why import why
from nodeherd.runtime.flags import with_flags
from nodeherd.store.progress import Progress, report_progress
from nodeherd.store.store import Store
from nodeherd.store.verdicts import Overview, Verdicts, publish_verdicts
from nodeherd_chatops.render import status_message, why_message
from nodeherd_cli.render.status_table import status_table
from nodeherd_planner.decide.disruption import search
from nodeherd_watcher.cloud_poller import CloudPoller
from nodeherd_watcher.mirror import Mirror
from tests.simulation.world import FLAGS
from tests.support.clouds import release_image
from tests.support.operating import OperatedWorld
from tests.support.records import group
from tests.support.shrinking import policy_of


def told(world, words):
    """The finding of `doctor` with these words, once `status` and Slack have shown it too."""
    findings = [*check_services(Reports(world.nodeherd)), *check_writes(world.nodeherd)]
    (finding,) = (one for one in findings if words in one.message)
    now = status(world.nodeherd)
    assert finding.message in now.warnings
    assert f"  {finding.message}" in status_message(now).lines
    return finding


def test_a_mistyped_price_goes_from_the_watcher_to_the_log_status_and_doctor(world, caplog):
    settings = with_flags(CloudSettings(), ["--price=chaep=0.15"])
    mirror = Mirror(Records())
    CloudPoller(world._cloud(), mirror, 10, 3, settings=settings).poll_if_due()
    mirror.take()
    (poll,) = mirror.published[CloudPoll].values()
    world.watcher.poll_at = world.now + 60
    world.cluster.put(replace(poll, started_at=world.now))
    world.run(20)
    finding = told(world, "--price has no effect on chaep")
    assert (finding.check, finding.message.rpartition(" ")[2]) == ("settings", "cheap")
    assert caplog.text.count(finding.message) == 1


def test_a_new_image_that_nothing_rolls_out_is_said(world):
    release_image(world.aws, "cheap", "ami-new")
    world.run(20)
    assert told(world, "nothing replaces them").fix == "Add cheap to --cycle-groups."


def test_a_search_that_stopped_early_is_said(store, monkeypatch):
    monkeypatch.setattr(search, "_LIVE_WORK", 0)
    # Two of the nodes have room to spare, and so look wasteful, but none can be freed.
    policy = policy_of(**FLAGS, replace_with_cheaper=True, replace_min_saving=0.01)
    world = OperatedWorld(store, groups=[group("small", target_size=3)], policy=policy)
    world.cluster.apps["web"].replicas = 10
    world.run(1)
    world.until(lambda: status(world.nodeherd).warnings, 30)
    assert told(world, "stopped early").check == "savings"


def test_a_refused_purchase_is_said_until_one_goes_through(world):
    world.aws.faults.fail("SetDesiredCapacity", "AccessDenied", "Not for you.", 403)
    world.cluster.apps["batch"].replicas = 5
    world.until(lambda: world.history(failed=True))
    assert told(world, "Not for you.").level is Level.PROBLEM
    world.run(35)
    world.scale("batch", 9)
    assert status(world.nodeherd).warnings == ()


def test_a_refused_routine_write_is_said_while_it_recurs(store):
    world = OperatedWorld(store)
    world.cluster.refused_until["ConfigMap"] = world.now + 15
    world.run(15)
    assert told(world, "denied the ConfigMap").level is Level.WARNING
    world.run(700, pace=350)
    world.run(1)
    assert status(world.nodeherd).warnings == ()


def test_a_budget_that_holds_a_cycle_is_named_until_the_cycle_fails(store):
    flags = {"cycle_groups": "cheap", "check_interval": "5s", "wait_interval": "0s"}
    policy = policy_of(**FLAGS, **flags, default_cns_cycling_expiry="20s")
    world = OperatedWorld(store, policy=policy, boot_time=2)
    world.cluster.apps["db"].most_unavailable = 0
    world.scale("db", 2)
    (name,) = world.cluster.nodes
    release_image(world.aws, "cheap", "ami-new")
    budget = "PodDisruptionBudget default/db"

    (drain,) = world.until(
        lambda: [a for a in status(world.nodeherd).actions if budget in a.message]
    )
    answer = why(world.nodeherd, name)
    assert (answer.blocker, answer.action) == (budget, drain.id)
    assert answer.message.count("which it never will") == 1
    assert "plan to approve" not in answer.message
    assert "can never allow" in answer.remedy
    assert f"  {budget}" in why_message(answer, world.now).lines

    (failed,) = world.until(lambda: world.history(failed=True, matching="cycle kube-system/"))
    (request,) = world.cluster.requests
    assert (failed.summary, budget in failed.message) == (f"cycle {request}", True)
    assert any(budget in event.message for event in world.cluster.events.values())
    world.run(2)
    (finding,) = (one for one in check_services(Reports(world.nodeherd)) if one.check == "cycles")
    assert finding.message == f"cycle {request} failed: {failed.message}"
    assert f"nodeherd cycle retry {request}" in finding.fix
    assert finding.fix in replay(world.nodeherd, failed.id, by="ann").message


def test_doctor_and_the_notice_say_why_the_brake_is_on(world):
    pause = Pause(1, Activity.SCALE_DOWN, reason="web has not recovered", by="nodeherd")
    entries = {brake_entry(pause.activity): msgspec.json.encode(pause).decode()}
    world.cluster.set_config(PAUSES_CONFIG, entries)
    world.run(2)
    (finding,) = check_services(Reports(world.nodeherd))
    assert finding.message == "scale-down is paused by nodeherd: web has not recovered"
    assert finding.fix.startswith("Find out why those pods did not come back")
    assert describe(SetConfig(PAUSES_CONFIG, entries)) == "pause scale-down: web has not recovered"


def test_doctor_says_that_a_handover_outlives_a_reinstall(world):
    pause = Pause(1, reason="handover", by="ann")
    world.cluster.set_config(PAUSES_CONFIG, {HANDED_OVER: msgspec.json.encode(pause).decode()})
    world.cluster.put(ScalingLease("nodeherd has handed the cluster over"))
    world.run(2)
    fixes = {one.fix for one in check_services(Reports(world.nodeherd))}
    assert fixes == {told(world, "handed").fix, why(world.nodeherd, "group/cheap").remedy}
    assert ["outlives a reinstall" in fix for fix in fixes] == [True]


@pytest.mark.parametrize(("headroom", "level"), [(0.9, Level.PROBLEM), (1.06, Level.WARNING)])
def test_a_full_redis_is_named_and_its_services_are_not_blamed(start_redis, headroom, level):
    server = start_redis()
    store, reported_at = Store.connect(server.url, "lab"), time.time()
    nodeherd = Installation("lab", store, lambda _wakeup: None, lambda: reported_at)
    report_progress(store, Progress("actuator", "test", "1", reported_at))
    if level is Level.PROBLEM:
        publish_verdicts(store, Scope.GROW, Overview(reported_at), Verdicts(reported_at))
        reported_at += 60
    server.client.setrange("ballast", 20 * 2**20, "x")
    server.client.config_set("maxmemory", int(server.client.info()["used_memory"] * headroom))
    (finding,) = check_redis(Reports(nodeherd))
    assert (finding.level, "maxmemory" in finding.message) == (level, True)
    # The memory in use moves a little between two looks.
    assert [one.partition("uses")[0] for one in status(nodeherd).warnings] == [
        finding.message.partition("uses")[0]
    ]


def test_status_shows_the_settings_of_the_services_that_run(world):
    settings = ("--price=cheap=0.1", "--scaling=false")
    report_progress(world.store, Progress("watcher", "new", "1", world.now, settings=settings))
    report_progress(world.store, Progress("janitor", "old", "1", 0.0, settings=("--gone=1",)))
    found = status(world.nodeherd)
    assert found.settings == settings
    assert status_table(found).split()[-2:] == list(settings)
    assert "  --scaling=false" in status_message(found).lines
