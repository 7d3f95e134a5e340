"""The steps' edges, on the simulation's world."""

import pytest
from msgspec.structs import replace

from nodeherd.model.actions import Grow, Outcome, SoftTaint
from nodeherd.model.keys import CANDIDATE_TAINT, DELAY_DELETION, RETIREMENT_MARK, RETIRING_TAINT
from nodeherd.model.plans import Plan, Scope
from nodeherd.model.retirement import retirement_mark
from nodeherd.model.selectors import Taint
from nodeherd.store.locks import ActionLock
from nodeherd_lab.faults import ALWAYS
from nodeherd_planner.decision import plan_from
from tests.simulation.world import World
from tests.support.growing import added

TERMINATE = "TerminateInstanceInAutoScalingGroup"


@pytest.fixture
def world(store):
    world = World(store)
    world.run(10)
    return world


def run_until(world, condition, longest=400):
    for _ in range(longest):
        if found := condition():
            return found
        world.run(1)
    raise AssertionError("it did not come true")


def set_size(world, **params):
    params["AutoScalingGroupName"] = "cheap"
    world.aws.call("autoscaling", "UpdateAutoScalingGroup", params)


def once_before(world, operation, act):
    waiting = [act]
    world.aws.faults.before(operation, lambda _call: waiting and waiting.pop()())


def marked_node(world):
    return next((node for node in world.cluster.nodes.values() if retirement_mark(node)), None)


def ended(world):
    return world.ledger.read(world.now).view.ended


def test_a_grow_never_lowers_a_size_that_a_person_raised_meanwhile(world):
    world.aws.faults.throttle("SetDesiredCapacity", times=1)
    world.cluster.apps["web"].replicas = 8
    run_until(world, lambda: world.aws.calls_to("SetDesiredCapacity"))
    set_size(world, DesiredCapacity=5)
    run_until(world, lambda: ended(world))
    assert world.aws.desired("cheap") == 5


def test_a_plan_between_a_refused_purchase_and_its_end_does_not_repeat_it(world, monkeypatch):
    world.aws.faults.fail("SetDesiredCapacity", "AccessDenied", "No.", 403, times=ALWAYS)
    end, bought_meanwhile = ActionLock.end, []

    def plan_and_end(lock, action):
        if isinstance(action.intent, Grow):
            look = world._planners[Scope.GROW].look(Scope.GROW)
            made = plan_from(look.snapshot, look.input)
            bought_meanwhile.append((action.intent.group, added(made)))
        end(lock, action)

    monkeypatch.setattr(ActionLock, "end", plan_and_end)
    world.cluster.apps["web"].replicas = 8
    refused, bought = run_until(world, lambda: bought_meanwhile)[0]
    assert refused not in bought


def test_a_write_costs_one_look_at_its_group_and_a_drain_one_more(world):
    def looks():
        reads = world.aws.calls_to("DescribeAutoScalingGroups")
        return sum("IncludeInstances" in call.params for call in reads)

    world.cluster.apps["web"].replicas = 8
    run_until(world, lambda: ended(world))
    assert (looks(), len(world.aws.calls_to("SetDesiredCapacity"))) == (1, 1)
    world.run(30)
    world.aws.calls.clear()
    world.cluster.apps["web"].replicas = 0
    world.cluster.apps["batch"].replicas = 0
    run_until(world, lambda: len(world.cluster.nodes) == 1)
    assert looks() <= 2 * len(world.aws.calls_to(TERMINATE))


def test_a_grow_that_is_refused_gives_its_size_back_and_another_group_serves(world):
    world.aws.faults.fail("SetDesiredCapacity", "ValidationError", "No.", 400)
    world.cluster.apps["web"].replicas = 8
    run_until(world, lambda: world.aws.desired("dear") == 1)
    assert [action.outcome for action in ended(world)] == [Outcome.FAILED, Outcome.DONE]
    assert world.ledger.read(world.now).view.targets["cheap"].size == 1


def test_a_fenced_node_goes_without_lowering_a_group_that_reached_its_minimum(world):
    set_size(world, DesiredCapacity=2)
    once_before(world, TERMINATE, lambda: set_size(world, MinSize=2))
    run_until(world, lambda: ended(world))
    assert len(world.aws.terminations) == 1
    assert world.aws.desired("cheap") == 2


