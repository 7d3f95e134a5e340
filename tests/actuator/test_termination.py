"""A termination that the cloud refuses, and one whose Node is deleted first."""

import json

import pytest
from msgspec.structs import replace

from nodeherd.model.actions import PAUSED, TERMINATED, TERMINATION_REFUSED, Action, Outcome
from nodeherd.model.errors import Unavailable
from nodeherd.model.history import Kind, Topic, entry_for
from nodeherd.model.keys import PAUSES_CONFIG, RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.nodes import Node
from nodeherd.model.plans import Plan, Scope
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Cause, Retire, retirement_mark
from nodeherd.model.sizes import NO_TARGET
from nodeherd.operations.doctor.cloud import check_writes
from nodeherd.operations.findings import Level
from nodeherd.operations.status import status
from nodeherd.store.formats import pack
from nodeherd_actuator.steps import retire
from nodeherd_actuator.work import PAST_UNDOING
from nodeherd_lab.faults import ALWAYS
from tests.actuator.test_steps import (
    TERMINATE,
    ended,
    marked_node,
    once_before,
    run_until,
    set_size,
)
from tests.simulation import cycle_stories
from tests.support.operating import OperatedWorld


@pytest.fixture
def world(store):
    """An empty node is marked, and will be terminated in a few seconds."""
    world = OperatedWorld(store)
    world.run(10)
    set_size(world, DesiredCapacity=2)
    world.name = world.until(lambda: marked_node(world)).key
    return world


def deny(world):
    world.aws.faults.fail(TERMINATE, "AccessDenied", "Not for you.", 403, times=ALWAYS)


def pause(world):
    world.cluster.set_config(PAUSES_CONFIG, {"all": '{"version": 1}'})


def mark(world):
    return retirement_mark(world.cluster.nodes[world.name])


def serves(world):
    node = world.cluster.nodes[world.name]
    return not (node.cordoned or node.has_taint(RETIRING_TAINT) or mark(world))


def retirement(world):
    """Waits for the first one to end."""
    return world.until(lambda: [a for a in ended(world) if isinstance(a.intent, Retire)], 700)[0]


def open_retirement(world):
    actions = world.ledger.read(world.now).view.actions
    return next(action for action in actions if isinstance(action.intent, Retire))


def assert_the_denial_is_named(world):
    assert any("Not for you." in event.message for event in world.cluster.events.values())
    assert any("Not for you." in line for line in status(world.nodeherd).warnings)
    (finding,) = check_writes(world.nodeherd)
    assert (finding.level, "Not for you." in finding.message) == (Level.PROBLEM, True)


def test_a_denied_termination_fails_and_the_node_serves_again(world):
    deny(world)
    action = retirement(world)
    assert (action.outcome, TERMINATION_REFUSED in action.stages) == (Outcome.FAILED, True)
    assert serves(world)
    target = world.ledger.read(world.now).view.targets["cheap"]
    assert (target.size, target.promised, target.removed) == (2, {}, {})
    assert "Not for you." in world.history(failed=True)[0].message
    assert_the_denial_is_named(world)

    world.aws.faults.clear()
    world.until(lambda: len(world.cluster.nodes) == 1, 900)
    assert not any("Not for you." in line for line in status(world.nodeherd).warnings)


def test_the_attempt_is_on_the_mark_before_the_cloud_is_called(world):
    seen = []
    once_before(world, TERMINATE, lambda: seen.append(mark(world)))
    assert TERMINATED in retirement(world).stages
    assert (seen[0].terminating, seen[0].termination_attempts) == (True, 1)


def interrupt_the_undo(world, monkeypatch):
    def unreachable(*_):
        raise Unavailable("Kubernetes", "no route")

    deny(world)
    with monkeypatch.context() as patch:
        patch.setattr(retire, "unmark", unreachable)
        world.until(lambda: world.aws.calls_to(TERMINATE))
    assert mark(world).terminating


def test_an_interrupted_undo_is_finished_without_another_attempt(world, monkeypatch):
    interrupt_the_undo(world, monkeypatch)
    action = retirement(world)
    assert (action.outcome, action.denied, serves(world)) == (Outcome.FAILED, True, True)
    assert len(world.aws.calls_to(TERMINATE)) == 1


def an_unanswered_attempt(world, _monkeypatch):
    world.aws.faults.fail(TERMINATE, "InternalFailure", "Who knows.", 500)


def a_wipe_during_the_attempt(world, _monkeypatch):
    once_before(world, TERMINATE, world.store.redis.flushall)


def a_stall_in_which_another_actuator_tries(world, _monkeypatch):
    once_before(world, TERMINATE, lambda: world.run(45))


def a_mark_of_the_first_release(world, _monkeypatch):
    node = world.cluster.nodes[world.name]
    text = json.dumps(json.loads(node.annotations[RETIREMENT_MARK]) | {"terminating": True})
    world.cluster.put_node(replace(node, annotations=node.annotations | {RETIREMENT_MARK: text}))


