"""How soon a job is put back, and what a sweep of a large Resque takes."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest
from msgspec.structs import replace

from nodeherd.store.events import EventReader
from nodeherd.store.jobs import janitor_is_running
from nodeherd.store.store import Store
from nodeherd_janitor.decide.policy import SweepPolicy
from nodeherd_lab.default_groups import DEFAULT_GROUPS
from tests.support.contenders import milliseconds
from tests.support.resque import WorkerPods, add_worker, failure, janitor_process, job
from tests.support.waiting import wait_for
from tests.support.watching import watcher_process

pytestmark = pytest.mark.bench

DEATHS = 20
AT_THE_LIMIT = "x" * (SweepPolicy().max_record_size - 400)


def test_from_a_containers_end_to_its_job_on_the_queue(start_lab, start_redis, tmp_path, figure):
    lab, server = start_lab([replace(DEFAULT_GROUPS[0], min_size=1)]), start_redis()
    store, path = Store.connect(lab.redis_url, "lab"), "/api/v1/namespaces/default/pods"
    names = [f"worker-{number}" for number in range(DEATHS)]
    for name in names:
        spec = {"containers": [{"name": "main", "image": "app"}]}
        lab.api.request("POST", path, {"metadata": {"name": name}, "spec": spec})
        add_worker(server.client, name, job(name), silent=5)
    flags = (f"--resque-url={server.url}", "--sweep-interval=1h")
    with ExitStack() as stack:
        stack.callback(
            watcher_process(lab.kubeconfig, lab.redis_url, "default", tmp_path / "w").kill
        )
        stack.callback(janitor_process(lab.kubeconfig, lab.redis_url, tmp_path / "j", *flags).kill)
        wait_for(lambda: janitor_is_running(store) and EventReader(store).read(None), "services")
        wait_for(lambda: store.redis.pubsub_numpat(), "the janitor's worker")
        running = {"fieldSelector": "status.phase=Running"}
        wait_for(lambda: len(lab.api.items(path, running)) == DEATHS, "the pods")
        delays = []
        for number, name in enumerate(names):
            began = time.monotonic()
            if number % 2:
                lab.api.request("DELETE", f"{path}/{name}")
            else:
                lab.kubelets.end_container(f"default/{name}")
            while (payload := server.client.lpop("resque:queue:default")) is None:
                assert time.monotonic() - began < 60, (tmp_path / "j").read_text()
                time.sleep(0.005)
            delays.append(time.monotonic() - began)
            assert payload == job(name)
    work = f"A worker's death to its job on the queue, {DEATHS} times"
    figure(work, milliseconds(delays), "2 s", "worker_cleaner sweeps every 300 s")


def fill(client, workers, failures):
    """A tenth of the workers is dead. A thousandth of the failures, among the newest, is dirty."""
    pipeline = client.pipeline(transaction=False)
    for number in range(workers):
        add_worker(pipeline, f"w-{number}", job(number), silent=5 if number % 10 else 400)
    backtrace = ["/app/jobs/slow_job.rb:20:in `perform'"] * 5
    ordinary = failure(job("NUMBER"), exception="KeyError", age=3600, backtrace=backtrace)
    for start in range(0, failures, 1000):
        page = [ordinary.replace(b"NUMBER", b"%07d" % n) for n in range(start, start + 1000)]
        if start >= failures * 0.99:
            page[::10] = [failure(job("dirty", n)) for n in range(start, start + 100)]
        pipeline.rpush("resque:failed", *page)
        pipeline.execute()


def measure(command):
    """The command's output, its seconds on the clock and on the CPU, and its peak megabytes."""
    began, peak = time.monotonic(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as child:
        # It prints only when it has finished, and then waits for the pipe to be read.
        os.set_blocking(child.stdout.fileno(), False)
        while not (first := child.stdout.read(1)) and child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
        cpu = sum(child.cpu_times()[:2])
        os.set_blocking(child.stdout.fileno(), True)
        output = first + child.stdout.read()
    return output, time.monotonic() - began, cpu, peak / 1e6


def sweep_and_measure(server, control_plane, figure, work):
    """Adds a row, and returns the sweep's counts."""
    server.client.config_set("slowlog-log-slower-than", 200, "slowlog-max-len", 100_000)
    server.client.slowlog_reset()
    with WorkerPods(control_plane.api) as pods:
        command = [sys.executable, "-m", "nodeherd_cli", "sweep", "-ojson"]
        command += [f"--resque-url={server.url}", f"--kubeconfig={control_plane.kubeconfig}"]
        output, seconds, cpu, megabytes = measure([*command, f"--pod-namespace={pods.namespace}"])
    holds = sorted(entry["duration"] / 1e3 for entry in server.client.slowlog_get(100_000))
    figure(
        f"`nodeherd sweep`: {work}",
        f"{seconds:.1f} s ({cpu:.1f} s of CPU), {megabytes:.0f} MB",
        "200 MB; holds of 50 ms",
        f"longest hold on Redis: {holds[-1]:.1f} ms",
    )
    assert megabytes < 200
    return json.loads(output)["servers"][0]["counts"]


@pytest.mark.parametrize("workers", [2000, 10_000])
def test_a_large_sweep(workers, start_redis, control_plane, figure):
    server, failures = start_redis(), workers * 100
    fill(server.client, workers, failures)
    work = f"{workers:,} workers, {failures:,} failures"
    assert sweep_and_measure(server, control_plane, figure, work)["requeued"] == workers // 5


def ordinary_failures(client):
    """600 ordinary failures of 1 MB"""
    for number in range(600):
        client.rpush("resque:failed", failure(job(number, "x" * 10**6), exception="KeyError"))
    return {}


def records_at_the_limit(client):
    """100 live jobs, 100 stranded jobs and 100 dirty exits, each of 2 MiB"""
    for number in range(100):
        add_worker(client, f"live-{number}", job("live", number, AT_THE_LIMIT), silent=5)
        add_worker(client, f"gone-{number}", job("gone", number, AT_THE_LIMIT), silent=400)
        retried = {"retried_at": "today"} if number % 2 else {}
        client.rpush("resque:failed", failure(job(number, AT_THE_LIMIT), **retried))
    return {"requeued": 151, "archived": 50}


def records_deep_in_a_list(client):
    """20 failures of 2 MiB amid 200,000 small ones"""
    fill(client, 0, 100_000)
    for number in range(20):
        client.rpush("resque:failed", failure(job(number, AT_THE_LIMIT), exception="KeyError"))
    fill(client, 0, 100_000)
    return {"requeued": 201}


def densest_payloads(client):
    """a stranded job and 3 dirty exits, each 2 MiB of nested empty lists"""
    nests = [json.loads("[" * 20 + "]" * 20)] * (len(AT_THE_LIMIT) // 41)
    add_worker(client, "gone", job(nests), silent=400)
    client.rpush("resque:failed", *(failure(job(number, nests)) for number in range(3)))
    return {"requeued": 5}


def a_flood(client):
    """49,999 small dirty exits"""
    for start in range(0, 49_999, 1000):
        numbers = range(start, min(start + 1000, 49_999))
        client.rpush("resque:failed", *(failure(job(number)) for number in numbers))
    return {"requeued": 50_000}


def records_past_the_limit(client):
    """two failures and a stranded job of 50 MB, which are past the limit"""
    payload = job("x" * 50 * 10**6)
    add_worker(client, "gone", payload, silent=400)
    for _ in range(2):
        client.rpush("resque:failed", failure(payload, exception="KeyError"))
    return {"unreadable": 3}


@pytest.mark.parametrize(
    "load",
    [
        ordinary_failures,
        records_at_the_limit,
        records_deep_in_a_list,
        densest_payloads,
        a_flood,
        records_past_the_limit,
    ],
)
def test_payloads(load, start_redis, control_plane, figure):
    """Each load comes after one small dirty exit, which must be requeued too."""
    server = start_redis()
    server.client.rpush("resque:failed", failure(job("oldest")))
    expected = {"requeued": 1, "unreadable": 0} | load(server.client)
    counts = sweep_and_measure(server, control_plane, figure, load.__doc__)
    assert {name: counts[name] for name in expected} == expected