def test_a_termination_whose_reply_was_lost_lowers_the_size_once(world):
    set_size(world, MinSize=0, DesiredCapacity=3)
    world.cluster.apps["batch"].replicas = 8
    world.run(20)
    world.aws.faults.read_lag = 2.5
    world.aws.faults.lose_reply(TERMINATE)
    world.cluster.apps["batch"].replicas = 0
    run_until(world, lambda: len(ended(world)) >= 3 and not world.cluster.nodes)
    assert world.aws.desired("cheap") == 0
    assert [ending.chosen_by for ending in world.aws.terminations] == ["caller"] * 3


def test_a_node_is_not_given_back_while_an_attempt_to_terminate_it_is_unanswered(world):
    set_size(world, DesiredCapacity=2)
    world.aws.faults.fail(TERMINATE, "InternalFailure", "Who knows.", 500)
    world.aws.faults.fail(TERMINATE, "AccessDenied", "No.", 403, times=ALWAYS)
    run_until(world, lambda: world.aws.calls_to(TERMINATE))
    world.run(120)
    assert retirement_mark(marked_node(world)).terminating
    world.aws.faults.clear()
    run_until(world, lambda: not marked_node(world))
    assert world.aws.desired("cheap") == 1


def test_a_delay_deletion_annotation_holds_the_machine_for_a_bounded_time(world):
    set_size(world, DesiredCapacity=2)
    node = run_until(world, lambda: marked_node(world))
    delayed = node.annotations | {DELAY_DELETION + "backup": "running"}
    world.cluster.put_node(replace(node, annotations=delayed))
    world.run(110)
    assert world.aws.terminations == []
    run_until(world, lambda: world.aws.terminations, longest=20)


def test_a_person_who_lifts_the_taint_ends_the_retirement(world):
    set_size(world, DesiredCapacity=2)
    node = run_until(world, lambda: marked_node(world))
    kept = tuple(taint for taint in node.taints if taint.key != RETIRING_TAINT)
    world.cluster.put_node(replace(node, taints=kept))
    (action,) = run_until(world, lambda: ended(world))
    assert action.outcome is Outcome.UNDONE
    assert RETIREMENT_MARK not in world.cluster.nodes[node.key].annotations
    assert not world.cluster.nodes[node.key].cordoned


def test_shields_stay_until_a_surplus_of_protected_machines_is_counted_in(world):
    set_size(world, NewInstancesProtectedFromScaleIn=True)
    world.aws.datacenter.run_out_of_capacity("cheap")
    world.cluster.apps["web"].replicas = 12
    run_until(world, lambda: world.aws.calls_to("SetInstanceProtection"))

    def land(call):
        if call.params["AutoScalingGroupName"] == "cheap":
            world.aws.datacenter.restore_capacity("cheap")
            world.aws.advance()

    world.aws.faults.before("SetDesiredCapacity", land)
    run_until(world, lambda: len(world.aws.calls_to("SetInstanceProtection")) == 2)
    assert world.aws.desired("cheap") == len(world.aws.machines("cheap")) == 3
    assert world.aws.terminations == []


def test_an_instance_that_never_registers_is_terminated_and_its_pods_served(world):
    world.aws.datacenter.never_register("cheap")
    world.cluster.apps["web"].replicas = 8
    (ending,) = run_until(world, lambda: world.aws.terminations)
    assert not ending.machine.registers
    run_until(world, lambda: not world.cluster.pods_on(""))


@pytest.mark.parametrize(
    "taint", [Taint(CANDIDATE_TAINT, "NoExecute"), Taint("gpu", "PreferNoSchedule")]
)
def test_only_our_own_soft_taints_are_written(world, taint):
    (name,) = world.cluster.nodes
    reading = world.ledger.read(world.now)
    plan = Plan(reading.memory, (SoftTaint(taint, on=(name,)),))
    (action,) = world.ledger.commit(reading, Scope.DISRUPT, plan, "forged", world.now)
    run_until(world, lambda: not world.store.redis.hexists(world.ledger.actions, action.id))
    assert world.cluster.nodes[name].taints == ()
