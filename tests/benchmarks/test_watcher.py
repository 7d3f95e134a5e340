"""The real watcher and Redis. Run with `pytest -m bench -s tests/benchmarks/test_watcher.py`."""

import socket
import statistics
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from nodeherd.kube.api import KubeApi
from nodeherd.model.pods import Pod
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd.store.events import EventReader
from nodeherd.store.events_checkpoints import stream_key
from tests.support.synthetic_api import SENT_AT, write_kubeconfig
from tests.support.watching import Follower, watcher_process

pytestmark = pytest.mark.bench

NODES, PODS, RATE = 5000, 150_000, 2000


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def cpu_seconds(child):
    return sum(psutil.Process(child.process.pid).cpu_times()[:2])


def spread(seconds):
    median, p99 = statistics.median(seconds), sorted(seconds)[int(len(seconds) * 0.99)]
    return f"median {median * 1e3:.1f} ms, p99 {p99 * 1e3:.0f} ms, most {max(seconds) * 1e3:.0f} ms"


def next_changes(store, stream):
    store.redis.xread({stream_key(store): stream.position.number}, count=1, block=1000)
    return stream.catch_up().changes


def listens(port):
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0


def test_a_large_cluster_under_churn(stack, store, redis_url, tmp_path):
    port = reserve_port(stack)
    command = [sys.executable, "-m", "tests.support.synthetic_api", *map(str, (port, NODES, PODS))]
    server = Child("synthetic API", command)
    stack.callback(server.kill)
    server.wait_until(lambda: listens(port))
    kubeconfig, stream = write_kubeconfig(tmp_path / "kubeconfig", port), Follower(store)

    began = time.monotonic()
    watcher = watcher_process(kubeconfig, redis_url, "default", tmp_path / "log")
    stack.callback(watcher.kill)
    watcher.wait_until(stream.catch_up)
    assert len(stream.records[Pod]) == PODS
    print(f"\nfirst checkpoint: {time.monotonic() - began:.1f} s, CPU {cpu_seconds(watcher):.1f} s")
    began = time.monotonic()
    EventReader(store).read(None)
    print(f"a reader loads it in {time.monotonic() - began:.2f} s")

    KubeApi(str(kubeconfig)).request("PUT", "/churn", query={"rate": RATE})
    began, cpu_before, lags, checkpoints = time.monotonic(), cpu_seconds(watcher), [], set()
    while len(checkpoints) < 2:
        changes, now = next_changes(store, stream), time.time()
        pods = [put for change in changes for put in change.puts if isinstance(put, Pod)]
        lags += [now - float(pod.annotations[SENT_AT]) for pod in pods]
        checkpoints.add(stream.latest.checkpoint_number)
    lasted = time.monotonic() - began
    print(f"{len(lags) / lasted:.0f} changes a second for {lasted:.0f} s, through a checkpoint")
    print(f"lag: {spread(lags)}; CPU {(cpu_seconds(watcher) - cpu_before) / lasted:.0%} of a core")
    print(f"watcher: {psutil.Process(watcher.process.pid).memory_info().rss / 1e6:.0f} MB")
    print(f"Redis at its peak: {store.redis.info('memory')['used_memory_peak'] / 1e6:.0f} MB")
    slowest = max((entry["duration"] for entry in store.redis.slowlog_get(128)), default=0)
    print(f"slowest Redis command of over 10 ms: {slowest / 1e3:.0f} ms")


def test_reaction_and_idling(stack, control_plane, store, redis_url, tmp_path):
    api, stream, pods = control_plane.api, Follower(store), "/api/v1/namespaces/default/pods"
    watcher = watcher_process(control_plane.kubeconfig, redis_url, "default", tmp_path / "log")
    stack.callback(watcher.stop)
    watcher.wait_until(stream.catch_up)
    time.sleep(2)
    cpu_before = cpu_seconds(watcher)
    time.sleep(30)
    print(f"\nidle: {(cpu_seconds(watcher) - cpu_before) / 30:.2%} of a core")

    spec = {"schedulerName": "none", "containers": [{"name": "main", "image": "app"}]}
    delays = []
    for index in range(30):
        began = time.monotonic()
        api.request("POST", pods, {"metadata": {"name": f"lone-{index}"}, "spec": spec})
        stack.callback(api.request, "DELETE", f"{pods}/lone-{index}")
        while f"default/lone-{index}" not in stream.records[Pod]:
            next_changes(store, stream)
        delays.append(time.monotonic() - began)
        time.sleep(0.2)
    print(f"from sending a pod to the API server to reading it in the stream: {spread(delays)}")
