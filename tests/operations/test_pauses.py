import pytest

from nodeherd.model.errors import BadInput
from nodeherd.model.keys import PAUSES_CONFIG, RETIRING_TAINT
from nodeherd.model.pause_changes import ResumeWork
from nodeherd.model.pauses import Activity, read_pauses
from nodeherd.operations.pauses import have_written, pausing, write_directly
from nodeherd.operations.status import status
from nodeherd.runtime.flags import with_flags
from tests.simulation.world import POLICY
from tests.support.operating import OperatedWorld


def pause(world, *extent, **details):
    return write_directly(
        world.cluster, pausing(*extent, by="ann", now=world.now, **details), world.now
    )


def test_a_pause_stops_a_drain_before_its_next_eviction(store):
    world = OperatedWorld(
        store, policy=with_flags(POLICY, ["--scale-down-utilization-threshold=0.6"])
    )
    world.scale("web", 8)
    cluster, evict = world.cluster, world.cluster.evict
    # Two half-empty nodes.
    for node in cluster.nodes:
        for pod in cluster.pods_on(node)[:2]:
            del cluster.pods[pod.key]
    cluster.apps["web"].replicas = 4

    def evict_and_pause(pod, grace):
        pause(world, Activity.SCALE_DOWN, reason="wait")
        return evict(pod, grace)

    cluster.evict = evict_and_pause
    (stopped,) = world.until(lambda: world.history(matching="paused by ann: wait"))
    world.run(30)

    assert (stopped.outcome, stopped.topic) == ("undone", None)
    assert len(cluster.evicted) == 1
    assert not any(n.cordoned or n.has_taint(RETIRING_TAINT) for n in cluster.nodes.values())
    assert world.aws.terminations == []


def test_a_pause_outlives_a_wipe_and_ends_when_it_expires(world):
    pause(world, lasting=60)
    world.store.redis.flushall()
    world.cluster.apps["web"].replicas = 6
    world.run(55)
    assert world.aws.desired("cheap") == 1
    assert [one.by for one in status(world.nodeherd).pauses] == ["ann"]
    world.run(10)
    assert world.aws.desired("cheap") == 2
    assert status(world.nodeherd).pauses == ()


def test_from_chat_a_change_is_confirmed_once_stored_and_runs_while_paused(world):
    change = pausing(by="U1", now=world.now, reason="sale")
    assert have_written(world.nodeherd, change, by="U1") == "paused everything"
    assert read_pauses(world.cluster.config(PAUSES_CONFIG), world.now)["all"].reason == "sale"
    assert have_written(world.nodeherd, ResumeWork(), by="U2") == "resumed everything"
    assert world.cluster.config(PAUSES_CONFIG) == {}
    told = [(item.requested_by, item.summary) for item in world.history()]
    assert told == [("U2", "resume everything"), ("U1", "pause everything: sale")]


def test_resume_lifts_only_what_lies_within_it_and_names_the_rest(world):
    def resume(*extent):
        return write_directly(world.cluster, ResumeWork(*extent), world.now)

    pause(world)
    pause(world, Activity.SCALE_DOWN, "a/b c")
    world.cluster.set_config(
        PAUSES_CONFIG, {"brake-scale-down": '{"version":1,"activity":"scale-down"}'}
    )
    assert resume(Activity.SCALE_DOWN) == "resumed scale-down; still paused: everything"
    assert resume(None, "cheap").startswith("there was no pause of everything in cheap")
    world.cluster.set_config(PAUSES_CONFIG, {"by-hand": "yes please"})
    assert resume() == "resumed everything"
    assert world.cluster.config(PAUSES_CONFIG) == {}


def test_a_pause_that_would_stop_nothing_is_refused(world):
    with pytest.raises(BadInput, match="did you mean cheap"):
        have_written(world.nodeherd, pausing(None, "chaep", by="U1", now=world.now), by="U1")
    with pytest.raises(BadInput, match="no group"):
        pausing(Activity.JANITOR, "cheap", by="ann", now=0)
    with pytest.raises(BadInput, match="limit"):
        pausing(by="ann", now=0, reason="x" * 501)
    with pytest.raises(BadInput, match="limit of a year"):
        pausing(by="ann", now=0, lasting=1e17)
