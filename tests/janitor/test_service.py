import json
import time
from contextlib import ExitStack

import msgspec
import pytest

from nodeherd.model.errors import Unavailable
from nodeherd.model.hosts import Host
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store import container_ends
from nodeherd.store.container_ends import read_ends, record_end
from nodeherd.store.jobs import publish_jobs_started, read_jobs_started
from nodeherd.store.sweeps import read_last_sweeps
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_janitor.servers import Server
from nodeherd_janitor.service import Sweeper
from nodeherd_janitor.sweep import Janitor
from nodeherd_watcher.container_ends import ContainerEnds
from tests.support.resque import add_worker, ago, dump, janitor_process, job, queued
from tests.support.waiting import wait_for


def ended_pod(name, namespace="shop", age=0, **labels):
    state = {"terminated": {"finishedAt": ago(age)}}
    pod = {
        "metadata": {"name": name, "namespace": namespace, "uid": namespace, "labels": labels},
        "spec": {"containers": [{"name": "main", "env": [{"value": "hunter2"}]}]},
        "status": {"phase": "Failed", "containerStatuses": [{"name": "main", "state": state}]},
    }
    return msgspec.Raw(json.dumps(pod).encode())


def test_a_pods_death_wakes_the_service(
    control_plane, pods, start_redis, store, redis_url, tmp_path
):
    server = start_redis("--user", "app", "on", ">hunter2", "~*", "+@all")
    resque, log = server.client, tmp_path / "log"
    pods.add("busy")
    add_worker(resque, "busy", job("hunter2"), silent=5)
    add_worker(resque, "gone", job("hunter2", 2), silent=400)
    url = server.url.replace("//", "//app:hunter2@") + f"?pod-namespace={pods.namespace}"
    wake = waker(celery_app(ServiceSettings(cluster_name="lab", redis_url=redis_url)))
    with ExitStack() as stack:
        listener = stack.enter_context(store.redis.pubsub())
        listener.psubscribe("*celeryev*")
        flags = (f"--resque-url={url}", "--sweep-interval=1h", "--log-level=debug")
        janitor = janitor_process(control_plane.kubeconfig, redis_url, log, *flags)
        stack.callback(janitor.kill)
        (first,) = wait_for(lambda: read_last_sweeps(store, time.time()), "the first sweep")
        busy = wait_for(lambda: read_jobs_started(store, time.time()), "the running jobs")
        assert (first.counts["requeued"], list(busy)) == (1, [f"{pods.namespace}/busy"])

        pods.delete("busy")
        ContainerEnds(store, wake)(ended_pod("busy", pods.namespace), deleted=True)
        result = wait_for(lambda: task_result(listener), "the task's result")
        janitor.stop(30)

    assert queued(resque) == [job("hunter2", 2), job("hunter2")]
    assert "1 requeued" in result
    assert log.read_text().count("stranded job") == 2
    assert "hunter2" not in log.read_text() + result + str(dump(store.redis))
    assert janitor.process.returncode == 0


def task_result(listener):
    """What Flower would show."""
    while message := listener.get_message():
        if message["type"] == "pmessage":
            body = msgspec.json.decode(message["data"], type=_Envelope).body
            events = json.loads(body)
            for event in events if isinstance(events, list) else [events]:
                if event["type"] == "task-succeeded":
                    return event["result"]
    return None


class _Envelope(msgspec.Struct):
    body: bytes


def sweeper_for(url, pods, control_plane, store, **scope):
    server = Server.parse(url, {"pod-namespace": pods.namespace, **scope})
    return Sweeper(
        Janitor(server, server.connect(), control_plane.api, SweepPolicy(), "x"), store, 1
    )


def test_an_end_counts_only_for_our_own_pods(resque, redis_url, store, pods, control_plane):
    sweeper = sweeper_for(redis_url, pods, control_plane, store, **{"pod-selector": "role=worker"})
    add_worker(resque, "worker-0", job(), silent=5)
    observe = ContainerEnds(store, print)
    observe(ended_pod("worker-0", "staging", role="worker"), deleted=True)
    observe(ended_pod("worker-0", pods.namespace, role="web"), deleted=True)
    ends = read_ends(store, time.time())
    assert (len(ends), sweeper.has_lost_a_pod(ends)) == (2, False)
    assert sweeper.sweep(ends, 60).counts["workersPurged"] == 0


def test_silence_during_an_outage_counts_against_nobody(start_redis, store, pods, control_plane):
    server = start_redis()
    sweeper = sweeper_for(server.url, pods, control_plane, store)
    server.kill()
    with pytest.raises(Unavailable):
        sweeper.publish_jobs()
    server.start()
    # Redis's clock is the one that ages heartbeats, so let the outage span their expiry.
    sweeper._outage_began -= 400
    add_worker(server.client, "vm", job("alive"), silent=410)
    add_worker(server.client, "gone", job("dead"), silent=750)
    sweeper.sweep([], 60)
    assert queued(server.client) == [job("dead")]


def test_the_watcher_tells_of_each_recent_end_once_and_only_a_running_janitor(store):
    woken = []
    observe = ContainerEnds(store, woken.append)
    observe(ended_pod("long-ago", "a", age=3600), deleted=False)
    observe(recent := ended_pod("recent", "b"), deleted=False)
    publish_jobs_started(store, "server", {}, time.time())
    observe(recent, deleted=True)
    assert woken == []
    observe(ended_pod("another", "c"), deleted=False)
    assert woken == [Wakeup(Task.SWEEP)]
    assert [pod.key for pod in read_ends(store, time.time())] == ["b/recent", "c/another"]


def test_ends_are_bounded_in_number_and_age(store, monkeypatch):
    monkeypatch.setattr(container_ends, "MOST_KEPT", 3)
    for number in range(5):
        record_end(store, Host("shop/w", uid=str(number)), now=1000 + number)
    assert [pod.uid for pod in read_ends(store, 1010)] == ["2", "3", "4"]
    assert [pod.uid for pod in read_ends(store, 1004 + container_ends.KEPT_FOR)] == ["4"]


def test_running_jobs_are_merged_over_servers_and_lapse(store):
    publish_jobs_started(store, "a", {"shop/w1": 10, "shop/w2": 30}, now=100)
    publish_jobs_started(store, "b", {"shop/w2": 20, "shop/w3": 40}, now=130)
    assert read_jobs_started(store, 131) == {"shop/w1": 10, "shop/w2": 20, "shop/w3": 40}
    assert read_jobs_started(store, 161) == {"shop/w2": 20, "shop/w3": 40}
