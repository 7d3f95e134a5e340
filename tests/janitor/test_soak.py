"""Real workers are killed mid-job while three janitors race."""

import itertools
import json
import os
import random
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from nodeherd.runtime.processes import Child
from tests.support.resque import janitor_process, job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.soak

JOBS, WORKERS, JANITORS, KILLS = 1000, 6, 3, 40
SCRIPTS = Path(__file__).parent / "workers"


def node_resque(folder):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    install = ["npm", "install", "--no-package-lock", "--ignore-scripts", "node-resque@9"]
    subprocess.run([*install, "--prefix", folder], check=True, capture_output=True)
    return ["node", SCRIPTS / "worker.js"], os.environ | {"NODE_PATH": str(folder / "node_modules")}


def ruby_resque(_folder):
    probe = ["ruby", "-e", "require 'resque'"]
    if not shutil.which("ruby") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("Ruby Resque is not installed")
    return ["ruby", SCRIPTS / "worker.rb"], None


class Crew:
    """Each worker is a process in a pod of its own."""

    def __init__(self, command, environment, server, pods, stack, log):
        self._start = lambda name: Child(
            name, [*command, str(server.port), name], env=environment, log=log
        )
        self._redis, self._pods, self._stack = server.client, pods, stack
        self._names = (f"worker-{number}" for number in itertools.count())
        self.workers = {}
        self.kills = 0
        # Resque's own two windows.
        self.killed_without_record = 0
        self.killed_after_last_write = Counter()

    def hire(self):
        name = next(self._names)
        self._pods.add(name)
        self.workers[name] = self._start(name)
        self._stack.callback(self.workers[name].kill)

    def record_of(self, name):
        return self._redis.get(f"resque:worker:{name}:{self.workers[name].process.pid}:default")

    def kill(self, name):
        self.workers[name].kill()
        # Lets Redis take in what the worker had already sent.
        self._redis.ping()
        self.kills += 1
        if record := self.record_of(name):
            (number,) = json.loads(record)["payload"]["args"]
            finished = int(self._redis.hget("finished", number) or 0)
            self.killed_after_last_write[number] = finished
        else:
            self.killed_without_record += 1
        del self.workers[name]
        self._pods.end(name)


@pytest.mark.parametrize("port", [node_resque, ruby_resque])
def test_each_job_finishes_once(port, start_redis, redis_url, control_plane, pods, tmp_path):
    server, chance = start_redis(), random.Random(1)
    resque = server.client
    logs = [tmp_path / f"janitor-{number}.log" for number in range(JANITORS)]
    flags = [f"--resque-url={server.url}", f"--pod-namespace={pods.namespace}"]
    flags += ["--sweep-interval=200ms", "--max-requeues=20"]
    with ExitStack() as stack:
        crew = Crew(*port(tmp_path), server, pods, stack, tmp_path / "workers.log")
        for log in logs:
            stack.callback(janitor_process(control_plane.kubeconfig, redis_url, log, *flags).kill)
        for _ in range(WORKERS):
            crew.hire()
        wait_for(lambda: resque.scard("resque:workers") == WORKERS, "the workers")
        wait_for(lambda: all("serving" in log.read_text() for log in logs), "the janitors")
        resque.rpush("resque:queue:default", *map(job, range(JOBS)))
        # Paced by the work done: on a slow machine, a timer kills workers as fast as they boot.
        for done in sorted(chance.sample(range(JOBS - 100), KILLS)):
            wait_for(lambda done=done: resque.hlen("finished") >= done, f"{done} finished jobs")
            if busy := [name for name in crew.workers if crew.record_of(name)]:
                crew.kill(chance.choice(busy))
                crew.hire()
        wait_for(lambda: is_settled(resque, crew), "the last jobs")

    finished = {int(number): int(runs) for number, runs in resque.hgetall("finished").items()}
    lost = JOBS - len(finished)
    repeated = {number: runs - 1 for number, runs in finished.items() if runs > 1}
    requeues = [log.read_text().count('"outcome": "requeue"') for log in logs]
    print(
        f"\n{port.__name__}: {crew.kills} kills, requeues by janitor {requeues}, "
        f"{len(finished) - len(repeated)} jobs finished once, {len(repeated)} again after their "
        f"last write, {lost} lost after the pop; load {os.getloadavg()[0]:.1f}"
    )
    assert sum(requeues) == crew.kills - crew.killed_without_record > 10
    assert repeated == +crew.killed_after_last_write
    # node-resque pops and records a job in one step.
    assert lost <= (crew.killed_without_record if port is ruby_resque else 0)
    assert resque.llen("resque:failed") == 0


def is_settled(resque, crew):
    """Only live, idle workers are left, and the queue is empty."""
    ids = [each.decode() for each in resque.smembers("resque:workers")]
    busy = resque.exists("resque:queue:default", *(f"resque:worker:{each}" for each in ids))
    return not busy and {each.partition(":")[0] for each in ids} == crew.workers.keys()
