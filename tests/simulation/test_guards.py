"""Each promise can fail: the same story passes with a guard in place, and breaks it without."""

import pytest
from msgspec.structs import replace

from nodeherd.clouds.aws.groups import Member
from nodeherd.model.ledger import Target
from nodeherd.model.retirement import Retire
from nodeherd_actuator.steps import STEPS, drain, retire
from nodeherd_actuator.work import Step
from tests.simulation import world
from tests.simulation.stories import broken_by


def believe_every_poll(patch):
    patch.setattr(Target, "outranks", lambda *_: False)


def skip_the_drain(patch):
    patch.setattr(retire, "drain", lambda *_, **__: None)


def evict_without_approval(patch):
    patch.setattr(retire, "drain", lambda work, intent, *_, **__: drain.drain(work, intent, None))


def take_every_machine_for_shielded(patch):
    instance = Member.instance
    patch.setattr(Member, "instance", lambda *a, **k: replace(instance(*a, **k), shielded=True))


def undo_nothing(patch):
    patch.setitem(STEPS, Retire, Step(retire.advance))


def forget_the_limit(patch):
    unlimited = replace(world.POLICY.up, max_nodes_total=0)
    patch.setattr(world, "POLICY", replace(world.POLICY, up=unlimited))


TWO_NODES = [("scale", "web", 8), ("wait", 30)]
THINNED_OUT = [*TWO_NODES, ("scale", "web", 2)]

GUARDS = {
    believe_every_poll: (
        "nothing is bought twice",
        [("wait", 10), ("throttle", "SetDesiredCapacity", 4), ("scale", "web", 8), ("wait", 30)],
    ),
    skip_the_drain: ("no machine is terminated under a pod", [*THINNED_OUT, ("wait", 40)]),
    evict_without_approval: (
        "no pinned pod is evicted",
        [*THINNED_OUT, ("land_pinned_pod_behind_next_approval",), ("wait", 40)],
    ),
    take_every_machine_for_shielded: (
        "no machine is terminated under a pod",
        [
            *TWO_NODES,
            ("run_out_of_capacity", 0),
            ("scale", "web", 17),
            ("wait", 2),
            ("land_launches_at_next_cancellation",),
            ("wait", 30),
        ],
    ),
    undo_nothing: (
        "everything settles once faults stop",
        [*THINNED_OUT, ("land_pinned_pod_behind_next_approval",), ("wait", 40)],
    ),
    forget_the_limit: (
        "the limit on nodes holds",
        [("scale", "web", 17), ("scale", "db", 17), ("wait", 30)],
    ),
}


@pytest.mark.parametrize("remove_guard", GUARDS)
def test_the_promise_breaks_without_its_guard(store, monkeypatch, remove_guard):
    promise, story = GUARDS[remove_guard]
    assert broken_by(store, story) is None
    remove_guard(monkeypatch)
    assert broken_by(store, story).promise == promise
