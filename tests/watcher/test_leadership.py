import os
import signal

import psutil
import pytest

from nodeherd.model.pods import Pod
from nodeherd.store.epoch import epoch_key
from tests.support.waiting import wait_for
from tests.support.watching import watcher_process


@pytest.fixture
def process(control_plane, redis_url, space, stream, tmp_path):
    """A leading watcher in a process of its own, with the product's periods."""
    child = watcher_process(control_plane.kubeconfig, redis_url, space.name, tmp_path / "log")
    try:
        child.wait_until(stream.catch_up)
        yield child
    finally:
        child.kill()


def test_a_standby_idles_then_continues_the_epoch_with_only_differences(
    space, stream, start_watcher
):
    gone, same = space.pod("gone"), space.pod("same")
    leader = start_watcher()
    epoch = wait_for(stream.catch_up, "an epoch").position.epoch
    standby = start_watcher()
    wait_for(lambda: not standby.health.unready(), "a ready standby")
    assert standby.woken == []
    standby.stop()
    leader.stop()

    space.delete(f"{space.pods}/gone")
    added = space.pod("added")
    start_watcher()
    stream.wait(lambda: len(stream.touched(Pod)) >= 2, "the differences")
    assert sorted(stream.touched(Pod)) == [added, gone]
    assert same in stream.records[Pod]
    assert stream.position.epoch == epoch


def test_sigterm_releases_the_lease_to_the_standby(process, space, stream, start_watcher):
    standby = start_watcher()
    wait_for(lambda: not standby.health.unready(), "a ready standby")
    first = space.api.get(space.lease)["spec"]["holderIdentity"]

    process.process.send_signal(signal.SIGTERM)
    assert process.process.wait(60) == 0
    assert space.api.get(space.lease)["spec"]["holderIdentity"] != first
    stream.wait_for_record(Pod, space.pod("after"))


@pytest.mark.parametrize("wiped", [False, True])
def test_a_leader_that_was_frozen_publishes_nothing(
    process, space, store, stream, start_watcher, tmp_path, wiped
):
    os.kill(process.process.pid, signal.SIGSTOP)
    wait_for(lambda: psutil.Process(process.process.pid).status() == "stopped", "the freeze")
    # Sooner than the Lease would expire, so the frozen leader's own clock cannot save it.
    space.api.patch(space.lease, {"spec": {"holderIdentity": ""}})
    successor = start_watcher()
    stream.wait_for_record(Pod, space.pod("web"))
    successor.stop()
    held = {"holderIdentity": "a third", "leaseDurationSeconds": 3600}
    space.api.patch(space.lease, {"spec": held})
    if wiped:
        store.redis.flushall()
    before = store.redis.hmget(epoch_key(store), "id", "number", "fence")

    space.pod("bait")
    os.kill(process.process.pid, signal.SIGCONT)
    wait_for(lambda: "standing by" in (tmp_path / "log").read_text(), "it to stand down")
    process.stop(60)
    assert store.redis.hmget(epoch_key(store), "id", "number", "fence") == before
