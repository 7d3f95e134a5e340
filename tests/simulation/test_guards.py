"""Each guarantee can fail: the same story passes with a guard in place, and breaks it without."""

import ast
from pathlib import Path

import pytest
from msgspec.structs import replace

from nodeherd.clouds.aws.groups import Member
from nodeherd.model.actions import Nominate, RemoveUnregistered
from nodeherd.model.cycling_actions import CreateRequest
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.ledger import Target
from nodeherd.model.retirement import Retire
from nodeherd.store.timers import Timers
from nodeherd_actuator.steps import STEPS, cancel_unmet, drain, retire
from nodeherd_actuator.work import Done, Step
from nodeherd_planner.decide.buffers import SpareRoom
from nodeherd_planner.decide.disruption import requests
from nodeherd_planner.decide.disruption.admission import Budgets
from nodeherd_planner.decide.disruption.machine import drain as machine_drain
from nodeherd_planner.decide.disruption.machine import readiness, rollback
from nodeherd_planner.decide.disruption.methods import outdated, unhealthy
from nodeherd_planner.decide.disruption.moves import Mover
from nodeherd_planner.decide.disruption.surge import Surges
from nodeherd_planner.decide.fleet import GroupState
from tests.simulation import cluster, endings, guarantees, setting, stories
from tests.simulation.cycle_stories import busy_group
from tests.simulation.moves import Option
from tests.simulation.setting import Setting
from tests.simulation.shares import APPLIES
from tests.simulation.stories import broken_by

GUARDS = {}

PLAIN = Setting(reporting=False)
SPARE_NODES = Setting(size=4, budget=1, reporting=False)
CYCLING = busy_group(size=2, min_size=1, web=5, db=1, concurrency=1, boot_time=8)
DETACHING = busy_group(size=2, min_size=1, web=5, db=1, concurrency=1, scaling=False)
CHECKED = Setting(
    size=4,
    max_size=4,
    web=1,
    db=3,
    budget=1,
    observed=True,
    concurrency=1,
    health_checks=True,
    boot_time=8,
)

TWO_NODES = [("scale", "web", 8), ("wait", 30)]
THINNED_OUT = [*TWO_NODES, ("scale", "web", 2)]
UNDONE_DRAIN = [*THINNED_OUT, ("land_pinned_pod_behind_next_approval",), ("wait", 40)]
LATE_LAUNCHES = [
    *TWO_NODES,
    ("run_out_of_capacity", 0),
    ("scale", "web", 17),
    ("wait", 2),
    ("land_launches_at_next_cancellation",),
    ("wait", 30),
]
A_CYCLE = [("wait", 2), ("release_image",), *[("wait", 8)] * 3]
STOPPED_CYCLE = [*A_CYCLE, ("stop_requests", "delete")]
UNSEEN_DELETION = [
    ("wait", 1),
    ("crash", 1, 14),
    ("lose_double_and_delay_tasks", 0, 1, 0),
    ("scale", "web", 17),
    ("scale", "db", 2),
    ("release_image",),
    ("wait", 5),
    ("wait", 13),
    ("blind_watcher", 90),
    ("wait", 25),
    ("stop_requests", "delete"),
    ("wait", 25),
]


def breaks(guarantee, story, where=PLAIN):
    def register(remove_guard):
        GUARDS[remove_guard] = (guarantee, story, where)
        return remove_guard

    return register


def skip(patch, kind):
    patch.setitem(STEPS, kind, Step(lambda *_: Done("skipped")))


@breaks("no machine is terminated under a pod", [*THINNED_OUT, ("wait", 40)])
def skip_the_drain(patch):
    patch.setattr(retire, "drain", lambda *_, **__: None)


@breaks("no machine is terminated under a pod", LATE_LAUNCHES)
def take_every_machine_for_protected(patch):
    instance = Member.instance
    patch.setattr(Member, "instance", lambda *a, **k: replace(instance(*a, **k), protected=True))


