from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from nodeherd.model.errors import BadInput, NotFound
from nodeherd.model.keys import PRIORITIES_CONFIG
from nodeherd.model.node_verdicts import NodeReason
from nodeherd.model.plans import Scope
from nodeherd.model.pod_verdicts import PodOutcome, PodReason, PodVerdict
from nodeherd.model.pods import Owner
from nodeherd.operations.history import follow
from nodeherd.operations.installation import Installation
from nodeherd.operations.remedies import NODE_REMEDIES, POD_REMEDIES
from nodeherd.operations.status import status
from nodeherd.operations.why import why
from nodeherd.store.history import History
from nodeherd.store.verdicts import Overview, Verdicts, publish_verdicts
from nodeherd_cli.render.answers import why_table
from nodeherd_cli.render.status_table import status_table
from nodeherd_simulator.controllers import Workload
from tests.simulation.cluster import App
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
    strangers = (
        "node/nope",
        "pod/shop/nope",
        "pod/nope",
        "deployment/shop/web",
        "group/nope",
        "nope",
    )
    for stranger in strangers:
        with pytest.raises(NotFound):
            why(world.nodeherd, stranger)
    for slip in ("", "pod/", "node/", "secret/shop/web", "node/a b", "a b", "group/a\n*"):
        with pytest.raises(BadInput, match="expected pod/NAMESPACE/NAME"):
            why(world.nodeherd, slip)


def test_why_takes_a_deployment_a_group_and_a_name_alone(world):
    shop = App("shop", 2, needs={"node_selector": {"pool": "none"}}).workload
    shape = replace(shop.shape, labels={"pod-template-hash": "7d9c5"}).keyed()
    waiting = replace(shop.template, shape=shape.key, owner=Owner("ReplicaSet", "shop-7d9c5"))
    world.cluster.workloads.scale(Workload(waiting, shape), 2)
    world.cluster.apps["batch"].replicas = 1
    world.run(12)
    nodeherd, (node,) = world.nodeherd, world.cluster.nodes

    answer = why(nodeherd, "deployment/default/shop")
    assert (answer.reason, set(answer.causes)) == ("NoGroupFits", {"cheap", "dear"})
    assert answer.details[0].startswith("NoGroupFits: 2 of its 2 pods, such as default/shop-")
    assert any(answer.message in event.message for event in world.cluster.events.values())
    for spelling in ("shop", "default/shop", "deploy/shop", "Deployments/default/shop"):
        assert why(nodeherd, spelling) == answer
    assert why(nodeherd, "rs/default/shop-7d9c5").reason == "NoGroupFits"
    (kept,) = why(nodeherd, "batch").details
    assert kept.startswith(f"it keeps node {node}: pod default/batch-")

    cheap = why(nodeherd, "cheap")
    assert (cheap.subject, cheap.outcome) == ("group/cheap", "steady")
    assert [line.split()[0] for line in cheap.details] == ["it", "NotSafeToEvictAnnotation:"]
    assert cheap.details[1][:40] in why_table(cheap, world.now)
    assert why(nodeherd, node).subject == f"node/{node}"
    with pytest.raises(NotFound, match="the nearest is deployment/default/shop"):
        why(nodeherd, "shopp")

    world.cluster.apps["cheap"] = App("cheap", 1)
    world.run(2)
    with pytest.raises(BadInput, match="group/cheap, replicaset/default/cheap"):
        why(nodeherd, "cheap")


def test_why_tells_of_an_eviction_during_the_drain_and_after_it(world):
    world.scale("web", 5)
    world.cluster.apps["web"].replicas = 2
    world.until(lambda: world.cluster.evicted)
    (pod,) = (one for one in world.cluster.pods.values() if one.deleted_at)
    world.run(1)
    during = why(world.nodeherd, f"pod/{pod.key}")
    assert (during.outcome, during.node) == ("evicted", pod.node)
    assert f"to retire {pod.node}: " in during.message
    world.until(lambda: not status(world.nodeherd).actions)
    assert why(world.nodeherd, pod.name) == during
    assert why(world.nodeherd, pod.node).action == during.action
    assert not any(action.evicted for action in world.nodeherd.ledger().ended)


@pytest.mark.parametrize(("name", "searches"), [("db-0", 1), ("web-7d9c5-x2x4q", 0)])
def test_history_is_searched_for_a_pending_pod_only_if_its_name_can_come_back(
    store, monkeypatch, name, searches
):
    newest_first = Mock(return_value=[])
    monkeypatch.setattr(History, "newest_first", newest_first)
    verdict = PodVerdict(f"shop/{name}", PodOutcome.UNPLACEABLE, PodReason.NO_GROUP_FITS, "too big")
    publish_verdicts(store, Scope.GROW, Overview(0.0), Verdicts(0.0, (verdict,)))
    answer = why(Installation("lab", store, lambda _wakeup: None), f"pod/shop/{name}")
    assert (answer.message, newest_first.call_count) == ("too big", searches)


def test_why_gives_every_blocker_and_calls_a_dead_node_so(world):
    world.scale("batch", 2)
    (node,) = world.cluster.nodes
    answer = why(world.nodeherd, node)
    assert {answer.blocker, *answer.other_blockers} == {f"pod {key}" for key in world.cluster.pods}
    assert answer.remedy.startswith(f"All 2 blockers must go. For {answer.blocker}: ")

    world.scale("batch", 3)
    world.run(3)
    world.aws.datacenter.machines()[0].healthy = False
    dead = world.until(lambda: (one := why(world.nodeherd, node)).reason != "Busy" and one)
    assert (dead.reason, "NotReady since" in dead.message) == ("NotReady", True)
    assert "threshold" not in dead.remedy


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
