import time
from urllib.parse import urlsplit

from nodeherd.kube.api import KubeApi
from nodeherd.kube.kinds import KINDS
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Config, Listed
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.store.store import Store
from nodeherd.store.timers import Timers
from nodeherd.store.wakeups import acknowledge
from tests.support.relay import relay_to
from tests.support.waiting import wait_for
from tests.support.watching import Follower

GROW = Wakeup(Task.PLAN, "grow")


def test_the_first_checkpoint_holds_every_list(space, stream, start_watcher):
    pod, node = space.pod("web"), space.node()
    configs = f"/api/v1/namespaces/{space.name}/configmaps"
    space.create(configs, PAUSES_CONFIG, data={"all": "yes"})
    space.create(configs, "unrelated", data={"password": "x"})
    watcher = start_watcher()

    checkpoint = wait_for(stream.catch_up, "an epoch").restart
    only_with_a_setting = {"CapacityBuffer", "Deployment", "PodTemplate"}
    assert set(checkpoint[Listed]) == set(KINDS) - {"ConfigMap"} - only_with_a_setting
    assert stream.touched(Listed) == []
    assert checkpoint[Pod][pod].shape in checkpoint[Shape]
    assert node in checkpoint[Node]
    assert list(checkpoint[Config].values()) == [Config(PAUSES_CONFIG, {"all": "yes"})]
    wait_for(lambda: not watcher.health.unready(), "readiness")


def test_the_schedulers_verdict_is_published_and_wakes_growth(space, store, stream, start_watcher):
    watcher = start_watcher()
    wait_for(lambda: GROW in watcher.woken, "the first wake-up")
    acknowledge(store, GROW)
    watcher.woken.clear()

    key = space.pod("huge", "default-scheduler", resources={"requests": {"cpu": "9999"}})
    shape = stream.wait_for_record(Pod, key).shape
    stream.wait(lambda: stream.records[Pod][key].unschedulable, "the verdict")
    wait_for(lambda: GROW in watcher.woken, "the wake-up")

    space.delete(f"{space.pods}/huge")
    stream.wait(lambda: key not in stream.records[Pod], "the deletion")
    assert shape not in stream.records[Shape]


def test_a_heartbeat_publishes_nothing(space, stream, start_watcher):
    ready = {"type": "Ready", "status": "True"}
    name = space.node(status={"conditions": [ready]})
    start_watcher()
    stream.wait_for_record(Node, name)

    beaten = ready | {"lastHeartbeatTime": "2031-01-01T00:00:00Z"}
    space.api.patch(f"/api/v1/nodes/{name}/status", {"status": {"conditions": [beaten]}})
    stream.wait_for_record(Node, space.node())
    assert name not in stream.touched(Node)


def test_a_secret_never_reaches_redis_though_observers_see_it(space, store, stream, start_watcher):
    def pod_with_secret(name):
        metadata = {"annotations": {"note": "hunter2"}, "labels": {"app": "in-the-open"}}
        env = [{"name": "PASSWORD", "value": "hunter2"}]
        return space.pod(name, metadata=metadata, env=env, args=["--token=hunter2"])

    observed = []
    listed = pod_with_secret("listed")
    start_watcher(pod_observers=[lambda raw, deleted: observed.append(bytes(raw))])
    stream.wait_for_record(Pod, listed)
    stream.wait_for_record(Pod, pod_with_secret("watched"))

    server = store.redis
    read = {
        b"string": server.get,
        b"hash": server.hgetall,
        b"stream": server.xrange,
        b"list": lambda key: server.lrange(key, 0, -1),
    }
    stored = repr([read.get(server.type(key), repr)(key) for key in server.scan_iter()])
    assert "in-the-open" in stored
    assert "hunter2" not in stored
    assert sum(b"hunter2" in pod for pod in observed) == 2


def test_a_late_reader_catches_up_from_a_later_checkpoint(space, store, start_watcher, monkeypatch):
    monkeypatch.setattr("nodeherd.store.events_writer.CHECKPOINT_EVENTS", 3)
    steady, late = Follower(store), Follower(store)
    start_watcher()
    first = wait_for(late.catch_up, "an epoch").position
    for index in range(10):
        steady.wait_for_record(Pod, space.pod(f"p{index}"))

    assert late.catch_up().restart is not None
    assert late.position.epoch == first.epoch
    assert late.records[Pod] == steady.records[Pod]


def test_due_timers_ring(store, start_watcher):
    due, later = Wakeup(Task.STEP, "due"), Wakeup(Task.STEP, "later")
    Timers(store).set(later, time.time() + 3600)
    Timers(store).set(due, time.time())
    watcher = start_watcher()
    wait_for(lambda: due in watcher.woken, "the timer")
    assert later not in watcher.woken


def test_a_silent_connection_stops_the_beat_until_it_is_replaced(
    space, stream, start_watcher, control_plane, tmp_path, monkeypatch
):
    monkeypatch.setattr("nodeherd_watcher.list_watch.WATCH_SECONDS", 1)
    monkeypatch.setattr("nodeherd_watcher.list_watch.SLACK_SECONDS", 1)
    monkeypatch.setattr("nodeherd.kube.lease._RENEW_DEADLINE", 600)
    port = urlsplit(space.api.host).port
    with relay_to(port) as relay:
        kubeconfig = tmp_path / "kubeconfig"
        text = control_plane.kubeconfig.read_text()
        kubeconfig.write_text(text.replace(f":{port}", f":{relay.port}"))
        watcher = start_watcher(KubeApi(str(kubeconfig)))
        wait_for(stream.catch_up, "an epoch")

        relay.go_silent()
        missed = space.pod("missed")
        wait_for(lambda: "watch pods: The Kube" in str(watcher.health.unready()), "a time-out")
        noticed_at = time.time()
        wait_for(lambda: time.time() > noticed_at + 0.5, "several beats to fall due")
        assert stream.catch_up().fresh_at < noticed_at

        relay.recover()
        stream.wait(lambda: stream.latest.fresh_at > noticed_at, "the beat")
        assert missed in stream.records[Pod]
        watcher.stop()


def test_a_wipe_starts_a_new_epoch_with_everything(space, store, stream, start_watcher):
    start_watcher()
    key = space.pod("web")
    stream.wait_for_record(Pod, key)
    before = stream.position.epoch

    store.redis.flushall()
    stream.wait(lambda: stream.position.epoch != before, "a new epoch")
    assert key in stream.records[Pod]


def test_a_restart_from_an_old_dump_is_never_read(space, start_redis, start_watcher):
    server = start_redis()
    store = Store.connect(server.url, "lab")
    stream, watcher = Follower(store), start_watcher(store=store)
    gone = space.pod("gone")
    stream.wait_for_record(Pod, gone)
    before = stream.position.epoch
    server.client.save()
    space.delete(f"{space.pods}/gone")
    stream.wait(lambda: gone not in stream.records[Pod], "the deletion")

    server.kill()
    wait_for(lambda: "publish: Redis" in str(watcher.health.unready()), "unreadiness")
    meanwhile = space.pod("meanwhile")
    server.start()
    assert server.client.info("persistence")["rdb_last_load_keys_loaded"] > 0

    fresh = Follower(Store.connect(server.url, "lab"))
    assert wait_for(fresh.catch_up, "an epoch").position.epoch != before
    assert gone not in fresh.records[Pod]
    fresh.wait_for_record(Pod, meanwhile)