@breaks("no pinned pod is evicted", UNDONE_DRAIN)
def evict_without_approval(patch):
    patch.setattr(retire, "drain", lambda work, intent, *_, **__: drain.drain(work, intent, None))


@breaks(
    "a lone replica keeps a Ready pod",
    A_CYCLE,
    Setting(size=2, web=3, scale_down=False, observed=True, concurrency=1, option=Option.SURGE),
)
def evict_a_lone_replica_that_no_budget_covers(patch):
    spec = cluster.BudgetSpec
    patch.setattr(cluster, "BudgetSpec", lambda **_: spec(min_available="0"))
    patch.setattr(Surges, "deployment_for", lambda *_: None)


@breaks("only unhealthy nodes are repaired", [("wait", 30)], Setting(option=Option.REPAIR))
def take_every_node_for_unhealthy(patch):
    symptom = unhealthy._Symptom(0.0, "no fault")
    patch.setattr(unhealthy, "_symptom", lambda *_: symptom)
    patch.setattr(
        unhealthy, "_sick_nodes", lambda s: dict.fromkeys(s.snapshot.node_names(), symptom)
    )


@breaks(
    "spare room is kept",
    [("ask_for_spare_room", 6), ("wait", 30)],
    Setting(option=Option.SPARE_ROOM, reporting=False),
)
def plan_for_no_buffer(patch):
    patch.setattr(SpareRoom, "stand_ins", lambda *_: [])


@breaks("the limit on nodes holds", [("scale", "web", 17), ("scale", "db", 17), ("wait", 30)])
def forget_the_limit(patch):
    policy_with = setting.policy_with
    patch.setattr(setting, "policy_with", lambda **f: policy_with(**f | {"max_nodes_total": 0}))


@breaks(
    "no more nodes are scaled down at once than the parallelism",
    [("wait", 30)],
    Setting(size=4, parallelism=1, reporting=False),
)
def forget_the_parallelism(patch):
    policy_with, lifted = setting.policy_with, {"max_scale_down_parallelism": 10}
    patch.setattr(setting, "policy_with", lambda **flags: policy_with(**flags | lifted))


@breaks("the disruption budget holds", [("wait", 30)], SPARE_NODES)
def spend_without_a_budget(patch):
    patch.setattr(Budgets, "over_node_budget", lambda *_: None)


@breaks("no more nodes are cycled at once than the concurrency", A_CYCLE, CYCLING)
def cycle_everything_at_once(patch):
    patch.setattr(outdated, "concurrency", lambda *_: 2)
    patch.setattr(stories, "ALWAYS", [guarantees.budget_holds])


@breaks("Ready capacity is kept", A_CYCLE, busy_group(boot_time=40))
def take_any_replacement_for_ready(patch):
    for module in (readiness, machine_drain):
        patch.setattr(module, "is_serving", lambda *_: True)
    patch.setattr(Mover, "fits_elsewhere", lambda *_: True)


@breaks(
    "nothing is bought twice",
    [("wait", 10), ("throttle", "SetDesiredCapacity", 4), ("scale", "web", 8), ("wait", 30)],
)
def believe_every_poll(patch):
    patch.setattr(Target, "outranks", lambda *_: False)


@breaks("a cycle buys one machine for each node", A_CYCLE, CYCLING)
def ask_for_each_request_twice(patch):
    create = STEPS[CreateRequest].advance

    def twice(work, intent):
        create(work, CreateRequest(replace(intent.request, name=f"{intent.request.name}-2")))
        return create(work, intent)

    patch.setitem(STEPS, CreateRequest, Step(twice))


@breaks("a cycle leaves its group at its first size", STOPPED_CYCLE, DETACHING)
def keep_unused_replacements(patch):
    def keep(run, new):
        run.change(new, replace(new, given_back=True))
        return ""

    patch.setattr(rollback, "_give_back", keep)