def an_uncounted_attempt_after_a_rollback(world, monkeypatch):
    """Release 0.1.0 leaves the mark as it is, and records this stage before it tries."""
    interrupt_the_undo(world, monkeypatch)
    action = open_retirement(world)
    tried = replace(action, stages=action.stages | {PAST_UNDOING: world.now})
    world.store.redis.hset(world.ledger.actions, action.id, pack(tried))


@pytest.mark.parametrize(
    "doubt",
    [
        an_unanswered_attempt,
        a_wipe_during_the_attempt,
        a_stall_in_which_another_actuator_tries,
        a_mark_of_the_first_release,
        an_uncounted_attempt_after_a_rollback,
    ],
)
def test_the_mark_stays_unless_every_attempt_is_known_to_be_refused(world, monkeypatch, doubt):
    doubt(world, monkeypatch)
    deny(world)
    world.checks.append(lambda _: None if mark(world) else pytest.fail("it was undone"))
    world.run(90)
    assert mark(world).termination_attempts > 1
    assert_the_denial_is_named(world)

    world.checks.clear()
    world.aws.faults.clear()
    world.until(lambda: world.name not in world.cluster.nodes)
    assert world.aws.desired("cheap") == 1


@pytest.mark.parametrize("late", [pause, lambda world: world.cluster.land_pinned_pod(world.name)])
def test_a_pause_or_a_pod_just_after_the_mark_keeps_the_node(world, monkeypatch, late):
    def note_attempt(*arguments, real=retire.note_attempt):
        noted = real(*arguments)
        late(world)
        return noted

    monkeypatch.setattr(retire, "note_attempt", note_attempt)
    assert retirement(world).outcome is Outcome.UNDONE
    assert serves(world)
    assert (world.aws.calls_to(TERMINATE), world.cluster.evicted) == ([], [])
    assert not world.ledger.read(world.now).view.targets.get("cheap", NO_TARGET).promised


def test_a_drain_that_a_pause_stops_is_no_news(world):
    pause(world)
    assert PAUSED in retirement(world).stages
    assert [item.topic for item in world.history(kind=Kind.ACTION)] == [None]


def test_a_drain_that_a_pod_named_paused_blocks_is_news():
    intent = Retire("n1", "uid", "aws:///a/i-1", "shop", Cause.UNDERUSED, "")
    message = "pod shop/paused-orders-1 cannot be evicted"
    action = Action("a", intent, "", 0.0, message=message, outcome=Outcome.UNDONE)
    assert entry_for(action, 1.0).topic is Topic.DRAIN_BLOCKED


def delete_node(world, name):
    """Its kubelet runs on, and does not register again until it restarts."""
    machine = next(one for one in world.aws.machines() if one.name == name)
    machine.registers = False
    world.cluster.delete_node(world.cluster.nodes[name])
    return machine


def test_the_machine_of_a_deleted_node_is_terminated(world):
    machine = delete_node(world, world.name)
    action = retirement(world)
    assert (action.outcome, TERMINATED in action.stages) == (Outcome.DONE, True)
    assert [ending.machine for ending in world.aws.terminations] == [machine]
    assert world.aws.desired("cheap") == 1


def test_a_cycle_terminates_an_old_machine_whose_node_is_deleted_in_its_drain(store):
    world = cycle_stories.cycling_world(store)
    cycle_stories.new_image(world)
    delete_node(world, run_until(world, lambda: marked_node(world)).key)
    cycle_stories.finish(world)


def test_a_retirement_may_begin_after_its_node_was_deleted(store):
    world = OperatedWorld(store)
    world.run(10)
    world.scale("batch", 8)
    machine = delete_node(world, min(world.cluster.nodes))
    intent = Retire(machine.name, "", machine.provider_id, "cheap", Cause.CYCLED, "cycled")
    reading = world.ledger.read(world.now)
    world.ledger.commit(reading, Scope.DISRUPT, Plan(reading.memory, (intent,)), "", world.now)
    assert retirement(world).outcome is Outcome.DONE
    assert [(one.machine, one.pods) for one in world.aws.terminations] == [(machine, ())]


def test_it_waits_for_pods_that_are_still_bound_to_the_deleted_node(world):
    delete_node(world, world.name)
    world.cluster.land_pinned_pod(world.name)
    world.run(50)
    (pod,) = world.cluster.pods_on(world.name)
    world.cluster.apps["batch"].replicas = 0
    world.cluster.delete(Pod, pod.key)
    world.run(20)
    assert world.aws.terminations == []
    assert TERMINATED in retirement(world).stages


def test_a_machine_that_registers_again_is_kept(world):
    old = world.cluster.nodes[world.name]
    machine = delete_node(world, world.name)
    world.run(10)
    machine.registers = True
    world.cluster.put_node(replace(old, uid="again", annotations={}, taints=(), cordoned=False))
    assert retirement(world).outcome is Outcome.UNDONE
    assert world.aws.terminations == []


def test_it_waits_while_a_node_of_another_name_could_be_the_machine(world):
    delete_node(world, world.name)
    world.cluster.put_node(Node("stranger", uid="stranger"))
    world.run(50)
    assert world.aws.terminations == []
    assert "another Node could be" in open_retirement(world).message
