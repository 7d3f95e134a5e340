"""Surge, repair, rolls by flag and interruptions, each in a short story under the strict checks."""

from dataclasses import replace

import pytest

from nodeherd.model.cycling import Phase
from nodeherd.model.deployments import Deployment
from nodeherd.model.history import Kind
from nodeherd.model.keys import RETIRING_TAINT
from nodeherd.operations.installation import Installation
from nodeherd.operations.status import status
from nodeherd.operations.why import why
from nodeherd.store.history import History
from tests.simulation import moves
from tests.simulation.cluster import LoneReplica
from tests.simulation.guarantees import ALWAYS, Broken
from tests.simulation.moves import Option
from tests.simulation.setbacks import Kind as Setback
from tests.simulation.setting import Setting, StoryWorld
from tests.support.clouds import release_image

ROLLED = Setting(size=2, web=3, scale_down=False, observed=True, concurrency=1)
SURGING = replace(ROLLED, option=Option.SURGE)


def start(store, setting, **flags):
    world = StoryWorld(store, setting, **flags)
    world.checks += ALWAYS
    world.run(12)
    return world


def asked(world):
    return Installation("lab", world.store, world.wake, world.clock)


def reasons(world):
    return [event.reason for event in world.cluster.events.values()]


def test_a_successor_that_fails_leaves_the_old_pod_and_its_template(store):
    world = start(store, SURGING)
    (first,) = world.cluster.lone.workload.pods
    world.cluster.lone.successors_fail = True
    world.setbacks.add(Setback.BROKEN_IMAGE)
    moves.release_image(world)
    world.run(150)
    (ending,) = world.cluster.endings.values()
    assert ending.phase is Phase.FAILED
    assert "progress deadline" in ending.message
    assert list(world.cluster.lone.workload.pods) == [first]
    assert world.cluster.records[Deployment][LoneReplica.KEY].restarted_for == ""


def test_without_the_right_to_patch_a_drain_goes_on_as_without_the_setting(store):
    world = start(store, SURGING)
    world.cluster.refused_until["Deployment patch"] = world.now + 1000
    moves.release_image(world)
    world.run(120)
    assert reasons(world).count("SurgeFailed") == 1
    (lone,) = world.cluster.lone.workload.pods.values()
    assert (
        f"PodDisruptionBudget {LoneReplica.KEY}" in why(asked(world), f"node/{lone.node}").message
    )


def test_the_check_notices_a_lone_replica_that_is_down(store):
    world = start(store, SURGING)
    (lone,) = world.cluster.lone.workload.pods.values()
    world.cluster.force_delete(lone)
    with pytest.raises(Broken, match="lone replica"):
        world._check()


def test_a_dead_node_at_its_groups_only_size_is_replaced(store):
    fixed = Setting(size=3, min_size=3, max_size=3, dear_size=None, web=12, option=Option.REPAIR)
    world = start(store, fixed)
    moves.turn_unready(world, 0)
    world.run(8 + fixed.boot_time + 15)
    assert [one.machine.name for one in world.aws.terminations] == list(world.lost)
    assert sum(pod.ready for pod in world.cluster.pods.values()) == 12


def test_rolls_by_flag_take_one_node_at_a_time_across_groups(store):
    world = start(store, replace(ROLLED, dear_size=1, observed=False), cycle_groups="all")
    world.happened["new image"] += 1
    for name in ("cheap", "dear"):
        release_image(world.aws, name, "ami-new")
    for _ in range(200):
        world.run(1)
        assert sum(node.has_taint(RETIRING_TAINT) for node in world.cluster.nodes.values()) <= 1
        assert len(world.aws.datacenter.machines()) <= 4
    assert [one.image for one in world.aws.datacenter.machines()] == ["ami-new"] * 3


def test_a_first_failure_stops_the_roll_of_every_group(store):
    setting = replace(ROLLED, dear_size=1, observed=False, impatient=True)
    world = start(store, setting, cycle_groups="cheap,dear")
    world.happened["new image"] += 1
    moves.break_image(world)
    for name in ("cheap", "dear"):
        release_image(world.aws, name, "ami-1")
    world.run(200)
    assert [one.phase for one in world.cluster.endings.values()] == [Phase.FAILED]
    (dear,) = world.aws.datacenter.machines("dear")
    assert "have failed" in why(asked(world), f"node/{dear.name}").outdated


def test_without_the_flag_out_of_date_nodes_are_still_shown(store):
    world = start(store, replace(ROLLED, observed=False))
    moves.release_image(world)
    world.run(30)
    (shown,) = status(asked(world)).outdated
    assert (shown.group, shown.count) == ("cheap", 2)
    assert "--cycle-groups" in why(asked(world), f"node/{shown.example}").outdated
    assert not world.cluster.requests


def test_history_keeps_what_became_of_an_interrupted_node(store):
    world = start(store, Setting(web=3))
    moves.interrupt(world, 0, 10)
    world.run(30)
    (name,) = world.interrupted
    told = [one for one in History(store).newest_first() if one.requested_by == "cloud"]
    assert [(one.kind, one.interrupted) for one in told] == [(Kind.ACTION, name), (Kind.ACTION, "")]
    answer = why(asked(world), f"node/{name}")
    assert (answer.outcome, answer.reason) == ("removed", "Interrupted")
    assert "3 of its 3 pods" in answer.message


def test_a_setting_that_names_no_group_is_said_with_the_nearest(store, caplog):
    world = start(store, Setting(), disruption_budget="nodes=0,group=chaep", cycle_groups="deer")
    budget, cycled = status(asked(world)).warnings[-2:]
    assert budget.endswith("chaep, which is no group; the nearest is cheap")
    assert cycled.endswith("deer, which is no group; the nearest is dear")
    assert caplog.text.count(cycled) == 1