@breaks(
    "a request that meets only passing faults succeeds",
    [("throttle", "SetDesiredCapacity", 1), *A_CYCLE],
    CYCLING,
)
def never_retry_a_step(patch):
    patch.setattr("nodeherd_actuator.runner.MOST_FAILURES", 1)


@breaks("every request ends", STOPPED_CYCLE, DETACHING)
def never_end_healing(patch):
    patch.setattr(rollback, "_roll_back_one", lambda *_: "waiting")


@breaks(
    "no finalizer is leaked",
    [("pause", True), ("request_cycle",), ("wait", 25), ("end_requests_by_hand",)],
    CYCLING,
)
def leave_requests_that_others_ended(patch):
    patch.setattr(requests, "_clean_up", lambda *_: ())


@breaks("no taint or mark is leaked", UNDONE_DRAIN)
def undo_nothing(patch):
    patch.setitem(STEPS, Retire, Step(retire.advance))


@breaks("no cordon is leaked, and a person's stays", UNDONE_DRAIN)
def forget_whose_cordon_it_is(patch):
    mark = retire.RetirementMark
    patch.setattr(
        retire, "RetirementMark", lambda *a, **k: replace(mark(*a, **k), cordoned_by_us=False)
    )


@breaks("no scale-in protection is leaked", LATE_LAUNCHES)
def never_lift_protection(patch):
    patch.setattr(cancel_unmet, "_lift_protection", lambda *_: None)


@breaks("no instance is leaked", [("never_register", "cheap", 1), *TWO_NODES])
def leave_unregistered_machines(patch):
    skip(patch, RemoveUnregistered)


@breaks("no instance is leaked", STOPPED_CYCLE, DETACHING)
def forget_detached_machines(patch):
    patch.setattr(rollback, "_put_back", lambda run, new: run.change(new, None) or "")


@breaks(
    "every placeable pod runs",
    [("run_out_of_capacity", 0), *TWO_NODES],
    Setting(dear_size=None, reporting=False),
)
def back_off_for_ever(patch):
    patch.setattr(GroupState, "backoff", property(lambda state: state.launches.backoff))


@breaks("no old node is left", A_CYCLE, CYCLING)
def make_no_requests(patch):
    skip(patch, CreateRequest)


@breaks("every action ends", [("wait", 10), ("throttle", "SetDesiredCapacity", 1), *TWO_NODES])
def ring_no_timers(patch):
    patch.setattr(Timers, "take_due", lambda *_: [])


@breaks("nothing is tried again without a wait", UNSEEN_DELETION, CHECKED)
def check_health_again_at_once(patch):
    patch.setattr(readiness, "AFTER_UNDO", 0)


@breaks("nodeherd pauses itself only when evicted pods do not return", TWO_NODES)
def brake_for_nothing(patch):
    def brake(work, _intent):
        pause = '{"version": 1, "by": "nodeherd"}'
        work.world.cluster.set_config(PAUSES_CONFIG, {"brake": pause})
        return Done("paused")

    patch.setitem(STEPS, Nominate, Step(brake))


@breaks("nothing raises an unexpected error", TWO_NODES)
def plant_a_bug(patch):
    patch.setitem(STEPS, Nominate, Step(lambda *_: 1 / 0))


@pytest.mark.parametrize("remove_guard", GUARDS)
def test_the_guarantee_breaks_without_its_guard(store, monkeypatch, remove_guard):
    guarantee, story, where = GUARDS[remove_guard]
    monkeypatch.setattr(stories, "LONGEST_SETTLING", 200)
    assert broken_by(store, story, where) is None
    remove_guard(monkeypatch)
    assert str(broken_by(store, story, where)).startswith(f"{guarantee}: ")


def test_every_guarantee_has_a_guard_here():
    named = set(endings.EVENTUALLY)
    for module in (guarantees, endings, stories):
        for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
            match node:
                case ast.Call(ast.Name("Broken"), [ast.Constant(guarantee), *_]):
                    named.add(guarantee)
    assert named == APPLIES.keys() == {guarantee for guarantee, _, _ in GUARDS.values()}
