import pytest
from msgspec.structs import replace

from nodeherd.model.errors import BadInput, NotFound
from nodeherd.model.keys import PRIORITIES_CONFIG
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.pod_verdicts import PodReason
from nodeherd.operations.history import follow
from nodeherd.operations.remedies import NODE_REMEDIES, POD_REMEDIES
from nodeherd.operations.status import status
from nodeherd.operations.why import why
from nodeherd_cli.render.status_table import status_table
from tests.simulation.world import POLICY
from tests.support.operating import OperatedWorld
from tests.support.records import group


def test_why_follows_a_pod_and_its_node_from_purchase_to_removal(world):
    (first,) = world.until(lambda: set(world.cluster.nodes))
    world.scale("batch", 4)
    world.cluster.apps["web"].replicas = 1
    world.run(4)
    (pod,) = (f"pod/{pod.key}" for pod in world.cluster.pods_on(""))
    assert why(world.nodeherd, pod).reason == "NodeOnItsWay"
    now = status(world.nodeherd)
    assert [(one.target_size, one.on_their_way) for one in now.groups] == [(2, 1), (0, 0)]
    assert (now.cost.per_hour, now.pending_pods[0].count) == (0.4, 1)

    world.scale("web", 1)
    node = why(world.nodeherd, pod).node
    assert why(world.nodeherd, f"node/{first}").outcome == "keep"
    world.cluster.apps["web"].replicas = 0
    waiting = world.until(lambda: (found := why(world.nodeherd, f"node/{node}")).until and found)
    assert (waiting.outcome, waiting.until > world.now) == ("keep", True)
    (action,) = world.until(lambda: status(world.nodeherd).actions)
    assert why(world.nodeherd, f"node/{node}").action == action.id
    world.until(lambda: not status(world.nodeherd).actions)
    gone = why(world.nodeherd, f"node/{node}")
    assert (gone.outcome, gone.reason, gone.action) == ("removed", "Empty", action.id)


def test_status_says_what_an_expander_cost_in_the_latest_purchase(store):
    policy = replace(POLICY, up=replace(POLICY.up, expander="priority"))
    world = OperatedWorld(store, policy=policy)
    world.cluster.set_config(PRIORITIES_CONFIG, {"priorities": "10: [cheap]\n50: [dear]"})
    world.run(10)
    assert "--expander" not in status_table(status(world.nodeherd))
    world.scale("web", 5)
    found = status(world.nodeherd)
    assert [one.target_size for one in found.groups] == [1, 1]
    assert "would have cost $0.100 an hour less" in status_table(found)


def test_status_says_what_the_recommended_settings_would_save(store):
    groups = [group("cheap", price=0.2), group("dear", price=0.3, target_size=1)]
    patient = replace(POLICY, down=replace(POLICY.down, scale_down_unneeded_time=60))
    world = OperatedWorld(store, groups=groups, policy=patient)
    world.scale("web", 4)
    world.run(30)
    assert status(world.nodeherd).cost.recommended_saving_per_hour == 0.1
    assert "would save a further $0.100 an hour" in " ".join(
        status_table(status(world.nodeherd)).split()
    )


def test_a_stranger_and_a_slip_are_told_apart(world):
    for stranger in ("node/nope", "pod/shop/nope"):
        with pytest.raises(NotFound):
            why(world.nodeherd, stranger)
    for slip in ("", "pod/web", "node/", "deployment/shop/web", "node/a b"):
        with pytest.raises(BadInput, match="expected pod/NAMESPACE/NAME"):
            why(world.nodeherd, slip)


def test_silence_shows(world):
    (node,) = world.cluster.nodes
    assert status(world.nodeherd).warnings == ()
    world.clock.now += 60
    found = status(world.nodeherd)
    assert {service.state for service in found.services} == {"silent"}
    assert "no actuator is running" in found.warnings
    assert any("stale" in warning for warning in found.warnings)
    assert why(world.nodeherd, f"node/{node}").stale


def test_every_reason_that_holds_something_back_has_a_remedy():
    going = {"Empty", "Underused", "Unready", "Replaced", "Unhealthy", "Leaving"}
    assert set(NodeReason) - NODE_REMEDIES.keys() == going
    assert set(PodReason) == POD_REMEDIES.keys()


def test_a_follower_sees_each_new_entry_once(world):
    world.scale("web", 5)
    cursor, old = follow(world.nodeherd, None)
    world.scale("web", 9)
    cursor, new = follow(world.nodeherd, cursor)
    assert (old, [item.kind for item in new]) == ([], ["plan", "action"])
    assert follow(world.nodeherd, cursor) == (cursor, [])
